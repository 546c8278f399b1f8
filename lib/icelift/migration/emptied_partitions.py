"""Overwrites since the cutover that emptied partitions to which they wrote nothing.

Hive replaces only the partitions that a job writes. By default, Iceberg replaces all that its clause matches.

`sync --emptied-partitions` brings back the rows that an overwrite took out, or accepts their loss.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from icelift.catalogs.history import is_root
from icelift.catalogs.manifests import held_files
from icelift.commit.overwrite import OverwriteFiles
from icelift.commit.producer import (
    PendingCommit,
    commit,
    discarding,
)
from icelift.core.errors import RefusedError
from icelift.core.file_tables import where
from icelift.core.findings import Code, Finding, Severity, fault, note, warning
from icelift.core.inventory import rows_of
from icelift.core.locations import join
from icelift.core.quoting import shell_word
from icelift.core.units import counted
from icelift.migration.ledger_comparison import accept, view_of
from icelift.staging.definition import Definition
from icelift.staging.file_removal import only_files
from icelift.staging.private_table import workbench
from icelift.staging.snapshot_diff import ContentFile, SnapshotDiff, change_made_by
from icelift.staging.snapshots import SnapshotWriter, as_of
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.model import CUTOVER_TAG, Phase
from icelift.state.transitions import Trigger, require_phase
from icelift.verification.comparison import KnownRows, compare
from icelift.verification.full import checksums
from icelift.verification.table_view import TableView
from icelift.writers.to_iceberg import append, explaining_batch

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_SETTLED = "icelift-overwrites-settled"  # the snapshot up to which none is left to restore or accept
_RESTORED = "icelift-restored"  # in a snapshot's summary: the overwrites whose rows it brought back
_ROW_LEVEL = ("spark.merge-into.", "spark.update.", "spark.delete.", "trino_query_id")  # Trino has no overwrite
_MARKS_MERGES = (4, 1)  # from this Spark on
Partition = tuple[int, tuple[str | None, ...]]  # its spec, and its values


class Overwrite(NamedTuple):
    """A commit that emptied partitions to which it wrote nothing."""

    snapshot_id: int
    origin: str  # which commit it was, for the user to look up
    before: Snapshot | None  # where its rows can be read, if anywhere
    emptied: frozenset[Partition]
    rows: int
    appended_to: frozenset[Partition]  # by later commits
    doubt: str | None  # why bringing the rows back may be wrong


@dataclass
class _Later:
    """What the commits after some snapshot have done."""

    replaced: set[Partition] = field(default_factory=set)
    appended: set[Partition] = field(default_factory=set)
    restored: set[str] = field(default_factory=set)
    changed_rows: bool = False


def emptied_findings(context: Context, found: LocatedTable) -> list[Finding]:
    overwrites = _find_overwrites(context, found)
    groups = [one for one in overwrites if not one.doubt], [one for one in overwrites if one.doubt]
    return [_finding_of(found, group) for group in groups if group]


def _finding_of(found: LocatedTable, overwrites: list[Overwrite]) -> Finding:
    first, partitions = overwrites[-1], {one for overwrite in overwrites for one in overwrite.emptied}
    spec_id, values = min(first.emptied, key=str)
    keys = found.table.metadata.specs()[spec_id].fields
    example = "/".join(f"{key.name}={value}" for key, value in zip(keys, values, strict=True))
    sync = f"icelift sync --target {shell_word(str(found.target))} --emptied-partitions"
    what = (
        f"Since the cutover, {first.origin} has emptied {counted(len(partitions), 'partition')} to which it wrote "
        f"nothing, such as {example}, with {counted(sum(one.rows for one in overwrites), 'row')}."
    )
    setting = "spark.sql.sources.partitionOverwriteMode=dynamic"
    if first.before is None:
        way_on = f"Those rows have expired. Load them again if they are needed, and then run: {sync} accept."
    elif first.doubt:
        way_on = (
            f"{first.doubt} If the rows are rightly gone, run: {sync} accept. If an overwrite took them, give its job "
            f"{setting}, and pass restore --yes instead."
        )
    else:
        way_on = (
            f"Give its job {setting}. To bring them back and keep the later writes, run: {sync} restore. "
            "If it was meant, pass accept instead."
        )
    return fault(Code.PARTITIONS_EMPTIED, f"{what} {way_on}", count=len(partitions))


class Unsettled(NamedTuple):
    """What an expiry must leave behind, so that it neither hides an overwrite nor seems to have."""

    snapshots: frozenset[int]
    properties: dict[str, str]


def unsettled(context: Context, found: LocatedTable) -> Unsettled:
    metadata = found.table.metadata
    if not _is_watched(found):
        return Unsettled(frozenset(), {})
    if not (overwrites := _find_overwrites(context, found)):
        return Unsettled(frozenset(), {_SETTLED: str(metadata.current_snapshot_id)})
    history = [snapshot.snapshot_id for snapshot in ancestors_of(metadata.current_snapshot(), metadata)]
    before = overwrites[-1].before
    if before and before.snapshot_id in history:
        needed = history[: history.index(before.snapshot_id) + 1]
        return Unsettled(frozenset(needed), {_SETTLED: str(before.snapshot_id)})
    return Unsettled(frozenset(history), {})


def _is_watched(found: LocatedTable) -> bool:
    return bool(found.state.cutover and found.is_record) and found.state.phase is not Phase.FINALIZED


def _find_overwrites(context: Context, found: LocatedTable) -> list[Overwrite]:
    """The latest first. A partition that a later commit has replaced or deleted is no longer missed."""
    metadata, cutover = found.table.metadata, found.state.cutover
    if not (cutover and _is_watched(found)):
        return []
    at_cutover = metadata.snapshot_by_name(CUTOVER_TAG) or metadata.snapshot_by_id(cutover.snapshot_id)
    ends = {str(at_cutover.snapshot_id if at_cutover else cutover.snapshot_id), metadata.properties.get(_SETTLED, "")}
    history = list(ancestors_of(metadata.current_snapshot(), metadata))
    since = list(takewhile(lambda snapshot: str(snapshot.snapshot_id) not in ends, history))
    has_gap = bool(since) and since == history and _follows_gap(since[-1], at_cutover, ends)
    last_suspect = max((index for index, one in enumerate(since) if _may_empty(one)), default=-1)

    overwrites, later, written = [], _Later(), set[Partition]()
    for snapshot in since if has_gap else since[: last_suspect + 1]:
        if _operation(snapshot) is Operation.REPLACE:
            continue
        files = change_made_by(context.stores, snapshot)
        emptied = _emptied(context, metadata, snapshot, files) if _may_empty(snapshot) else set()
        if emptied and not files.added:  # PyIceberg's overwrite is a delete, and then an append
            later.replaced |= written
        written = set(map(_partition, files.added))
        if (lost := emptied - later.replaced) and str(snapshot.snapshot_id) not in later.restored:
            overwrites.append(_overwrite(metadata, snapshot, files, frozenset(lost), later, at_cutover))
        (later.replaced if emptied or _is_dynamic(snapshot) else later.appended).update(written)
        later.restored.update(((snapshot.summary and snapshot.summary[_RESTORED]) or "").split())
        later.changed_rows |= not emptied and _may_change_rows(snapshot)
    if has_gap and at_cutover:
        overwrites += _expired_overwrite(context, metadata, at_cutover, since[-1], later)
    return overwrites


def _overwrite(
    metadata: TableMetadata,
    snapshot: Snapshot,
    files: SnapshotDiff,
    lost: frozenset[Partition],
    later: _Later,
    at_cutover: Snapshot | None,
) -> Overwrite:
    parent = metadata.snapshot_by_id(snapshot.parent_snapshot_id or 0)
    if parent is None:
        doubt = "The snapshot before it has expired, so the rows can only come back as they were at the cutover."
    elif _may_be_row_level(snapshot, files):
        doubt = "A DELETE or MERGE would have left the same snapshot, so look that job up."
    elif later.changed_rows:
        doubt = "A later DELETE, UPDATE or MERGE may have been meant for those rows too, and must then run again."
    else:
        doubt = None
    at = datetime.fromtimestamp(snapshot.timestamp_ms // 1000, UTC).isoformat()
    job = snapshot.summary and (snapshot.summary["app-id"] or snapshot.summary["spark.app.id"])
    origin = f"a write at {at} (snapshot {snapshot.snapshot_id}{f', application {job}' if job else ''})"
    rows = sum(one.file.record_count for one in files.removed if _partition(one) in lost)
    return Overwrite(snapshot.snapshot_id, origin, parent or at_cutover, lost, rows, lost & later.appended, doubt)


def _may_be_row_level(snapshot: Snapshot, files: SnapshotDiff) -> bool:
    """A DELETE leaves fewer rows wherever it writes. A MERGE may leave any number where it rewrites files."""
    growth = Counter[Partition]()
    for one in files.added:
        growth[_partition(one)] += one.file.record_count
    rewritten = [one for one in files.removed if _partition(one) in growth]
    for one in rewritten:
        growth[_partition(one)] -= one.file.record_count
    return all(rows < 0 for rows in growth.values()) or (bool(rewritten) and not _marks_merges(snapshot))


def _marks_merges(snapshot: Snapshot) -> bool:
    summary = snapshot.summary
    if summary is None or summary["engine-name"] != "spark":
        return False
    return tuple(map(int, re.findall(r"\d+", summary["engine-version"] or "")[:2])) >= _MARKS_MERGES


def _follows_gap(oldest: Snapshot, at_cutover: Snapshot | None, ends: set[str]) -> bool:
    """Whether commits that nobody has looked at were expired before this one."""
    is_later = at_cutover is not None and oldest.timestamp_ms > at_cutover.timestamp_ms
    return is_later and not is_root(oldest) and str(oldest.parent_snapshot_id) not in ends


def _expired_overwrite(
    context: Context, metadata: TableMetadata, at_cutover: Snapshot, oldest: Snapshot, later: _Later
) -> list[Overwrite]:
    """By the cutover's partitions that have gone. An overwrite spares no file that differs in the last key alone."""
    then, now = (_data_files(context, snapshot) for snapshot in (at_cutover, oldest))
    now |= {one.path: (_partition(one), 0) for one in change_made_by(context.stores, oldest).removed}
    present = {partition for partition, _ in now.values()} | later.replaced
    spared = {(spec_id, values[:-1]) for path, ((spec_id, values), _) in then.items() if path in now}
    gone = {one for one, _ in then.values() if one[1] and one not in present and (one[0], one[1][:-1]) not in spared}
    lost = frozenset(
        one for one in gone if not any(_may_meet(metadata, one, other) for other in present if other[0] != one[0])
    )
    if not lost:
        return []
    rows = sum(count for partition, count in then.values() if partition in lost)
    origin = "a write whose snapshot another engine has expired"
    doubt = "It may have been a DELETE, and the rows can only come back as they were at the cutover."
    return [Overwrite(at_cutover.snapshot_id, origin, at_cutover, lost, rows, lost & later.appended, doubt)]


def _data_files(context: Context, snapshot: Snapshot) -> dict[str, tuple[Partition, int]]:
    """Each with its partition and its rows."""
    held = where(held_files(None, context.stores, snapshot), "deletes", False)
    files = rows_of(held, "path", "spec_id", "partition", "rows")
    return {path: ((spec_id, tuple(values)), rows) for path, spec_id, values, rows in files}


def _emptied(context: Context, metadata: TableMetadata, snapshot: Snapshot, files: SnapshotDiff) -> set[Partition]:
    """A row-level command leaves files behind. An overwrite leaves none that its static partition values match."""
    written = set(map(_partition, files.added))
    unwritten = {one for one in map(_partition, files.removed) if one[1]} - written
    if not (emptied := {one for one in unwritten if not any(_may_meet(metadata, one, other) for other in written)}):
        return set()
    touched = {_partition(one) for one in (*files.added, *files.removed)}
    width = min(len(values) for _, values in touched)
    fixed = [i for i in range(width) if files.added and len({values[i] for _, values in touched}) == 1]
    (_, example), new = next(iter(touched)), {one.path for one in files.added}
    held = held_files(None, context.stores, snapshot)
    for path, values, is_delete_file in rows_of(held, "path", "partition", "deletes"):
        if not (is_delete_file or path in new) and all(values[i : i + 1] == [example[i]] for i in fixed):
            return set()
    added, removed = (sum(one.file.record_count for one in side) for side in (files.added, files.removed))
    if added == removed and held.num_rows > len(new):  # an UPDATE that moved rows, in a part of the table
        return set()
    return emptied if files.added or len(emptied) > 1 else set()


def _may_meet(metadata: TableMetadata, one: Partition, other: Partition) -> bool:
    """Across two specs, only the fields that they share can tell partitions apart."""
    if one[0] == other[0]:
        return one == other
    specs = metadata.specs()
    first, second = (
        {
            key.field_id: value
            for key, value in zip(specs[spec].fields, values, strict=True)
            if str(key.transform) != "void"
        }
        for spec, values in (one, other)
    )
    return all(first[key] == second[key] for key in first.keys() & second.keys())


def _may_empty(snapshot: Snapshot) -> bool:
    """An overwrite with no rows is recorded as a delete, and then only an empty table gives it away."""
    summary = snapshot.summary
    if summary is None or summary["engine-name"] == "icelift" or _is_dynamic(snapshot):
        return False
    if any(key.startswith(_ROW_LEVEL) for key in summary.additional_properties):
        return False
    wipes = summary.operation is Operation.DELETE and summary["total-data-files"] == "0"
    return summary["deleted-data-files"] not in (None, "0") and (wipes or summary.operation is Operation.OVERWRITE)


def _may_change_rows(snapshot: Snapshot) -> bool:
    return _operation(snapshot) in (Operation.DELETE, Operation.OVERWRITE) and not _is_dynamic(snapshot)


def _is_dynamic(snapshot: Snapshot) -> bool:
    return bool(snapshot.summary and snapshot.summary["replace-partitions"] == "true")


def _operation(snapshot: Snapshot) -> Operation | None:
    return snapshot.summary.operation if snapshot.summary else None


def _partition(file: ContentFile) -> Partition:
    return file.spec_id, file.partition


def settle_emptied(context: Context, found: LocatedTable) -> None:
    target, table, state = found
    require_phase(str(target), state, Trigger.SETTLE_EMPTIED)
    metadata, overwrites = table.metadata, _find_overwrites(context, found)
    if not overwrites:
        return
    settled = {_SETTLED: str(metadata.current_snapshot_id)}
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
        context.reporter.add(replace(_finding_of(found, doubted), severity=Severity.WARNING))
        return [one for one in overwrites if not one.doubt]
    if expired := [one for one in overwrites if one.before is None]:
        raise RefusedError.because(_finding_of(found, expired))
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

            marks = {_RESTORED: " ".join(str(one.snapshot_id) for one in overwrites)}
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
