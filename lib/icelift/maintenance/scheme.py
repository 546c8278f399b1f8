"""`evolve --scheme`: naming a table's files on S3 as its readers' Hadoop knows them. No data file is touched."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyiceberg.manifest import ManifestFile
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation

from icelift.catalogs.history import same_rows_note
from icelift.catalogs.manifest_entries import entries_of
from icelift.catalogs.manifests import live_manifests, over_manifests
from icelift.commit.producer import (
    commit,
    discarding,
    produce,
)
from icelift.core.errors import DataDiffersError, RefusedError
from icelift.core.file_tables import where
from icelift.core.findings import Code, fault
from icelift.core.locations import in_scheme
from icelift.core.results.maintenance import Difference
from icelift.core.units import counted
from icelift.maintenance.entries import POSITIONS, read_entries
from icelift.maintenance.reachable_files import named_by
from icelift.maintenance.steps.expiry import remember_others_imports, removal_of
from icelift.maintenance.table import MaintainedTable
from icelift.migration.emptied_partitions import emptied_findings
from icelift.migration.pipeline import replanning
from icelift.staging.definition import Definition, spelled_metadata_folder
from icelift.staging.manifests import open_manifest
from icelift.staging.snapshots import SnapshotUpdate, as_of
from icelift.state.cutover_backup import tag_on
from icelift.state.locate import LocatedTable
from icelift.state.model import CUTOVER_TAG
from icelift.storage import Stores

_FILE_PATH = 1  # in PyIceberg's DataFile, which has no setters
_FOLDERS = ("write.data.path", "write.metadata.path")


def change_scheme(subject: MaintainedTable, scheme: str) -> None:
    replanning(subject.context, lambda: _change(subject.reloaded(), scheme))


def _change(subject: MaintainedTable, scheme: str) -> None:
    """The history goes in the same commit: to Iceberg's expiry an old spelling is another file, free to be deleted."""
    context, metadata, stores = subject.context, subject.metadata, subject.context.stores
    subject.require_changeable()
    old = live_manifests(metadata.current_snapshot(), stores.file_io())
    is_done = in_scheme(metadata.location, scheme) == metadata.location and not any(
        over_manifests(context.engine, old).collect(partial(_differs, stores, scheme))
    )
    context.reporter.show_all(Difference, () if is_done else (Difference("scheme", None, scheme),))
    if is_done:
        return
    _check(subject)
    context.controls.confirm(f"This ends the history of {subject}, {counted(len(metadata.snapshots), 'snapshot')}.")
    if context.controls.dry_run:
        return

    remember_others_imports(subject, named_by(context, metadata.snapshots))
    definition = Definition(metadata, _respelling(subject, scheme), asserts_refs=True)
    moved, snapshot_id = definition.metadata(), metadata.new_snapshot_id()
    with context.step("stage", "Rewriting manifests"):
        new = over_manifests(context.engine, old).collect(
            partial(_respelled, stores, as_of(moved, None), snapshot_id, scheme)
        )
    dropped = frozenset(manifest.manifest_path for manifest in old)
    change = SnapshotUpdate(snapshot_id, new, dropped_manifests=dropped, operation=Operation.REPLACE)
    pending = produce(context, definition, change).pending()
    if subject.state and (note := same_rows_note(pending.definition.metadata(), subject.state.snapshot_id)):
        pending = pending.then(update.SetPropertiesUpdate(updates=note))
    if CUTOVER_TAG in metadata.refs:  # it goes on keeping the borrowed files that the table still has
        pending = pending.then(tag_on(snapshot_id))
    pending = pending.then(*removal_of(subject, {snapshot.snapshot_id for snapshot in metadata.snapshots}))
    with discarding(context, [*pending.files, *(manifest.manifest_path for manifest in new)]):
        if not _files(read_entries(context.engine, stores, moved, new)).equals(_files(subject.entries)):
            message = f"The new manifests of {subject} list other files than the old. They were not published."
            raise DataDiffersError.because(fault(Code.LISTING_DIFFERS, message))
        with context.step("publish", "Publishing"):
            commit(context, subject.target, pending)


def _check(subject: MaintainedTable) -> None:
    found = subject.state and LocatedTable(subject.target, subject.table, subject.state)
    if emptied := found and emptied_findings(subject.context, found):  # only the history has their rows
        raise RefusedError.because(*emptied)
    if refs := sorted(subject.metadata.refs.keys() - {"main", CUTOVER_TAG}):
        message = f"{subject} has the branch or tag {refs[0]!r}, which would keep the old names. Publish or drop it."
        raise RefusedError.because(fault(Code.UNSAFE_CHANGE, message))
    if where(subject.entries, "content", POSITIONS).num_rows:
        compact = subject.command("maintain", "--steps", "compact,deletes", "--rewrite-all")
        message = f"{subject} has position deletes, which name its files as they are spelled now. First run: {compact}"
        raise RefusedError.because(fault(Code.UNSAFE_CHANGE, message))


def _respelling(subject: MaintainedTable, scheme: str) -> tuple[update.TableUpdate, ...]:
    metadata, state = subject.metadata, subject.state
    properties = {key: in_scheme(metadata.properties[key], scheme) for key in _FOLDERS if key in metadata.properties}
    if state:
        properties |= replace(
            state, sources=tuple(replace(tracked, scheme=scheme) for tracked in state.sources)
        ).properties()
    return (
        update.SetLocationUpdate(location=in_scheme(metadata.location, scheme)),
        *([update.SetPropertiesUpdate(updates=properties)] if properties else []),
    )


def _differs(stores: Stores, scheme: str, manifest: ManifestFile) -> bool:
    paths = (entry.data_file.file_path for entry in entries_of(manifest, stores.file_io()))
    return any(in_scheme(path, scheme) != path for path in (manifest.manifest_path, *paths))


def _respelled(stores: Stores, table: TableMetadata, snapshot_id: int, scheme: str, old: ManifestFile) -> ManifestFile:
    folder = spelled_metadata_folder(table)
    with open_manifest(stores, folder, table, old.partition_spec_id, snapshot_id, old.content) as writer:
        for entry in entries_of(old, stores.file_io()):
            entry.data_file[_FILE_PATH] = in_scheme(entry.data_file.file_path, scheme)
            writer.existing(entry)
    return writer.to_manifest_file()


def _files(entries: pa.Table) -> pa.Table:
    return entries.drop_columns(["manifest", "added_sequence"]).sort_by("path")
