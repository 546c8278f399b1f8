"""`shadow reconcile`: the daily comparison. It changes neither copy, and adds its result to the history."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime

from icelift.catalogs.target import Target
from icelift.core.controls import ShadowOptions
from icelift.core.errors import DataDiffersError
from icelift.core.file_tables import paths_of
from icelift.core.findings import Code, Finding, fault, note
from icelift.core.options import Options
from icelift.core.results.migration import Lag
from icelift.core.results.shadow import Run
from icelift.core.results.verification import Reconciliation
from icelift.migration.late_writes import list_drift, stray_writes
from icelift.migration.ledger_comparison import accept, view_of
from icelift.migration.quality_checks import pass_gate
from icelift.shadow.live_compare import against_last_sync, against_source
from icelift.state.context import Context
from icelift.state.ledger import Changes, read_ledger
from icelift.state.locate import LocatedTable, require_table
from icelift.state.model import now, who
from icelift.state.shadow_records import ShadowRecords, report_shadow, shadow_of
from icelift.state.transitions import Trigger, require_phase
from icelift.verification.comparison import ComparisonResult, SourceFiles, compare

_REMEMBERED = 20


def reconcile(context: Context, target: Target, options: Options, asked: ShadowOptions) -> None:
    found = require_table(context, target)
    shadow, records = shadow_of(found), ShadowRecords(context, target.state_folder)
    require_phase(str(target), found.state, Trigger.SHADOW_RECONCILE)
    began, unsynced, error, result = found, tuple[str, ...](), None, None
    try:
        with context.step("verify", "Reconciling"):
            if found.is_record:
                verdict = _watch(context, found)
            elif shadow.sync:
                found, comparison, changes = against_last_sync(context, found, options)
                unsynced = _some_of(changes)
                stalled = _stalled(context, records.runs(began), changes, asked.settle)
                verdict = comparison.verdict._replace(differences=[*comparison.verdict.differences, *stalled])
            else:
                found, comparison, _ = against_source(context, found, options, asked.settle)
                verdict = comparison.verdict
        result = verdict.outcome.reconciliation if verdict.outcome else None
        mendable = not found.is_record and any(finding.code is Code.ROWS_DIFFER for finding in verdict.differences)
        accept(context, verdict, " shadow repair rebuilds those partitions from the source." if mendable else "")
        pass_gate(context, view_of(context, found.table))
    except DataDiffersError as differs:
        error = differs
    is_whole = began.is_record or not context.checks.filters
    run = Run(now(), who(), shadow.stage.value, error is None, is_whole, found.table.metadata.current_snapshot_id)
    run = _with_outcome(replace(run, max_divergence=context.checks.max_divergence, unsynced=unsynced), result, error)
    has_shown_nothing = run.clean and not run.whole and not run.source_rows
    if not has_shown_nothing:
        records.add_run(began, run)
    report_shadow(context, began)
    if error:
        raise error


def _with_outcome(run: Run, result: Reconciliation | None, error: DataDiffersError | None) -> Run:
    if error:
        run = replace(run, codes=tuple(dict.fromkeys(finding.code.value for finding in error.findings)))
    if result is None:
        return run
    return replace(
        run, source_rows=result.source_rows, differing_rows=result.rows.differing, divergence=result.divergence
    )


def _watch(context: Context, found: LocatedTable) -> ComparisonResult:
    """The source stands still now, so what can go wrong is a job that still writes it, or a file that is lost."""
    verdict = compare(view_of(context, found.table), SourceFiles(), "metadata")
    if not found.state.has_ledger:
        return verdict
    drift = list_drift(context, found, read_ledger(context.stores, found.state.ledger))
    return verdict._replace(differences=[*verdict.differences, *stray_writes(found, drift)])


def _some_of(changes: Changes) -> tuple[str, ...]:
    return tuple(paths_of(changes.new, changes.stale).slice(0, _REMEMBERED).to_pylist())


def _stalled(context: Context, runs: list[Run], changes: Changes, settle: float) -> list[Finding]:
    """A file that an earlier run saw waiting, and that still waits, is no batch in flight."""
    context.reporter.show(changes.lag)
    waiting = set(_some_of(changes))
    if changes.lag != Lag():
        context.reporter.add(
            note(Code.SOURCE_LAG, f"Since the last sync the source has {changes.lag}. These are not compared.")
        )
    still: list[tuple[Run, str]] = []
    for run in reversed(runs):
        if not (waiting := waiting & set(run.unsynced)):
            break
        still.append((run, min(waiting)))
    if not still or (datetime.now(UTC) - datetime.fromisoformat(still[-1][0].at)).total_seconds() < settle:
        return []
    run, path = still[-1]
    message = (
        f"The table has not followed {path} since {run.at}. A job writes the source without the dual writer, or the "
        "dual writer's syncs fail. Mend that, and run sync."
    )
    return [fault(Code.STALLED, message, file=path)]
