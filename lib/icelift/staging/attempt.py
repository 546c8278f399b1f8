"""One attempt to stage a plan. All that it writes is private until the commit names it."""

from __future__ import annotations

import uuid
from dataclasses import dataclass

import pyarrow as pa
from pyiceberg.manifest import ManifestFile
from pyiceberg.table import update
from pyiceberg.table.snapshots import Snapshot

from icelift.core.file_tables import amount_of, where
from icelift.core.findings import Finding
from icelift.core.locations import join, scheme_of
from icelift.core.report import Amount
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.staging import batches
from icelift.staging.definition import Definition, spelled_metadata_folder
from icelift.staging.file_removal import Remainder, remove_files
from icelift.staging.manifest_groups import Grouper
from icelift.staging.manifests import ManifestWriter
from icelift.staging.metrics import metrics_for
from icelift.staging.rewrite import Rewriter
from icelift.staging.snapshots import SnapshotWriter, now_ms, with_snapshot, write_metadata


@dataclass(frozen=True)
class Candidate:
    definition: Definition
    snapshot: Snapshot
    location: str  # the table as it will be
    added_location: str  # the same table with the new files alone
    copied: pa.ChunkedArray  # the source files that Arrow rewrote

    def committing(self, properties: dict[str, str]) -> Definition:
        """The snapshot takes the time of the commit, for verification may have taken hours."""
        snapshot = self.snapshot.model_copy(update={"timestamp_ms": now_ms()})
        return with_snapshot(self.definition, snapshot).then(update.SetPropertiesUpdate(updates=properties))


class Attempt:
    def __init__(
        self,
        plan: Plan,
        definition: Definition,
        state_folder: str,
        epoch: str,
        batch_bytes: int | None,
        scheme: str | None,
    ) -> None:
        self._plan, self._definition, self._stores = plan, definition, plan.source.stores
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
        self._snapshots = SnapshotWriter(self._stores, metadata, self.snapshot_id)
        scheme = scheme or scheme_of(metadata.location)
        self._grouper = Grouper(self._writer, plan.arrangement.partition_types, metadata.properties, scheme)
        self._rewriter = Rewriter(plan, metadata, self._grouper, join(state_folder, "batches"), epoch, batch_bytes)
        self._registered: list[ManifestFile] = []
        self._remainder = Remainder([], [])

    @property
    def adopted_batches(self) -> int:
        return self._rewriter.adopted

    @property
    def fed_partitions(self) -> pa.Table | None:
        return self._rewriter.fed_partitions

    def register(self) -> None:
        metrics = metrics_for(self._plan.source.shape.columns, self._metadata.properties)
        self._registered = self._grouper.register(self._plan.decided, self._plan.files_to(Action.REGISTER), metrics)

    def rewrite(self) -> list[Finding]:
        self._rewriter.run()
        return self._rewriter.findings

    def candidate(self) -> Candidate:
        added, removed = [*self._registered, *self._rewriter.manifests], self._plan.rebuild.removed
        self._remainder = remove_files(
            self._plan.source.engine, self._stores, self._metadata, self.snapshot_id, removed, self._writer.folder
        )
        amount = Amount(
            sum(manifest.added_files_count or 0 for manifest in added),
            self._plan.amount_to(Action.REGISTER).bytes + self._rewriter.size,
            sum(manifest.added_rows_count or 0 for manifest in added),
        )
        kept, gone = self._remainder.manifests, amount_of(where(removed, "deletes", False))
        snapshot = self._snapshots.on_main([*added, *kept], amount, gone)
        location = write_metadata(self._stores, with_snapshot(self._definition, snapshot), self._folder, "candidate")
        added_location = self._snapshots.view(self._definition, self._folder, "added", added) if kept else location
        return Candidate(self._definition, snapshot, location, added_location, self._rewriter.copied)

    def finish(self) -> None:
        """After the commit: remove the scaffolding, and none of the table's files."""
        for batch in self._rewriter.batches:
            batches.forget(self._stores, batch)
        self._stores.at(self._folder).delete_folder(self._folder)

    def abandon(self, *, keep_batches: bool) -> None:
        """When it is certain that nothing was committed. A recorded batch's files stay: another run may use them."""
        manifests = (*self._registered, *self._rewriter.manifests, *self._remainder.rewritten)
        paths = (*self._rewriter.private_files, *(m.manifest_path for m in manifests), self._snapshots.manifest_list)
        for path in paths:
            self._stores.at(path).delete([path])
        if keep_batches and not self._rewriter.private_files:
            self._rewriter.batches.clear()
        self.finish()


def attempt_folder(state_folder: str) -> str:
    return join(state_folder, "attempts", uuid.uuid4().hex)
