"""The one reader of manifests: their entries, or a snapshot's live files, as an Arrow table of the wanted columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.conversions import from_bytes
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestEntry, ManifestFile, PartitionFieldSummary
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.manifest_entries import CONTENT_OFFSET, REFERENCED_DATA_FILE, entries_of, manifests_of
from icelift.core.columns import Column
from icelift.core.file_tables import kept
from icelift.core.iceberg_types import iceberg_type
from icelift.core.locations import canonical
from icelift.core.values import decode_value, encode_value
from icelift.spark.session import Engine
from icelift.spark.shards import Shards, on_driver, spread
from icelift.storage import Stores

DRIVER_ENTRIES = 30_000  # up to this many, a Spark job costs more than the reading
_DELETED_PATH_ID = 2147483546  # the field id of file_path in position deletes
_VECTOR = "#vector-"


class EntryColumn(NamedTuple):
    """One thing to learn of each entry. `values` is called once a manifest, perhaps on an executor."""

    name: str
    type: pa.DataType
    values: Callable[[ManifestFile, list[ManifestEntry]], list[Any]]


def entry_column(name: str, kind: pa.DataType, value: Callable[[ManifestEntry], Any]) -> EntryColumn:
    return EntryColumn(name, kind, lambda _, entries: [value(entry) for entry in entries])


def file_column(name: str, kind: pa.DataType, value: Callable[[DataFile], Any]) -> EntryColumn:
    return EntryColumn(name, kind, lambda _, entries: [value(entry.data_file) for entry in entries])


def manifest_column(name: str, kind: pa.DataType, value: Callable[[ManifestFile], Any]) -> EntryColumn:
    return EntryColumn(name, kind, lambda manifest, entries: [value(manifest)] * len(entries))


def key_of(file: DataFile) -> str:
    """Its path. Deletion vectors share a file, so each also has its place in that."""
    path = canonical(file.file_path)
    return f"{path}{_VECTOR}{file[CONTENT_OFFSET]}" if is_vector(file) else path


def format_of(file: DataFile) -> str:
    return str(file.file_format.value).lower()


def is_vector(file: DataFile) -> bool:
    return file.file_format is FileFormat.PUFFIN


def referenced_file(file: DataFile) -> str | None:
    """The one data file of a vector or a position delete file, if it has one, as the manifest spells it."""
    if file.content != DataFileContent.POSITION_DELETES:
        return None
    lowest, highest = ((bounds or {}).get(_DELETED_PATH_ID) for bounds in (file.lower_bounds, file.upper_bounds))
    named: str | None = file[REFERENCED_DATA_FILE]
    return named or (lowest.decode() if lowest and lowest == highest else None)


def stored_paths(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(keys, f"{_VECTOR}[0-9]+$", "")


KEY = file_column("path", pa.string(), key_of)
VECTOR_OF = file_column(
    "vector_of", pa.string(), lambda f: canonical(f[REFERENCED_DATA_FILE]) if is_vector(f) else None
)
PATH = file_column("path", pa.string(), lambda file: canonical(file.file_path))
SIZE = file_column("size", pa.int64(), lambda file: file.file_size_in_bytes)
ROWS = file_column("rows", pa.int64(), lambda file: file.record_count)
SNAPSHOT_ID = entry_column("snapshot_id", pa.int64(), lambda entry: entry.snapshot_id)  # that added or deleted the file
SPEC_ID = manifest_column("spec_id", pa.int32(), lambda manifest: manifest.partition_spec_id)
MANIFEST = manifest_column("manifest", pa.string(), lambda manifest: manifest.manifest_path)


def read_manifests(
    engine: Engine | None,
    io: FileIO,
    manifests: Iterable[ManifestFile],
    columns: Sequence[EntryColumn],
    *,
    with_deleted: bool = False,
) -> pa.Table:
    """A row for each entry, in order. Without an engine, Spark is not started however many there are."""
    wanted = [manifest for manifest in manifests if with_deleted or live_count(manifest)]
    shards = over_manifests(engine, wanted) if engine else on_driver(wanted)
    parts = shards.collect(partial(_read_manifest, io, columns, with_deleted))
    return pa.concat_tables([schema_of(columns).empty_table(), *parts])


def _read_manifest(io: FileIO, columns: Sequence[EntryColumn], with_deleted: bool, manifest: ManifestFile) -> pa.Table:
    entries = entries_of(manifest, io, with_deleted=with_deleted)
    return pa.table([column.values(manifest, entries) for column in columns], schema=schema_of(columns))


def schema_of(columns: Sequence[EntryColumn]) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in columns])


def partition_values(file: DataFile) -> list[str | None]:
    """As text, in which a NaN equals itself."""
    partition = file.partition
    return [encode_value(partition[index]) for index in range(len(partition))]


def listed_entries(
    io: FileIO, manifests: Iterable[ManifestFile], *, with_deleted: bool = False
) -> Iterator[tuple[int, ManifestEntry]]:
    """Whole entries, each with its spec's id, for a caller that will write them again."""
    for manifest in manifests:
        for entry in entries_of(manifest, io, with_deleted=with_deleted):
            yield manifest.partition_spec_id, entry


def live_manifests(snapshot: Snapshot | None, io: FileIO) -> list[ManifestFile]:
    return list(filter(live_count, manifests_of(snapshot, io)))


def live_count(manifest: ManifestFile) -> int:
    """Format version 1 may leave the counts out, and then the manifest may hold anything."""
    counts = manifest.added_files_count, manifest.existing_files_count
    return sum(1 if count is None else count for count in counts)


def may_list(manifest: ManifestFile, values: Mapping[int, Collection[str]], types: Sequence[Column]) -> bool:
    """By its summaries: whether it may list a file whose partition has one of these values at each position."""

    def may_have(position: int, summary: PartitionFieldSummary) -> bool:
        if position not in values or summary.lower_bound is None or summary.upper_bound is None:
            return True
        column = types[position]
        decode: Callable[..., Any] = from_bytes
        low, high = (decode(iceberg_type(column), end) for end in (summary.lower_bound, summary.upper_bound))
        return any(low <= decode_value(text, column) <= high for text in values[position])

    return all(starmap(may_have, enumerate(manifest.partitions or ())))


def over_manifests(engine: Engine, manifests: list[ManifestFile]) -> Shards[ManifestFile]:
    return spread(engine, manifests, on_executors=sum(map(live_count, manifests)) > DRIVER_ENTRIES)


_IS_DELETE_FILE = file_column("deletes", pa.bool_(), lambda file: file.content != DataFileContent.DATA)
_PARTITION = file_column("partition", pa.list_(pa.string()), partition_values)
FORMAT = file_column("format", pa.string(), format_of)
HELD_COLUMNS = (KEY, SIZE, ROWS, _IS_DELETE_FILE, SPEC_ID, _PARTITION, SNAPSHOT_ID, MANIFEST, VECTOR_OF)
HELD = schema_of(HELD_COLUMNS)


def held_files(engine: Engine | None, stores: Stores, snapshot: Snapshot | None) -> pa.Table:
    """Without an engine, Spark is not started however many there are."""
    io = stores.file_io()
    return read_manifests(engine, io, live_manifests(snapshot, io), HELD_COLUMNS)


def has_deletes(held: pa.Table) -> bool:
    return bool(pc.any(held["deletes"]).as_py())


def vectors_of(entries: pa.Table, paths: pa.ChunkedArray) -> pa.Table:
    return entries.filter(pc.is_in(entries["vector_of"], value_set=paths.combine_chunks()))


def with_vectors_applied(held: pa.Table) -> pa.Table:
    """Without the vectors themselves. Each file gains the key of its `vector`, and the `live_rows` that it leaves."""
    is_one = pc.is_valid(held["vector_of"])
    vectors, files = held.filter(is_one), kept(held, pc.invert(is_one))
    own = vectors.take(pc.index_in(files["path"], value_set=vectors["vector_of"].combine_chunks()))
    live_rows = pc.subtract(files["rows"], own["rows"].fill_null(0))
    return files.append_column("vector", own["path"]).append_column("live_rows", live_rows)
