"""Verifying what a candidate changes."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.file_tables import among, excluding, total
from icelift.core.findings import Code, fault, note
from icelift.core.units import counted
from icelift.migration.foreign_writes import refuse_foreign_write
from icelift.migration.ledger_comparison import accept, compare_with_ledger
from icelift.migration.preparation import Prepared
from icelift.migration.quality_checks import pass_gate
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.readers.source_rows import SourceRows
from icelift.staging.attempt import CandidateTable
from icelift.state.context import Context
from icelift.state.model import State
from icelift.verification.comparison import SourceFiles, Verdict, compare
from icelift.verification.table_view import TableView


def verify_candidate(
    context: Context, prepared: Prepared, rows: SourceRows, candidate: CandidateTable, state: State, ledger: pa.Table
) -> None:
    """`state` and `ledger` are the candidate's own."""
    plan, level = prepared.plan, prepared.options.verify
    source = rows.only(excluding(rows.files, plan.files_to(Action.SKIP)["path"]))
    view = TableView(context.engine, context.stores, candidate.added_location, source.shape.columns, plan.arrangement)
    whole = replace(view, metadata_location=candidate.location)
    with context.step("verify", f"Verifying ({level})"):
        verdict = compare(view, SourceFiles([source], total(source.files, "rows")), level)
        if candidate.location != candidate.added_location and not verdict.differences:
            with view.explaining_failures():
                whole.rows().head()
                if plan.rebuild.removed.num_rows or prepared.pending.stale.num_rows:
                    verdict = _with_row_count(verdict, whole, total(ledger, "rows"))
    shared = set(verdict.verification.source_readers) - source.own_readers
    if shared and (rewritten := _read_alike(plan, candidate)).num_rows:
        readers = " and ".join(sorted(reader.title() for reader in plan.source.only(rewritten).readers))
        message = (
            f"{readers} read {counted(rewritten.num_rows, 'source file')} both to rewrite and to verify, "
            "so a misreading of the source would not show."
        )
        context.reporter.add(note(Code.SHARED_READER, message, count=rewritten.num_rows))
    accept(context, verdict, " Nothing was published.")
    if prepared.standing.unproven and prepared.standing.state:
        with context.step("verify", "Checking what others wrote to the table"):
            table = context.open_metadata(candidate.location)
            found = compare_with_ledger(context, table, state, ledger, "full", allow_own_rows=False).verdict.differences
        if found:
            refuse_foreign_write(prepared.standing.name, prepared.standing.state, found[0].message)
    pass_gate(context, whole, " Nothing was published.")


def _read_alike(plan: Plan, candidate: CandidateTable) -> pa.Table:
    """The rewritten files, less those that Arrow rewrote and Spark verifies."""
    rewritten = plan.files_to(Action.REWRITE)
    for_spark = [index for index, layout in enumerate(plan.source.layouts) if not layout.needs_arrow]
    copied = among(rewritten, candidate.copied)
    return excluding(rewritten, copied.filter(pc.is_in(copied["layout"], pa.array(for_spark, pa.int32())))["path"])


def _with_row_count(verdict: Verdict, whole: TableView, expected: int) -> Verdict:
    """Shows that what left the table is what should have."""
    rows = whole.files().selectExpr("sum(record_count)").collect()[0][0] or 0
    if rows == expected:
        return verdict
    message = f"The source has {counted(expected, 'row')}, and after the rebuild the table would have {rows:,}."
    return verdict.with_differences(fault(Code.ROWS_DIFFER, message))
