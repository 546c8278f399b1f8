"""Taking an explicit list of files out of a snapshot's manifests."""

from __future__ import annotations

import uuid
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.manifest import ManifestContent, ManifestFile, write_manifest
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.holdings import live_count, over_manifests
from icelift.core.file_tables import where
from icelift.core.locations import canonical, join
from icelift.engine.session import Engine
from icelift.storage import Stores


class Remainder(NamedTuple):
    untouched: list[ManifestFile]
    rewritten: list[ManifestFile]

    @property
    def manifests(self) -> list[ManifestFile]:
        return [*self.rewritten, *self.untouched]


def remove_files(
    engine: Engine, stores: Stores, metadata: TableMetadata, snapshot_id: int, removed: pa.Table, folder: str
) -> Remainder:
    """`removed` is a part of `held_files`. It has all of the delete files or none, so their manifests go whole."""
    parent = metadata.current_snapshot()
    manifests = list(filter(live_count, parent.manifests(stores.file_io()))) if parent else []
    affected = set(removed["manifest"].unique().to_pylist())
    touched = [m for m in manifests if m.manifest_path in affected and m.content is ManifestContent.DATA]
    slim = metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": [], "properties": {}})
    rewrite = partial(_without, stores, slim, snapshot_id, removed.select(["path", "manifest"]), folder)
    untouched = [manifest for manifest in manifests if manifest.manifest_path not in affected]
    return Remainder(untouched, over_manifests(engine, touched).collect(rewrite))


def _without(
    stores: Stores, metadata: TableMetadata, snapshot_id: int, removed: pa.Table, folder: str, manifest: ManifestFile
) -> ManifestFile:
    io, spec = stores.file_io(), metadata.specs()[manifest.partition_spec_id]
    paths = set(where(removed, "manifest", manifest.manifest_path)["path"].to_pylist())
    output = io.new_output(join(folder, f"{uuid.uuid4()}-m0.avro"))
    with write_manifest(metadata.format_version, spec, metadata.schema(), output, snapshot_id, "deflate") as writer:
        for entry in manifest.fetch_manifest_entry(io):
            if canonical(entry.data_file.file_path) in paths:
                writer.delete(entry)
            else:
                writer.existing(entry)
    return writer.to_manifest_file()
