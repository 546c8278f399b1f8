"""Writing manifests: on the executors for registered files, and on the driver for a rewritten batch."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pyiceberg.manifest import DataFile, ManifestEntry, ManifestEntryStatus, ManifestFile, write_manifest
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import TableVersion

from icelift.core.locations import join
from icelift.planning.decisions import Decided
from icelift.planning.placement import Action
from icelift.staging.metrics import ColumnMetrics, DataFileMaker
from icelift.storage import Stores


@dataclass(frozen=True)
class ManifestWriter:
    stores: Stores
    folder: str
    format_version: TableVersion
    schema: Schema
    spec: PartitionSpec
    snapshot_id: int

    def write(self, files: Iterable[DataFile]) -> ManifestFile:
        output = self.stores.file_io().new_output(join(self.folder, f"{uuid.uuid4()}-m0.avro"))
        with write_manifest(self.format_version, self.spec, self.schema, output, self.snapshot_id, "deflate") as writer:
            for file in files:
                entry = ManifestEntry.from_args(
                    status=ManifestEntryStatus.ADDED, snapshot_id=self.snapshot_id, data_file=file
                )
                writer.add_entry(entry)
        return writer.to_manifest_file()

    def register(self, metrics: Mapping[int, ColumnMetrics], decided: list[Decided]) -> ManifestFile | None:
        files = [file for file in decided if file.placement.action is Action.REGISTER]
        return self.write(map(DataFileMaker(metrics).make, files)) if files else None
