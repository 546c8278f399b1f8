"""`sync --emptied-partitions`: bringing back the rows that an overwrite took out, or accepting their loss."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.live_files import held_files
from icelift.commit.overwrite import OverwriteFiles
from icelift.commit.producer import (
    PendingCommit,
    commit,
    discarding,
)
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, Severity, note, warning
from icelift.core.inventory import rows_of
from icelift.core.locations import join
from icelift.core.units import counted
from icelift.migration.emptied_partitions import RESTORED, SETTLED, Overwrite, find_overwrites, finding_of
from icelift.migration.ledger_comparison import accept, view_of
from icelift.staging.definition import Definition
from icelift.staging.file_removal import only_files
from icelift.staging.private_table import workbench
from icelift.staging.snapshots import SnapshotWriter, as_of
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.transitions import Trigger, require_phase
from icelift.verification.comparison import KnownRows, compare
from icelift.verification.full import checksums
from icelift.verification.table_view import TableView
from icelift.writers.to_iceberg import append, explaining_batch

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def settle_emptied(context: Context, found: LocatedTable) -> None:
    target, table, state = found
    require_phase(str(target), state, Trigger.SETTLE_EMPTIED)
    metadata, overwrites = table.metadata, find_overwrites(context, found)
    if not overwrites:
        return
    settled = {SETTLED: str(metadata.current_snapshot_id)}
    if context.controls.emptied == "restore":
        chosen = _to_restore(context, found, overwrites)
        _restore(context, found, chosen, settled if chosen == overwrites else {})
    elif not context.controls.dry_run:
        definition = Definition(metadata, (update.SetPropertiesUpdate(updates=settled),))
        pending = PendingCommit(
            definition, metadata.current_snapshot_id, lambda now: settled.items() <= now.properties.items()
        )
        commit(context, target, pending)


def _to_restore(context: Context, found: LocatedTable, overwrites: list[Overwrite]) -> list[Overwrite]:
    """Rows that may have been deleted on purpose come back only with --yes."""
    doubted = [one for one in overwrites if one.doubt]
    if doubted and doubted != overwrites and not context.controls.yes:
        context.reporter.add(replace(finding_of(found, doubted), severity=Severity.WARNING))
        return [one for one in overwrites if not one.doubt]
    if expired := [one for one in overwrites if one.before is None]:
        raise RefusedError.because(finding_of(found, expired))
    if doubted:
        context.controls.confirm(f"This brings back what {doubted[-1].origin} took out. {doubted[-1].doubt}")
    return overwrites


def _restore(context: Context, found: LocatedTable, overwrites: list[Overwrite], settled: dict[str, str]) -> None:
    """The rows are copied, since expiry deletes a file that has left the table even if it has come back."""
    metadata, view = found.table.metadata, view_of(context, found.table)
    most = sum(one.rows for one in overwrites)
    context.reporter.add(note(Code.PARTITIONS_EMPTIED, f"Bringing back up to {counted(most, 'row')}.", count=most))
    if again := {partition for one in overwrites for partition in one.appended_to}:
        message = f"{counted(len(again), 'partition')} got rows after being emptied, which stay beside the old."
        context.reporter.add(warning(Code.PARTITIONS_EMPTIED, message, count=len(again)))
    if context.controls.dry_run:
        return
    empty = as_of(metadata, None)
    with workbench(context.engine, context.stores, empty, found.target.state_folder) as bench:
        before = (_before(context, view, metadata, one, join(bench.start.location, "before")) for one in overwrites)
        with context.step("stage", "Bringing the rows back"), view.explaining_failures(), explaining_batch():
            append(bench, rows := reduce(_union, before))
        change = bench.change()
        with discarding(context, [placed.path for placed in change.added]):
            with context.step("verify", "Verifying (full)"):
                restored = replace(view, metadata_location=bench.metadata_location)
                verdict = compare(restored, KnownRows(lambda: checksums(view, rows)))
            accept(context, verdict, " Nothing was published.")

            def approve(definition: Definition, _: Snapshot) -> Definition:
                return definition.then(update.SetPropertiesUpdate(updates=settled)) if settled else definition

            marks = {RESTORED: " ".join(str(one.snapshot_id) for one in overwrites)}
            with context.step("publish", "Publishing"):
                OverwriteFiles(
                    context, found.target, metadata, change, change.meets, marks=marks, approve=approve
                ).commit()


def _union(one: DataFrame, other: DataFrame) -> DataFrame:
    return one.unionByName(other)


def _before(context: Context, view: TableView, metadata: TableMetadata, overwrite: Overwrite, folder: str) -> DataFrame:
    """The rows that the emptied partitions had, in today's columns."""
    parent = overwrite.before
    assert parent
    stores, then, held = context.stores, as_of(metadata, parent), held_files(context.engine, context.stores, parent)
    wanted = (
        is_delete_file or (spec_id, tuple(values)) in overwrite.emptied
        for spec_id, values, is_delete_file in rows_of(held, "spec_id", "partition", "deletes")
    )
    manifests = only_files(context.engine, stores, then, held.filter(pa.array(wanted, pa.bool_())), folder)
    writer = SnapshotWriter(stores, then, then.new_snapshot_id())
    location = writer.view(Definition(then, ()), folder, str(overwrite.snapshot_id), manifests)
    return replace(view, metadata_location=location).rows()
