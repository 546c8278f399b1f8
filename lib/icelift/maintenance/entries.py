"""A snapshot's live files, with all that maintenance decides by, as an Arrow table."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile, DataFileContent, ManifestEntry, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DoubleType, FloatType

from icelift.catalogs.manifest_entries import CONTENT_SIZE, FIRST_ROW_ID, schema_for
from icelift.catalogs.manifests import (
    FORMAT,
    KEY,
    MANIFEST,
    ROWS,
    SIZE,
    SNAPSHOT_ID,
    SPEC_ID,
    EntryColumn,
    entry_column,
    file_column,
    read_manifests,
    referenced_file,
    schema_of,
)
from icelift.core.columns import FLOATS
from icelift.core.iceberg_types import from_schema
from icelift.core.locations import canonical
from icelift.spark.session import Engine
from icelift.staging.metrics import metrics_for
from icelift.staging.snapshots import as_of
from icelift.storage import Stores

DATA, POSITIONS, EQUALITIES = (int(content) for content in DataFileContent)


def read_entries(
    engine: Engine, stores: Stores, metadata: TableMetadata, manifests: Iterable[ManifestFile]
) -> pa.Table:
    return read_manifests(engine, stores.file_io(), manifests, _columns(as_of(metadata, None)))


def _columns(metadata: TableMetadata | None) -> list[EntryColumn]:
    """Without a table they give just their names and types."""
    return [
        KEY,
        SIZE,
        ROWS,
        file_column("content", pa.int8(), lambda file: int(file.content or DATA)),
        FORMAT,
        SPEC_ID,
        EntryColumn("partition", pa.string(), partial(_labels, metadata)),  # as in ts_day=2026-03-01/region=eu
        SNAPSHOT_ID,
        entry_column("sequence", pa.int64(), lambda entry: entry.sequence_number or 0),  # which a rewrite keeps
        entry_column("added_sequence", pa.int64(), lambda entry: entry.file_sequence_number),
        file_column("sort_order_id", pa.int32(), lambda file: file.sort_order_id or 0),
        EntryColumn("lacks_bounds", pa.bool_(), partial(_lacking_bounds, metadata)),
        file_column("refers_to", pa.string(), _referred_to),
        file_column("equality_ids", pa.list_(pa.int32()), lambda file: file.equality_ids),
        file_column("content_size", pa.int64(), lambda file: file[CONTENT_SIZE] or file.file_size_in_bytes),
        file_column("first_row_id", pa.int64(), lambda file: file[FIRST_ROW_ID]),
        MANIFEST,
    ]


def data_files(entries: pa.Table) -> pa.Table:
    return entries.filter(pc.equal(entries["content"], DATA))


def delete_files(entries: pa.Table) -> pa.Table:
    return entries.filter(pc.not_equal(entries["content"], DATA))


def labeller(spec: PartitionSpec, schema: Schema) -> Callable[[DataFile], str]:
    types = [field.field_type for field in spec.partition_type(schema).fields]

    def label(values: tuple[Any, ...]) -> str:
        return "/".join(
            f"{field.name}={field.transform.to_human_string(kind, value)}"
            for field, kind, value in zip(spec.fields, types, values, strict=True)
            if str(field.transform) != "void"
        )

    # A cache would take -0.0 for 0.0.
    lookup = label if any(isinstance(kind, FloatType | DoubleType) for kind in types) else cache(label)
    return lambda file: lookup(tuple(file.partition[index] for index in range(len(types))))


def _labels(metadata: TableMetadata | None, manifest: ManifestFile, entries: list[ManifestEntry]) -> list[str]:
    assert metadata
    spec_id = manifest.partition_spec_id
    label = labeller(metadata.specs()[spec_id], schema_for(metadata, spec_id))
    return [label(entry.data_file) for entry in entries]


def _lacking_bounds(metadata: TableMetadata | None, manifest: ManifestFile, entries: list[ManifestEntry]) -> list[bool]:
    assert metadata
    spec = metadata.specs()[manifest.partition_spec_id]
    plain = {field.source_id for field in spec.fields if str(field.transform) == "identity"}
    # A float column with a NaN has no bounds, however it is written.
    bounded = {
        field_id
        for field_id, metrics in metrics_for(from_schema(metadata.schema()), metadata.properties).items()
        if metrics.bounds and metrics.column.kind not in FLOATS and field_id not in plain
    }
    return [_lacks_bounds(entry.data_file, bounded) for entry in entries]


def _lacks_bounds(file: DataFile, wanted: set[int]) -> bool:
    """A column that the file does not hold, or holds only nulls of, needs none."""
    values, nulls, bounds = file.value_counts or {}, file.null_value_counts or {}, file.lower_bounds or {}
    if file.content or not wanted:
        return False
    return not values or any(key in values and key not in bounds and nulls.get(key) != values[key] for key in wanted)


def _referred_to(file: DataFile) -> str | None:
    return canonical(named) if (named := referenced_file(file)) else None


ENTRIES = schema_of(_columns(None))
