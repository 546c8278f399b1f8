"""Reading a Parquet footer, in one request where it is of the usual size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from icelift.core.columns import MAX_PRECISION, Column, Kind, Stored, walk
from icelift.core.findings import Code
from icelift.core.limits import MAX_FOOTER_BYTES
from icelift.formats.arrow_hints import HINT_KEY, hint_hazards
from icelift.formats.footer import Doubt, Footer, Hazard, Layout, LeafStatistics, UnusableFileError, footer_over_limit
from icelift.formats.names import path_hazards
from icelift.formats.parquet_schema import BOOLEAN, BYTE_ARRAY, FIXED, Element, columns_of, elements_of
from icelift.formats.parquet_statistics import Leaf, Writer, decoder_for, doubtful_bounds, merge_statistics, writer_of
from icelift.formats.parquet_thrift import decode_footer, schema_end
from icelift.storage.base import Readable

MAGIC = b"PAR1"
_TAIL_BYTES = 64 * 1024
_TRAILER_BYTES = 8
_KNOWN_SCHEMAS = 128

_PORTABLE_CODECS = {0, 1, 2, 6}  # uncompressed, Snappy, gzip, zstd
_OTHER_CODECS = {4: "Brotli", 5: "Hadoop LZ4", 7: "LZ4_RAW"}
_ARROW_CODECS = {4, 5}
_PLAIN, _RLE, _BYTE_STREAM_SPLIT = 0, 3, 9
_PORTABLE_ENCODINGS = {_PLAIN, 2, _RLE, 4, 8}  # with the dictionary encodings and bit-packed levels
_OTHER_ENCODINGS = {
    5: "DELTA_BINARY_PACKED",
    6: "DELTA_LENGTH_BYTE_ARRAY",
    7: "DELTA_BYTE_ARRAY",
    9: "BYTE_STREAM_SPLIT",
}
_ARROW_KINDS = {Kind.VOID, Kind.TIME, Kind.UUID, Kind.UNSUPPORTED}
_ARROW_STORAGE = {Stored.INT96_NANOS, Stored.HALF, Stored.ANNOTATED, Stored.VARIABLE_LENGTH, Stored.LEGACY_NESTING}


def read_footer_bytes(storage: Readable, path: str, size: int) -> bytes:
    tail = storage.read(path, max(0, size - _TAIL_BYTES), min(size, _TAIL_BYTES))
    if len(tail) < min(size, _TAIL_BYTES):
        raise UnusableFileError(Code.DAMAGED_FILE, f"is shorter than the {size:,} bytes that it is listed with")
    if tail.endswith(b"PARE"):
        raise UnusableFileError(Code.UNREADABLE_FILE, "is encrypted")
    if len(tail) < _TRAILER_BYTES + len(MAGIC) or not tail.endswith(MAGIC):
        if storage.read(path, 0, len(MAGIC)) == MAGIC:
            raise UnusableFileError(Code.DAMAGED_FILE, "has no Parquet footer: it is cut off, or still being written")
        raise UnusableFileError(Code.NOT_DATA, "is not a Parquet file")
    length = int.from_bytes(tail[-_TRAILER_BYTES : -len(MAGIC)], "little")
    if length + _TRAILER_BYTES + len(MAGIC) > size:
        raise UnusableFileError(Code.DAMAGED_FILE, "has a footer that is longer than the file")
    if length > MAX_FOOTER_BYTES:
        raise footer_over_limit(length)
    if length + _TRAILER_BYTES > len(tail):
        return storage.read(path, size - _TRAILER_BYTES - length, length)
    return tail[-_TRAILER_BYTES - length : -_TRAILER_BYTES]


def read_footer(storage: Readable, path: str, size: int) -> Footer:
    raw = read_footer_bytes(storage, path, size)
    try:
        return _interpret(*_decode(raw), path, size - len(raw) - _TRAILER_BYTES)
    except UnusableFileError:
        raise
    except Exception as error:  # damaged bytes can fail at any step of decoding, with any type of error
        raise UnusableFileError(Code.DAMAGED_FILE, "has a footer that cannot be decoded") from error


@dataclass(frozen=True, eq=False)
class _Schema:
    """Hashed by identity, which spares the caches below a walk over every column of every file."""

    elements: tuple[Element, ...]


_known: dict[int, dict[bytes, _Schema]] = {}  # by the length of its bytes, and by them


def _decode(raw: bytes) -> tuple[Any, _Schema]:
    """A footer starts with its schema, so most start as an earlier one did, and that part is not decoded again."""
    known = list(_known.items())
    for end, schemas in known:
        if schema := schemas.get(raw[:end]):
            return decode_footer(raw, end), schema
    metadata = decode_footer(raw)
    schema = _Schema(elements_of(metadata.schema))
    if sum(len(schemas) for _, schemas in known) >= _KNOWN_SCHEMAS:
        _known.clear()
    if end := schema_end(raw):
        _known.setdefault(end, {})[raw[:end]] = schema
    return metadata, schema


def _interpret(metadata: Any, schema: _Schema, path: str, data_end: int) -> Footer:
    pairs = {pair.key: pair.value or b"" for pair in metadata.pairs or ()}
    created_by = (metadata.created_by or b"").decode(errors="replace")
    spark_wrote = created_by.startswith("parquet-mr") and any(key.startswith(b"org.apache.spark.") for key in pairs)
    writer = writer_of(created_by)
    leaves = _leaves(schema, spark_wrote, writer)

    groups = [group for group in metadata.row_groups or () if group.rows]
    offsets = [_checked_start(group, len(leaves), data_end) for group in groups]
    rows = sum(group.rows for group in groups)
    if rows < metadata.rows:
        raise UnusableFileError(Code.DAMAGED_FILE, f"claims {metadata.rows} rows, but its row groups hold {rows}")
    chunks = [[group.chunks[index].column for group in groups] for index in range(len(leaves))]
    orders = metadata.orders or ()
    described = [(leaf, chunks[i], i < len(orders) and bool(vars(orders[i])), writer) for i, leaf in enumerate(leaves)]
    statistics = LeafStatistics.of(merge_statistics(*column) for column in described)

    codecs = {chunk.codec for column in chunks for chunk in column}
    encodings = {name for leaf, column in zip(leaves, chunks, strict=True) for name in _odd_encodings(leaf, column)}
    hazards = [*_codec_hazards(codecs), *(Hazard(Code.ENCODING, None, name) for name in sorted(encodings))]
    if HINT_KEY in pairs:
        hazards += hint_hazards(pairs[HINT_KEY])
    if rows != metadata.rows:
        hazards.append(Hazard(Code.ENCODING, None, "a row count in the footer that its row groups contradict"))
    odd_path = path_hazards(path)
    needs_arrow = bool(odd_path or codecs & _ARROW_CODECS or _OTHER_ENCODINGS[_BYTE_STREAM_SPLIT] in encodings)
    layout = _layout(schema, spark_wrote, (*hazards, *odd_path), needs_arrow, *_julian(pairs, spark_wrote))
    numbers = [number for number, group in enumerate(metadata.row_groups or ()) if group.rows]
    doubts = tuple(
        Doubt(position, number, *bounds)
        for position, (leaf, column, ordered, _) in enumerate(described)
        if leaf.physical in (BYTE_ARRAY, FIXED)
        for number, chunk in zip(numbers, column, strict=True)
        if (bounds := doubtful_bounds(leaf, chunk, ordered, writer))
    )
    return Footer(layout, rows, statistics, tuple(offsets) if offsets == sorted(set(offsets)) else (), doubts)


@lru_cache(maxsize=256)
def _leaves(schema: _Schema, spark_wrote: bool, writer: Writer) -> tuple[Leaf, ...]:
    columns = columns_of(schema.elements, spark_wrote)
    physical = [element.physical or BOOLEAN for element in schema.elements[1:] if not element.children]
    return tuple(
        Leaf(column, stored_as, never_null, decoder_for(column, stored_as, writer))
        for (column, never_null), stored_as in zip(_leaf_columns(columns, True), physical, strict=True)
    )


def _leaf_columns(columns: Iterable[Column], parents_required: bool) -> Iterator[tuple[Column, bool]]:
    for column in columns:
        required = parents_required and column.required
        if column.children:
            yield from _leaf_columns(column.children, required and column.kind is Kind.STRUCT)
        else:
            yield column, required


@lru_cache(maxsize=256)
def _layout(
    schema: _Schema,
    spark_wrote: bool,
    hazards: tuple[Hazard, ...],
    needs_arrow: bool,
    julian_dates: bool,
    julian_int96: bool,
) -> Layout:
    """Cached, so that files of one layout share one object in memory and in pickles."""
    columns = columns_of(schema.elements, spark_wrote)
    needs_arrow = needs_arrow or any(
        column.kind in _ARROW_KINDS
        or (column.stored in _ARROW_STORAGE and column.kind is not Kind.MAP)  # Arrow rejects optional map keys
        or (column.kind is Kind.DECIMAL and column.precision > MAX_PRECISION)
        for _, column in walk(columns)
    )
    return Layout("parquet", columns, hazards, needs_arrow, julian_dates, julian_int96)


def _checked_start(group: Any, leaf_count: int, data_end: int) -> int:
    if len(group.chunks) != leaf_count:
        raise UnusableFileError(Code.DAMAGED_FILE, "has a row group that does not match its schema")
    starts: list[int] = []
    for chunk in group.chunks:
        if chunk.crypto is not None:
            raise UnusableFileError(Code.UNREADABLE_FILE, "has encrypted columns")
        if chunk.file:
            raise UnusableFileError(Code.NOT_DATA, "is a summary of other Parquet files")
        data, dictionary = chunk.column.data_offset, chunk.column.dictionary_offset
        starts.append(start := dictionary if dictionary and (not data or dictionary < data) else data)
        if not start or start + chunk.column.size > data_end:
            raise UnusableFileError(Code.DAMAGED_FILE, "is shorter than its footer says")
    return min(starts)


def _codec_hazards(codecs: set[int]) -> Iterator[Hazard]:
    for codec in sorted(codecs - _PORTABLE_CODECS):
        if codec not in _OTHER_CODECS:
            raise UnusableFileError(Code.UNREADABLE_FILE, "uses LZO or another codec that Spark and Arrow both lack")
        yield Hazard(Code.CODEC, None, _OTHER_CODECS[codec])


def _odd_encodings(leaf: Leaf, chunks: list[Any]) -> Iterator[str]:
    for chunk in chunks:
        if not _PORTABLE_ENCODINGS.issuperset(chunk.encodings):
            for encoding in set(chunk.encodings) - _PORTABLE_ENCODINGS:
                yield _OTHER_ENCODINGS.get(encoding, f"encoding {encoding}")
        # Levels are RLE in every file, so only page statistics or a missing PLAIN show RLE values.
        if leaf.physical == BOOLEAN and (
            _PLAIN not in chunk.encodings or any(page.encoding == _RLE for page in chunk.pages or ())
        ):
            yield "RLE for booleans"


def _julian(pairs: Mapping[bytes, bytes], spark_wrote: bool) -> tuple[bool, bool]:
    """Whether dates and INT64 timestamps, and whether INT96 values, are in the hybrid Julian calendar."""
    if (written := pairs.get(b"org.apache.spark.version")) is not None:
        return (
            written < b"3.0.0" or b"org.apache.spark.legacyDateTime" in pairs,
            written < b"3.1.0" or b"org.apache.spark.legacyINT96" in pairs,
        )
    # Spark has recorded its version since 2.4, so a file of Spark's without one is older.
    return spark_wrote or pairs.get(b"writer.date.proleptic") == b"false", spark_wrote
