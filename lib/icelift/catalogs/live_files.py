"""The files that one snapshot holds, as an Arrow table."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFileContent
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.manifests import (
    MANIFEST,
    PATH,
    ROWS,
    SIZE,
    SNAPSHOT_ID,
    SPEC_ID,
    file_column,
    live_manifests,
    partition_values,
    read_manifests,
    schema_of,
)
from icelift.spark.session import Engine
from icelift.storage import Stores

_IS_DELETE_FILE = file_column("deletes", pa.bool_(), lambda file: file.content != DataFileContent.DATA)
_PARTITION = file_column("partition", pa.list_(pa.string()), partition_values)
_COLUMNS = (PATH, SIZE, ROWS, _IS_DELETE_FILE, SPEC_ID, _PARTITION, SNAPSHOT_ID, MANIFEST)
HELD = schema_of(_COLUMNS)


def held_files(engine: Engine | None, stores: Stores, snapshot: Snapshot | None) -> pa.Table:
    """Without an engine, Spark is not started however many there are."""
    io = stores.file_io()
    return read_manifests(engine, io, live_manifests(snapshot, io), _COLUMNS)


def has_deletes(held: pa.Table) -> bool:
    return bool(pc.any(held["deletes"]).as_py())
