"""A snapshot's live files, with all that maintenance decides by, as an Arrow table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile, DataFileContent, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DoubleType, FloatType

from icelift.catalogs.live_files import live_count, over_manifests
from icelift.catalogs.manifest_entries import entries_of, schema_for
from icelift.core.columns import FLOATS
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import table_of
from icelift.core.locations import canonical
from icelift.spark.session import Engine
from icelift.staging.metrics import metrics_for
from icelift.staging.snapshots import as_of
from icelift.storage import Stores

DATA, POSITIONS, EQUALITIES = (int(content) for content in DataFileContent)
ENTRIES = pa.schema(
    [
        ("path", pa.string()),
        ("size", pa.int64()),
        ("rows", pa.int64()),
        ("content", pa.int8()),
        ("format", pa.string()),
        ("spec_id", pa.int32()),
        ("partition", pa.string()),  # as in ts_day=2026-03-01/region=eu
        ("snapshot_id", pa.int64()),
        ("sequence", pa.int64()),  # of its rows, which a rewrite keeps
        ("added_sequence", pa.int64()),
        ("sort_order_id", pa.int32()),
        ("lacks_bounds", pa.bool_()),
        ("refers_to", pa.string()),  # the one data file of a position delete file, if it has one
        ("equality_ids", pa.list_(pa.int32())),
        ("manifest", pa.string()),
    ]
)
_DELETED_PATH_ID = 2147483546


def read_entries(
    engine: Engine, stores: Stores, metadata: TableMetadata, manifests: Iterable[ManifestFile]
) -> pa.Table:
    read = partial(_read, stores, as_of(metadata, None))
    return pa.concat_tables(
        [ENTRIES.empty_table(), *over_manifests(engine, list(filter(live_count, manifests))).collect(read)]
    )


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


def _read(stores: Stores, metadata: TableMetadata, manifest: ManifestFile) -> pa.Table:
    spec, schema = metadata.specs()[manifest.partition_spec_id], metadata.schema()
    label = labeller(spec, schema_for(metadata, spec.spec_id))
    plain = {f.source_id for f in spec.fields if str(f.transform) == "identity"}
    # A float column with a NaN has no bounds, however it is written.
    bounded = {
        field_id
        for field_id, metrics in metrics_for(from_schema(schema), metadata.properties).items()
        if metrics.bounds and metrics.column.kind not in FLOATS and field_id not in plain
    }

    def rows() -> Iterator[tuple[Any, ...]]:
        for entry in entries_of(manifest, stores.file_io()):
            file = entry.data_file
            yield (
                *(canonical(file.file_path), file.file_size_in_bytes, file.record_count, int(file.content or DATA)),
                *(str(file.file_format.value).lower(), spec.spec_id, label(file), entry.snapshot_id),
                *(entry.sequence_number or 0, entry.file_sequence_number, file.sort_order_id or 0),
                *(_lacks_bounds(file, bounded), _referred_to(file), file.equality_ids, manifest.manifest_path),
            )

    return table_of(rows(), ENTRIES)


def _lacks_bounds(file: DataFile, wanted: set[int]) -> bool:
    """A column that the file does not hold, or holds only nulls of, needs none."""
    values, nulls, bounds = file.value_counts or {}, file.null_value_counts or {}, file.lower_bounds or {}
    if file.content or not wanted:
        return False
    return not values or any(key in values and key not in bounds and nulls.get(key) != values[key] for key in wanted)


def _referred_to(file: DataFile) -> str | None:
    if file.content != DataFileContent.POSITION_DELETES:
        return None
    low, high = ((bounds or {}).get(_DELETED_PATH_ID) for bounds in (file.lower_bounds, file.upper_bounds))
    return canonical(low.decode()) if low and low == high else None
