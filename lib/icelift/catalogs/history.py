"""What an existing table's snapshots and manifests say."""

from __future__ import annotations

from itertools import takewhile

import pyarrow as pa
from pyiceberg.io import FileIO
from pyiceberg.manifest import ManifestContent, ManifestEntry, ManifestEntryStatus, ManifestFile
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from icelift.catalogs.manifest_entries import manifests_of
from icelift.catalogs.manifests import PATH, SIZE, EntryColumn, live_manifests, read_manifests

EVER_HELD = pa.schema([("path", pa.string()), ("size", pa.int64()), ("live", pa.bool_()), ("taken_back", pa.bool_())])
TAKEN_BACK = "icelift-taken-back"  # the snapshots in which a rollback took out files that icelift had added
SOURCE_VERSION = "icelift-source-version"  # in the summary of a snapshot that stands for an earlier version
_SAME_ROWS = "icelift-same-rows"


def is_brought(snapshot: Snapshot | None) -> bool:
    """Whether it stands for an earlier version of the table's source."""
    return bool(snapshot and snapshot.summary and snapshot.summary[SOURCE_VERSION])


def own_schemas(metadata: TableMetadata) -> list[Schema]:
    """Those that the table has had, without the ones that only show its source's earlier versions."""
    brought = {one.schema_id or 0 for one in metadata.snapshots if is_brought(one)}
    own = {one.schema_id for one in metadata.snapshots if not is_brought(one)}
    only_brought = brought - own - {min(brought, default=0), metadata.current_schema_id}  # the first is the table's
    return [schema for schema in metadata.schemas if schema.schema_id not in only_brought]


def only_compacted_since(metadata: TableMetadata, snapshot_id: int) -> bool:
    """Whether main can be shown to hold the same rows as that snapshot."""
    origin, _, heir = metadata.properties.get(_SAME_ROWS, "").partition(" ")
    alike = {str(snapshot_id), *([heir] if origin == str(snapshot_id) else [])}
    if str(metadata.current_snapshot_id) in alike:
        return True
    for snapshot in ancestors_of(metadata.current_snapshot(), metadata):
        if snapshot.summary is None or snapshot.summary.operation is not Operation.REPLACE:
            return False
        if str(snapshot.parent_snapshot_id) in alike:
            return True
    return False


def same_rows_note(metadata: TableMetadata, snapshot_id: int) -> dict[str, str]:
    """The property that keeps that proof when the snapshots between are expired."""
    is_worth_it = metadata.current_snapshot_id != snapshot_id and only_compacted_since(metadata, snapshot_id)
    return {_SAME_ROWS: f"{snapshot_id} {metadata.current_snapshot_id}"} if is_worth_it else {}


def written_since(metadata: TableMetadata, snapshot_id: int) -> bool:
    """Whether main is known to have had rows added or removed. Expired snapshots can leave that open."""
    for snapshot in ancestors_of(metadata.current_snapshot(), metadata):
        if snapshot.snapshot_id == snapshot_id:
            return False
        if snapshot.summary is None or snapshot.summary.operation is not Operation.REPLACE:
            return True
    return False


def may_have_lost_rows(metadata: TableMetadata, since: int | None = None) -> bool:
    """Whether another writer has deleted or overwritten rows of main, or the history no longer shows."""
    ancestors = list(ancestors_of(metadata.current_snapshot(), metadata))
    later = list(takewhile(lambda snapshot: snapshot.snapshot_id != since, ancestors))
    reaches_back = len(later) < len(ancestors) or (
        (not later or is_root(later[-1])) if since is None else bool(later) and later[-1].parent_snapshot_id == since
    )
    return not reaches_back or any(map(_may_remove_rows, later))


def _may_remove_rows(snapshot: Snapshot) -> bool:
    summary = snapshot.summary
    if summary is None:
        return True
    return summary["engine-name"] != "icelift" and summary.operation in (Operation.DELETE, Operation.OVERWRITE)


def rolled_back_past(metadata: TableMetadata, snapshot_id: int) -> bool:
    """Whether main is known not to descend from that snapshot."""
    ours = metadata.snapshot_by_id(snapshot_id)
    if ours is None:
        return False
    ancestors = list(ancestors_of(metadata.current_snapshot(), metadata))
    reaches_back = not ancestors or is_root(ancestors[-1]) or ancestors[-1].timestamp_ms < ours.timestamp_ms
    return reaches_back and all(snapshot.snapshot_id != snapshot_id for snapshot in ancestors)


def is_root(snapshot: Snapshot) -> bool:
    """Whether it began with an empty table. PyIceberg's expiry takes away the parent's id, so None is no proof."""
    summary = snapshot.summary
    if snapshot.parent_snapshot_id is not None or summary is None:
        return snapshot.parent_snapshot_id is None
    added, held, removed = (summary[f"{key}-data-files"] or "0" for key in ("added", "total", "deleted"))
    return added == held and removed == "0"


def telling(metadata: TableMetadata) -> list[Snapshot]:
    """The snapshots that between them name every data file which any does.

    Each lists all of its parent's manifests again, so reading them all takes the square of their number. An append
    removes nothing: its parent shows the removals that it knows of, and a further append all of its files.
    """
    by_id = {snapshot.snapshot_id: snapshot for snapshot in metadata.snapshots}
    appends = {
        one.snapshot_id: parent.snapshot_id
        for one in metadata.snapshots
        if (parent := by_id.get(one.parent_snapshot_id or 0)) and _only_adds(one, parent)
    }
    between = appends.keys() & set(appends.values()) - {metadata.current_snapshot_id}
    return [snapshot for snapshot in metadata.snapshots if snapshot.snapshot_id not in between]


def _only_adds(snapshot: Snapshot, parent: Snapshot) -> bool:
    """By its counts too, since whatever is deleted on the strength of this is gone."""
    own, earlier = snapshot.summary, parent.summary
    if not (own and earlier and own.operation is Operation.APPEND and own["deleted-data-files"] in (None, "0")):
        return False
    counts = list(map(str, (earlier["total-data-files"], own["added-data-files"] or 0, own["total-data-files"])))
    return all(map(str.isdecimal, counts)) and int(counts[0]) + int(counts[1]) == int(counts[2])


def files_ever_held(metadata: TableMetadata, io: FileIO) -> pa.Table:
    """Every data file that any snapshot names, and whether main holds it now."""
    on_main = {manifest.manifest_path for manifest in live_manifests(metadata.current_snapshot(), io)}
    rollbacks, deleted = metadata.properties.get(TAKEN_BACK, "").split(), ManifestEntryStatus.DELETED

    def live(manifest: ManifestFile, entries: list[ManifestEntry]) -> list[bool]:
        is_on_main = manifest.manifest_path in on_main
        return [is_on_main and entry.status is not deleted for entry in entries]

    def taken_back(_: ManifestFile, entries: list[ManifestEntry]) -> list[bool]:
        return [entry.status is deleted and str(entry.snapshot_id) in rollbacks for entry in entries]

    columns = PATH, SIZE, EntryColumn("live", pa.bool_(), live), EntryColumn("taken_back", pa.bool_(), taken_back)
    named = {
        manifest.manifest_path: manifest for snapshot in telling(metadata) for manifest in manifests_of(snapshot, io)
    }
    of_data = [manifest for manifest in named.values() if manifest.content is ManifestContent.DATA]
    return read_manifests(None, io, of_data, columns, with_deleted=True).sort_by([("live", "descending")])
