"""Committing an exchange of data files to a branch that others may be writing to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter

import pyarrow as pa
from pyiceberg.manifest import ManifestFile
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.manifests import HELD, held_files
from icelift.catalogs.target import Target
from icelift.commit.producer import ConflictError, PendingCommit, commit_rebasing, discarding, head_of, produce
from icelift.core.file_tables import among, amount_of
from icelift.core.results.migration import Amount
from icelift.staging.definition import Definition, spelled_metadata_folder
from icelift.staging.manifests import ManifestWriter
from icelift.staging.snapshot_diff import SnapshotDiff, change_between
from icelift.staging.snapshots import SnapshotUpdate
from icelift.state.context import Context


@dataclass(frozen=True)
class OverwriteFiles:
    """Files to add and to remove, on top of whatever others have committed that does not clash with them."""

    context: Context
    target: Target
    base: TableMetadata  # with the snapshot that the change was made from as its main
    change: SnapshotDiff
    clashes: Callable[[SnapshotDiff], bool]  # with what others have done since
    branch: str = "main"
    marks: Mapping[str, str] = field(default_factory=dict)
    # Sees each commit before it is made, with the snapshot that it adds. It may add to it, or raise.
    approve: Callable[[Definition, Snapshot], Definition] = lambda definition, _: definition

    def commit(self) -> None:
        """Raises ConflictError if another writer has made the change wrong."""
        commit_rebasing(self.context, self.target, self._prepare)

    def _prepare(self) -> PendingCommit:
        metadata = self.target.require().metadata
        head = head_of(metadata, self.branch)
        self._check_no_conflict(metadata, head)
        gone, snapshot_id = self._entries_to_remove(head), metadata.new_snapshot_id()
        manifests = self._write_manifests(metadata, snapshot_id)
        change = SnapshotUpdate(snapshot_id, manifests, self._added(), gone, amount_of(gone), summary=self.marks)
        new = produce(self.context, Definition(metadata, (), None if self.branch == "main" else self.branch), change)
        pending, files = new.pending(), (*new.files, *(manifest.manifest_path for manifest in manifests))
        with discarding(self.context, files):
            return replace(pending, definition=self.approve(pending.definition, new.snapshot), files=files)

    def _check_no_conflict(self, metadata: TableMetadata, head: Snapshot | None) -> None:
        start = self.base.current_snapshot()
        if metadata.table_uuid != self.base.table_uuid or (head is None and start):
            raise ConflictError(f"{self.target} was replaced, or lost its branch, during the write. Run it again.")
        if self.clashes(change_between(self.context.stores, start, head)):
            raise ConflictError(f"Another writer changed the same rows of {self.target} first. Run it again.")

    def _entries_to_remove(self, head: Snapshot | None) -> pa.Table:
        if not self.change.removed:
            return HELD.empty_table()
        paths = pa.chunked_array([[one.path for one in self.change.removed]], pa.string())
        gone = among(held_files(self.context.engine, self.context.stores, head), paths)
        if gone.num_rows != len(paths):
            raise ConflictError(f"Another writer changed the same files of {self.target} first. Run it again.")
        return gone

    def _write_manifests(self, metadata: TableMetadata, snapshot_id: int) -> list[ManifestFile]:
        stores, folder, manifests = self.context.stores, spelled_metadata_folder(metadata), []
        for spec_id, alike in groupby(sorted(self.change.added, key=attrgetter("spec_id")), attrgetter("spec_id")):
            spec = metadata.specs()[spec_id]
            writer = ManifestWriter(stores, folder, metadata.format_version, metadata.schema(), spec, snapshot_id)
            manifests.append(writer.write(one.file for one in alike))
        return manifests

    def _added(self) -> Amount:
        files = [one.file for one in self.change.added]
        size, rows = sum(file.file_size_in_bytes for file in files), sum(file.record_count for file in files)
        return Amount(len(files), size, rows)
