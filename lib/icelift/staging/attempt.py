"""One attempt to stage a plan. All that it writes is private until the commit names it."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import pyarrow as pa
from pyiceberg.manifest import ManifestFile, write_manifest_list
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

from icelift.core.locations import join
from icelift.core.report import Amount
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.staging import batches
from icelift.staging.definition import Definition, metadata_folder
from icelift.staging.manifests import ManifestWriter
from icelift.staging.metrics import metrics_for
from icelift.staging.rewrite import Rewriter

_TOTALS = ("total-data-files", "total-records", "total-files-size")
_DELETE_TOTALS = ("total-delete-files", "total-position-deletes", "total-equality-deletes")


@dataclass(frozen=True)
class Candidate:
    definition: Definition
    snapshot: Snapshot
    location: str  # the table as it will be
    added_location: str  # the same table with the new files alone

    def committing(self, properties: dict[str, str]) -> Definition:
        """The snapshot takes the time of the commit, for verification may have taken hours."""
        snapshot = self.snapshot.model_copy(update={"timestamp_ms": _now_ms()})
        return _with_snapshot(self.definition, snapshot).then(update.SetPropertiesUpdate(updates=properties))


class Attempt:
    def __init__(
        self, plan: Plan, definition: Definition, state_folder: str, epoch: str, batch_bytes: int | None
    ) -> None:
        self._plan, self._definition, self._stores = plan, definition, plan.source.stores
        self._metadata = metadata = definition.metadata()
        self._folder = join(state_folder, "attempts", uuid.uuid4().hex)
        self.snapshot_id = metadata.new_snapshot_id()
        self._writer = ManifestWriter(
            self._stores,
            metadata_folder(metadata),
            metadata.format_version,
            metadata.schema(),
            metadata.spec(),
            self.snapshot_id,
        )
        self._rewriter = Rewriter(plan, metadata, self._writer, join(state_folder, "batches"), epoch, batch_bytes)
        self._registered: list[ManifestFile] = []
        self._manifest_list = join(metadata_folder(metadata), f"snap-{self.snapshot_id}-0-{uuid.uuid4()}.avro")

    @property
    def adopted_batches(self) -> int:
        return self._rewriter.adopted

    @property
    def fed_partitions(self) -> pa.Table | None:
        return self._rewriter.fed_partitions

    def register(self) -> None:
        metrics = metrics_for(self._plan.source.shape.columns, self._metadata.properties)
        self._registered = list(filter(None, self._plan.decided.collect(partial(self._writer.register, metrics))))

    def rewrite(self) -> None:
        self._rewriter.run()

    def candidate(self) -> Candidate:
        added = [*self._registered, *self._rewriter.manifests]
        parent = self._metadata.current_snapshot()
        kept = parent.manifests(self._stores.file_io()) if parent else []
        snapshot = self._snapshot(self._manifest_list, [*added, *kept], added, parent)
        location = added_location = self._write_metadata("candidate", snapshot)
        if kept:
            added_location = self._write_metadata(
                "added", self._snapshot(join(self._folder, "added.avro"), added, added, None)
            )
        return Candidate(self._definition, snapshot, location, added_location)

    def finish(self) -> None:
        """After the commit: remove the scaffolding, and none of the table's files."""
        for batch in self._rewriter.batches:
            batches.forget(self._stores, batch)
        self._stores.at(self._folder).delete_folder(self._folder)

    def abandon(self, *, keep_batches: bool) -> None:
        """When it is certain that nothing was committed. A recorded batch's files stay: another run may use them."""
        manifests = [manifest.manifest_path for manifest in (*self._registered, *self._rewriter.manifests)]
        for path in (*self._rewriter.private_files, *manifests, self._manifest_list):
            self._stores.at(path).delete([path])
        if keep_batches and not self._rewriter.private_files:
            self._rewriter.batches.clear()
        self.finish()

    def _snapshot(
        self, path: str, manifests: Sequence[ManifestFile], added: Sequence[ManifestFile], parent: Snapshot | None
    ) -> Snapshot:
        metadata, parent_id = self._metadata, parent.snapshot_id if parent else None
        sequence_number = metadata.next_sequence_number()
        output = self._stores.file_io().new_output(path)
        with write_manifest_list(
            metadata.format_version, output, self.snapshot_id, parent_id, sequence_number, "deflate"
        ) as writer:
            if manifests:
                writer.add_manifests(list(manifests))
        amount = Amount(
            sum(manifest.added_files_count or 0 for manifest in added),
            self._plan.amount_to(Action.REGISTER).bytes + self._rewriter.size,
            sum(manifest.added_rows_count or 0 for manifest in added),
        )
        return Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent_id,
            sequence_number=sequence_number,
            timestamp_ms=_now_ms(),
            manifest_list=path,
            summary=Summary(Operation.APPEND, **_summary(amount, parent)),
            schema_id=metadata.current_schema_id,
        )

    def _write_metadata(self, name: str, snapshot: Snapshot) -> str:
        path = join(self._folder, f"{name}.metadata.json")
        metadata: TableMetadata = _with_snapshot(self._definition, snapshot).metadata()
        self._stores.at(path).write(path, metadata.model_dump_json().encode())
        return path


def _with_snapshot(definition: Definition, snapshot: Snapshot) -> Definition:
    main = definition.base.refs.get("main") if definition.base else None
    retention = main.model_dump(by_alias=False, exclude={"snapshot_id", "snapshot_ref_type"}) if main else {}
    move = update.SetSnapshotRefUpdate(
        ref_name="main", type=SnapshotRefType.BRANCH, snapshot_id=snapshot.snapshot_id, **retention
    )
    return definition.then(update.AddSnapshotUpdate(snapshot=snapshot), move)


def _summary(added: Amount, parent: Snapshot | None) -> dict[str, str]:
    figures = {"added-data-files": added.files, "added-records": added.rows, "added-files-size": added.bytes}
    for key, more in zip((*_TOTALS, *_DELETE_TOTALS), (*figures.values(), 0, 0, 0), strict=True):
        before = parent.summary and parent.summary[key] if parent else "0"
        if isinstance(before, str):  # a total that the parent lacks is unknown, and not zero
            figures[key] = int(before) + more
    return {key: str(value) for key, value in figures.items()} | {
        "engine-name": "icelift",
        "engine-version": version("icelift"),
    }


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
