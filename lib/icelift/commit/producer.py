"""Committing a change of files to a branch that others may be writing to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import pyarrow as pa
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.live_files import HELD, held_files
from icelift.catalogs.target import Target
from icelift.commit.table_commit import commit
from icelift.core.errors import DataDiffersError, LostRaceError, RefusedError, UsageError
from icelift.core.file_tables import among, amount_of
from icelift.core.report import Amount
from icelift.staging.definition import Definition, spelled_metadata_folder
from icelift.staging.file_removal import remove_files
from icelift.staging.manifests import ManifestWriter
from icelift.staging.snapshot_diff import Change, change_between
from icelift.staging.snapshots import SnapshotWriter, as_of, with_snapshot
from icelift.state.context import Context

_TRIES = 8
_CERTAINLY_NOT = (LostRaceError, UsageError, RefusedError, DataDiffersError)


class ConflictError(LostRaceError):
    """Another writer's change makes ours wrong, so it must be worked out afresh."""


def head_of(metadata: TableMetadata, branch: str) -> Snapshot | None:
    return metadata.current_snapshot() if branch == "main" else metadata.snapshot_by_name(branch)


@dataclass(frozen=True)
class Landing:
    context: Context
    target: Target
    base: TableMetadata  # with the snapshot that the change was made from as its main
    change: Change
    clashes: Callable[[Change], bool]  # with what others have done since
    branch: str = "main"
    marks: Mapping[str, str] = field(default_factory=dict)
    # Sees each commit before it is made, with the snapshot that it adds. It may add to it, or raise.
    approve: Callable[[Definition, Snapshot], Definition] = lambda definition, _: definition

    def land(self) -> None:
        for _ in range(_TRIES - 1):
            try:
                return self._try()
            except ConflictError:
                raise
            except LostRaceError:
                continue
        return self._try()

    def _try(self) -> None:
        context, stores, metadata = self.context, self.context.stores, self.target.require().metadata
        head = head_of(metadata, self.branch)
        if metadata.table_uuid != self.base.table_uuid or (head is None and self.base.current_snapshot()):
            raise ConflictError(f"{self.target} was replaced, or lost its branch, during the write. Run it again.")
        if self.clashes(change_between(stores, self.base.current_snapshot(), head)):
            raise ConflictError(f"Another writer changed the same rows of {self.target} first. Run it again.")
        parent, snapshot_id, folder = (
            as_of(metadata, head),
            metadata.new_snapshot_id(),
            spelled_metadata_folder(metadata),
        )
        paths = pa.chunked_array([[placed.path for placed in self.change.removed]], pa.string())
        gone = among(held_files(context.engine, stores, head), paths) if len(paths) else HELD.empty_table()
        if gone.num_rows != len(paths):
            raise ConflictError(f"Another writer changed the same files of {self.target} first. Run it again.")
        manifests = [
            ManifestWriter(
                stores, folder, metadata.format_version, metadata.schema(), metadata.specs()[spec_id], snapshot_id
            ).write(placed.file for placed in alike)
            for spec_id, alike in groupby(sorted(self.change.added, key=attrgetter("spec_id")), attrgetter("spec_id"))
        ]
        rest = remove_files(context.engine, stores, parent, snapshot_id, gone, folder)
        writer = SnapshotWriter(stores, parent, snapshot_id, marks=self.marks)
        files = [placed.file for placed in self.change.added]
        added = Amount(
            len(files), sum(file.file_size_in_bytes for file in files), sum(file.record_count for file in files)
        )
        snapshot = writer.on_main([*manifests, *rest.manifests], added, amount_of(gone))
        definition = with_snapshot(
            Definition(metadata, (), None if self.branch == "main" else self.branch), snapshot, self.branch
        )
        with discarding(context, [writer.manifest_list, *(m.manifest_path for m in (*manifests, *rest.rewritten))]):
            commit(context, self.target, self.approve(definition, snapshot), snapshot_id)


@contextmanager
def discarding(context: Context, paths: list[str]) -> Iterator[None]:
    """Deletes these files if it is certain that no commit names them."""
    try:
        yield
    except _CERTAINLY_NOT:
        with suppress(OSError):
            context.stores.delete(paths)
        raise
