"""`shadow repair`: rebuilding the partitions that differ from the system of record."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.target import Target
from icelift.commit.overwrite import OverwriteFiles
from icelift.commit.producer import discarding
from icelift.core.controls import ShadowOptions
from icelift.core.errors import DataDiffersError, LostRaceError, RefusedError
from icelift.core.findings import Code, fault
from icelift.core.options import Options
from icelift.core.units import counted
from icelift.migration.ledger_comparison import accept, view_of
from icelift.migration.pipeline import replanning
from icelift.migration.preparation import Prepared
from icelift.migration.source_comparison import compare_with_source
from icelift.migration.target_state import is_untouched
from icelift.shadow.catch_up import follow
from icelift.shadow.leases import holding_writers, repairing
from icelift.shadow.live_compare import against_source
from icelift.staging.definition import Definition
from icelift.staging.manifests import ManifestWriter
from icelift.staging.private_table import Workbench, workbench
from icelift.staging.snapshot_diff import SnapshotDiff
from icelift.staging.snapshots import SnapshotWriter
from icelift.state.context import Context
from icelift.state.locate import LocatedTable, require_table
from icelift.state.model import Phase, read_state
from icelift.state.shadow_records import report_shadow, shadow_of
from icelift.state.transitions import Trigger, require_phase
from icelift.verification.comparison import KnownRows, compare
from icelift.verification.full import unequal
from icelift.verification.labels import partition_label
from icelift.verification.reconciler import Observation, ReconcileRequest
from icelift.verification.row_diff import SURPLUS
from icelift.verification.scan import Checksums, Partition
from icelift.verification.scope import in_partitions
from icelift.verification.table_view import TableView
from icelift.writers.journal import Journal
from icelift.writers.to_iceberg import append, delete_partitions, explaining_batch


def repair(context: Context, target: Target, options: Options, asked: ShadowOptions) -> None:
    found = require_table(context, target)
    shadow = shadow_of(found)
    require_phase(str(target), found.state, Trigger.SHADOW_REPAIR)
    if shadow.sync:
        _repair_beside_dual_writers(context, target, options)
    else:
        replanning(context, partial(_repair_beside_writers, context, found, options, asked.settle))
    report_shadow(context, require_table(context, target))


def _repair_beside_dual_writers(context: Context, target: Target, options: Options) -> None:
    """A batch in flight enters the ledger with its rows, so its own sync finds nothing left to do."""
    rebuild = partial(follow, context, target, options, repair=True, approve=partial(_confirm_losses, context, options))
    if context.controls.dry_run:
        return rebuild()
    with repairing(context.stores, target.state_folder):
        try:
            rebuild()
        except LostRaceError:  # they replace the source's files faster than those can be compared
            with holding_writers(context.stores, target.state_folder, context.controls.max_pause):
                rebuild()
    if Journal(context, target.state_folder).unsynced():
        with suppress(LostRaceError):  # a writer's sync has then done it
            follow(context, target, options)
    return None


def _confirm_losses(context: Context, options: Options, prepared: Prepared) -> None:
    """Rows that others have deleted or that a damaged file held come back, and that loses nothing."""
    table, state, controls = prepared.standing.table, prepared.standing.state, context.controls
    if controls.yes or controls.dry_run or not (table and state and prepared.plan.rebuild.removed.num_rows):
        return
    if state.phase is Phase.ROLLED_BACK or is_untouched(table.metadata, state):
        return
    with context.step("plan", "Looking for rows that only the table has"), suppress(DataDiffersError, RefusedError):
        tracked, request = prepared.tracked, ReconcileRequest(context.checks)
        outcome = compare_with_source(context, table, tracked.source, tracked, options, request).verdict.outcome
        if outcome and outcome.reconciliation.source_rows is not None and not _only_in_table(outcome.sighting):
            return
    controls.confirm(
        f"Others have written to {prepared.standing.name}, and the repair drops the rows that only it has."
    )


def _only_in_table(seen: Observation) -> bool:
    return seen.surplus is not None and not seen.surplus.where(f"{SURPLUS} < 0").isEmpty()


def _repair_beside_writers(context: Context, found: LocatedTable, options: Options, settle: float) -> None:
    """A batch that only the source has yet would be doubled when it lands, so only still partitions are rebuilt."""
    with context.step("plan", "Comparing every partition"):
        found, comparison, first = against_source(context, found, options, settle)
    verdict, view = comparison.verdict, view_of(context, found.table)
    if not verdict.differences:
        return
    if not (verdict.outcome and first and verdict.outcome.sighting.surplus):
        raise RefusedError(
            f"{verdict.differences[0].message} Rebuilding partitions would not mend that.", verdict.differences
        )
    last = verdict.outcome.sighting
    context.reporter.show(verdict.outcome.reconciliation)
    differing = unequal(last.source, last.table)
    still = [
        key
        for key in differing
        if (first.source.get(key), first.table.get(key)) == (last.source.get(key), last.table.get(key))
    ]
    if still:  # no look can tell a batch that is late from one that was lost
        context.controls.confirm(
            f"The repair makes {counted(len(still), 'partition')} of {found.target} equal to the source, and drops the "
            "rows that only the table has. A batch that has yet to reach either copy would be doubled or lost, so "
            "make sure that your pipelines hold none back."
        )
    if still and not context.controls.dry_run:
        _rebuild(context, found, last, still)
    labels = {partition_label(view.arrangement, key) for key in set(differing) - set(still)}
    if left := [one.partition for one in verdict.outcome.reconciliation.partitions if one.partition in labels]:
        message = (
            f"Rows differ in {counted(len(left), 'partition')} that a writer is at work on, such as "
            f"{left[0] or 'the whole table'}. Run this again when they are still, or pause the writers meanwhile."
        )
        raise DataDiffersError.because(fault(Code.ROWS_DIFFER, message, count=len(left)))


def _rebuild(context: Context, found: LocatedTable, seen: Observation, partitions: list[Partition]) -> None:
    view, metadata = view_of(context, found.table), found.table.metadata
    assert seen.source_rows

    def approve(definition: Definition, _: Snapshot) -> Definition:
        name, now = str(found.target), definition.base
        require_phase(name, (now and read_state(now.properties, name)) or found.state, Trigger.SHADOW_REPAIR)
        return definition

    with workbench(context.engine, context.stores, metadata, found.target.state_folder) as bench:
        with context.step("stage", f"Rebuilding {counted(len(partitions), 'partition')}"), explaining_batch():
            delete_partitions(bench, view.arrangement, partitions)
            append(bench, in_partitions(seen.source_rows, view.arrangement, partitions))
        change = bench.change()
        with discarding(context, [placed.path for placed in change.added]):
            with context.step("verify", "Verifying (full)"):
                _verify(
                    context,
                    view,
                    bench,
                    change,
                    {key: seen.source[key] for key in partitions if key in seen.source},
                    partitions,
                )
            with context.step("publish", "Publishing"):
                OverwriteFiles(context, found.target, metadata, change, change.meets, approve=approve).commit()


def _verify(
    context: Context,
    view: TableView,
    bench: Workbench,
    change: SnapshotDiff,
    expected: Checksums,
    rebuilt: list[Partition],
) -> None:
    """The new files as a migration's are, with the audit of their bounds and the probes; and that no old row stays."""
    start, stores, snapshot_id = bench.start, context.stores, bench.start.new_snapshot_id()
    writer = ManifestWriter(stores, start.location, start.format_version, start.schema(), start.spec(), snapshot_id)
    manifests = [writer.write(placed.file for placed in change.added)] if change.added else []
    added = SnapshotWriter(stores, start, snapshot_id).view(Definition(start, ()), start.location, "added", manifests)
    with view.explaining_failures():
        rows = in_partitions(replace(view, metadata_location=bench.metadata_location).rows(), view.arrangement, rebuilt)
    verdict = compare(replace(view, metadata_location=added), KnownRows(lambda: expected, found_in=rows))
    verification = replace(verdict.verification, partitions_compared=len(rebuilt))  # an emptied one has no checksum
    accept(context, verdict._replace(verification=verification), " Nothing was published.")
