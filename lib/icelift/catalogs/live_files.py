"""The files that one snapshot holds, as an Arrow table."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFileContent, ManifestFile
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.manifest_entries import entries_of
from icelift.core.inventory import table_of
from icelift.core.locations import canonical
from icelift.core.values import encode_value
from icelift.spark.session import Engine
from icelift.spark.shards import Shards, on_driver, spread
from icelift.storage import Stores

HELD = pa.schema(
    [
        ("path", pa.string()),
        ("size", pa.int64()),
        ("rows", pa.int64()),
        ("deletes", pa.bool_()),  # it is a delete file
        ("spec_id", pa.int32()),
        ("partition", pa.list_(pa.string())),
        ("snapshot_id", pa.int64()),  # the one that added it
        ("manifest", pa.string()),
    ]
)
_DRIVER_ENTRIES = 30_000


def live_count(manifest: ManifestFile) -> int:
    """Format version 1 may leave the counts out, and then the manifest may hold anything."""
    counts = manifest.added_files_count, manifest.existing_files_count
    return sum(1 if count is None else count for count in counts)


def over_manifests(engine: Engine, manifests: list[ManifestFile]) -> Shards[ManifestFile]:
    return spread(engine, manifests, on_executors=sum(map(live_count, manifests)) > _DRIVER_ENTRIES)


def held_files(engine: Engine | None, stores: Stores, snapshot: Snapshot | None) -> pa.Table:
    """Without an engine, Spark is not started however many there are."""
    manifests = list(filter(live_count, snapshot.manifests(stores.file_io()))) if snapshot else []
    shards = over_manifests(engine, manifests) if engine else on_driver(manifests)
    return pa.concat_tables([HELD.empty_table(), *shards.collect(partial(_read, stores))])


def has_deletes(held: pa.Table) -> bool:
    return bool(pc.any(held["deletes"]).as_py())


def _read(stores: Stores, manifest: ManifestFile) -> pa.Table:
    def rows() -> Iterator[tuple[Any, ...]]:
        for entry in entries_of(manifest, stores.file_io()):
            file = entry.data_file
            yield (
                canonical(file.file_path),
                file.file_size_in_bytes,
                file.record_count,
                file.content != DataFileContent.DATA,
                manifest.partition_spec_id,
                [encode_value(file.partition[index]) for index in range(len(file.partition))],
                entry.snapshot_id,
                manifest.manifest_path,
            )

    return table_of(rows(), HELD)
