"""One attempt to stage a plan. All that it writes is private until the commit names it."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyiceberg.manifest import ManifestFile
from pyiceberg.table.snapshots import Snapshot

from icelift.core.file_tables import amount_of, where
from icelift.core.findings import Finding
from icelift.core.locations import join, spelling_of
from icelift.core.results.migration import Amount
from icelift.planning.decisions import Decided
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.readers.source_rows import SourceRows
from icelift.spark.shards import Shards
from icelift.staging import batches
from icelift.staging.definition import Definition, spelled_metadata_folder
from icelift.staging.manifest_groups import Grouper
from icelift.staging.manifests import ManifestWriter
from icelift.staging.metrics import metrics_for
from icelift.staging.rewrite import Rewriter
from icelift.staging.snapshots import SnapshotUpdate, SnapshotWriter, with_snapshot, write_metadata


@dataclass(frozen=True)
class CandidateTable:
    """The metadata files through which a staged snapshot is read, which no catalog knows."""

    location: str  # the table as it will be
    added_location: str  # the same table with the new files alone
    copied: pa.ChunkedArray  # the source files that Spark's reader had no part in


class Attempt:
    """The data files and manifests that one plan adds to a table."""

    def __init__(
        self,
        plan: Plan,
        source: SourceRows,
        definition: Definition,
        state_folder: str,
        epoch: str,
        batch_bytes: int | None,
        scheme: str | None,
    ) -> None:
        self._plan, self._definition, self._stores = plan, definition, source.stores
        self._metadata = metadata = definition.metadata()
        self._folder = attempt_folder(state_folder)
        self.snapshot_id = metadata.new_snapshot_id()
        self._writer = ManifestWriter(
            self._stores,
            spelled_metadata_folder(metadata),
            metadata.format_version,
            metadata.schema(),
            metadata.spec(),
            self.snapshot_id,
        )
        scheme = scheme or spelling_of(metadata.location)
        self._grouper = Grouper(self._writer, plan.arrangement.partition_types, metadata.properties, scheme)
        self._rewriter = Rewriter(
            plan, source, metadata, self._grouper, join(state_folder, "batches"), epoch, batch_bytes
        )
        self._registered: list[ManifestFile] = []

    @property
    def adopted_batches(self) -> int:
        return self._rewriter.adopted

    @property
    def fed_partitions(self) -> pa.Table | None:
        return self._rewriter.fed_partitions

    def register(self, decided: Shards[list[Decided]]) -> None:
        metrics = metrics_for(self._plan.source.shape.columns, self._metadata.properties)
        self._registered = self._grouper.register(decided, self._plan.files_to(Action.REGISTER), metrics)

    def rewrite(self, decided: Shards[list[Decided]]) -> list[Finding]:
        self._rewriter.run(decided)
        return self._rewriter.findings

    @property
    def _manifests(self) -> list[ManifestFile]:
        return [*self._registered, *self._rewriter.manifests]

    def update(self) -> SnapshotUpdate:
        manifests, removed = self._manifests, self._plan.rebuild.removed
        added = Amount(
            sum(manifest.added_files_count or 0 for manifest in manifests),
            self._plan.amount_to(Action.REGISTER).bytes + self._rewriter.size,
            sum(manifest.added_rows_count or 0 for manifest in manifests),
        )
        return SnapshotUpdate(self.snapshot_id, manifests, added, removed, amount_of(where(removed, "deletes", False)))

    def candidate(self, snapshot: Snapshot, manifests: Sequence[ManifestFile]) -> CandidateTable:
        """Of the snapshot that was produced from `update`, with all of its manifests."""
        stores, definition, added = self._stores, self._definition, self._manifests
        location = added_location = write_metadata(
            stores, with_snapshot(definition, snapshot), self._folder, "candidate"
        )
        if len(manifests) > len(added):
            writer = SnapshotWriter(stores, self._metadata, self.snapshot_id)
            added_location = writer.view(definition, self._folder, "added", added)
        return CandidateTable(location, added_location, self._rewriter.copied)

    def finish(self) -> None:
        """After the commit: remove the scaffolding, and none of the table's files."""
        for batch in self._rewriter.batches:
            batches.forget(self._stores, batch)
        self._stores.at(self._folder).delete_folder(self._folder)

    def abandon(self, *, keep_batches: bool) -> None:
        """When it is certain that nothing was committed. A recorded batch's files stay: another run may use them."""
        for path in (*self._rewriter.private_files, *(manifest.manifest_path for manifest in self._manifests)):
            self._stores.at(path).delete([path])
        if keep_batches and not self._rewriter.private_files:
            self._rewriter.batches.clear()
        self.finish()


def attempt_folder(state_folder: str) -> str:
    return join(state_folder, "attempts", uuid.uuid4().hex)
