"""Reading an ORC file's tail. Arrow shows neither its statistics nor its types' attributes, so pyorc does it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyorc
from pyorc import CompressionKind, TypeKind, WriterVersion
from pyorc.converters import ORCConverter

from icelift.core.columns import MAX_PRECISION, Column, Kind, Stored, walk
from icelift.core.findings import Code
from icelift.core.limits import MAX_FOOTER_BYTES
from icelift.formats.footer import (
    Footer,
    Hazard,
    Layout,
    LeafStatistics,
    Statistics,
    UnusableFileError,
    footer_over_limit,
)
from icelift.formats.names import check_field_names, path_hazards
from icelift.storage import Storage

MAGIC = b"ORC"
_SCALARS = {
    TypeKind.BOOLEAN: Column("", Kind.BOOLEAN),
    **dict.fromkeys((TypeKind.BYTE, TypeKind.SHORT), Column("", Kind.INT, stored=Stored.NARROW)),
    TypeKind.INT: Column("", Kind.INT),
    TypeKind.LONG: Column("", Kind.LONG),
    TypeKind.FLOAT: Column("", Kind.FLOAT),
    TypeKind.DOUBLE: Column("", Kind.DOUBLE),
    **dict.fromkeys((TypeKind.STRING, TypeKind.VARCHAR), Column("", Kind.STRING)),
    TypeKind.CHAR: Column("", Kind.STRING, stored=Stored.ANNOTATED),  # some readers trim its padding
    TypeKind.BINARY: Column("", Kind.BINARY),
    TypeKind.DATE: Column("", Kind.DATE),
    TypeKind.TIMESTAMP: Column("", Kind.TIMESTAMPTZ, stored=Stored.WALL_CLOCK),
    TypeKind.TIMESTAMP_INSTANT: Column("", Kind.TIMESTAMPTZ, stored=Stored.NANOS),
}
_BOUNDED = (Kind.INT, Kind.LONG, Kind.DATE, Kind.STRING)  # writers have got the other types' statistics wrong
_PORTABLE_CODECS = (CompressionKind.NONE, CompressionKind.ZLIB, CompressionKind.SNAPPY, CompressionKind.ZSTD)
_ACID_COLUMNS = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
_UNION = "uniontype"
_SPARK_TYPE = "spark.sql.catalyst.type"
_POSTSCRIPT_BYTES = 256  # at most, with the last byte, which is its length
_OLD_HIVE_SCALE = 18  # Hive 0.11 declared neither precision nor scale


class _Unconverted(ORCConverter):
    """Keeps days as numbers, which Python's dates cannot all hold."""

    @staticmethod
    def from_orc(*parts: Any) -> Any:
        return parts[0]

    @staticmethod
    def to_orc(*parts: Any) -> Any:
        return parts


_CONVERTERS = dict.fromkeys((TypeKind.DATE, TypeKind.TIMESTAMP, TypeKind.TIMESTAMP_INSTANT), _Unconverted)


def read_footer(storage: Storage, path: str, size: int) -> Footer:
    if storage.read(path, 0, len(MAGIC)) != MAGIC:
        raise UnusableFileError(Code.NOT_DATA, "is not an ORC file")
    if size == len(MAGIC):  # what Hive writes for an empty bucket
        return Footer(Layout("orc", ()), 0, LeafStatistics.of(()), ())
    with storage.open(path) as file:
        if size > MAX_FOOTER_BYTES:
            file.seek(size - _POSTSCRIPT_BYTES)
            if size > (length := _footer_length(file.read(_POSTSCRIPT_BYTES))) > MAX_FOOTER_BYTES:
                raise footer_over_limit(length)
        try:
            return _interpret(pyorc.Reader(file, converters=_CONVERTERS), path)  # type: ignore[arg-type]
        except (OSError, UnusableFileError):
            raise
        except Exception as error:  # damaged bytes can fail at any step of decoding, with any type of error
            raise UnusableFileError(Code.DAMAGED_FILE, "has no ORC footer that can be decoded") from error


def _footer_length(tail: bytes) -> int:
    """The postscript starts with it, as a protobuf number. 0 leaves a damaged one to pyorc."""
    if not (found := re.match(rb"\x08([\x80-\xff]{0,9}[\x00-\x7f])", tail[-1 - tail[-1] :] if tail else b"")):
        return 0
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))


def _interpret(reader: pyorc.Reader[Any], path: str) -> Footer:
    root: Any = reader.schema
    rows = len(reader)
    if root.kind != TypeKind.STRUCT or (rows and not root.fields):
        raise UnusableFileError(Code.UNSUPPORTED_TYPE, "has no named columns")
    if list(root.fields) == _ACID_COLUMNS:
        raise UnusableFileError(Code.UNSUPPORTED_TABLE, "holds the row changes of a Hive ACID table")
    columns = _column("", root).children
    statistics = [leaf for pair in zip(columns, _parts(root), strict=True) for leaf in _statistics(reader, *pair, rows)]
    hazards = list(path_hazards(path))
    needs_arrow = bool(hazards) or any(map(_unknown_to_spark, (column for _, column in walk(columns))))
    columns = tuple(map(_as_arrow_reads, columns)) if needs_arrow else columns
    if reader.compression not in _PORTABLE_CODECS:
        hazards.append(Hazard(Code.CODEC, None, reader.compression.name))
    # Spark converts old dates by what each file says of its calendar. Iceberg's readers never do.
    layout = Layout("orc", columns, tuple(hazards), needs_arrow, julian_dates=True)
    return Footer(layout, rows, LeafStatistics.of(statistics), ())


def _unknown_to_spark(column: Column) -> bool:
    """Spark parses a file's whole schema, whichever columns it reads."""
    return column.stored is Stored.NANOS or column.doc == _UNION


def _as_arrow_reads(column: Column) -> Column:
    if column.stored is Stored.WALL_CLOCK:
        return replace(column, kind=Kind.TIMESTAMP, stored=Stored.NANOS)
    return column.with_children(map(_as_arrow_reads, column.children))


def _parts(orc: Any) -> list[Any]:
    if orc.kind == TypeKind.STRUCT:
        return list(orc.fields.values())
    return [orc.type] if orc.kind == TypeKind.LIST else [orc.key, orc.value]


def _column(name: str, orc: Any) -> Column:
    field_id = orc.attributes.get("iceberg.id")
    return replace(_typed(orc), name=name, field_id=int(field_id) if field_id else None)


def _typed(orc: Any) -> Column:
    spark_type = orc.attributes.get(_SPARK_TYPE, "")
    if spark_type == "timestamp_ntz":
        return Column("", Kind.TIMESTAMP, stored=Stored.ANNOTATED)  # a bare number to every reader but Spark
    if spark_type.startswith(("interval", "time(")):
        return Column("", Kind.UNSUPPORTED, doc=spark_type)
    match orc.kind:
        case TypeKind.STRUCT:
            check_field_names(orc.fields)
            return Column("", Kind.STRUCT, tuple(map(_column, orc.fields, _parts(orc))))
        case TypeKind.LIST:
            return Column("", Kind.LIST, (_column("element", orc.type),))
        case TypeKind.MAP:
            return Column("", Kind.MAP, (replace(_column("key", orc.key), required=True), _column("value", orc.value)))
        case TypeKind.DECIMAL if not orc.precision:
            return Column("", Kind.DECIMAL, precision=MAX_PRECISION, scale=_OLD_HIVE_SCALE, stored=Stored.ANNOTATED)
        case TypeKind.DECIMAL:
            return Column("", Kind.DECIMAL, precision=orc.precision, scale=orc.scale)
    return _SCALARS.get(orc.kind, Column("", Kind.UNSUPPORTED, doc=_UNION))


def _statistics(reader: pyorc.Reader[Any], column: Column, orc: Any, slots: int | None) -> Iterator[Statistics]:
    """`slots` is how many values the column has, nulls among them. Inside a list or map that is unknown."""
    if column.children:
        for pair in zip(column.children, _parts(orc), strict=True):
            yield from _statistics(reader, *pair, slots if column.kind is Kind.STRUCT else None)
        return
    try:
        found = reader[orc.column_id].statistics
    except (ValueError, ArithmeticError, LookupError, RuntimeError):
        found = {}
    present = found.get("number_of_values")
    if present is None or slots is None or present > slots:
        yield Statistics(0, slots or present or 0, None if found.get("has_null", True) else 0, None, None, None)
        return
    bounds = [found.get("minimum"), found.get("maximum")]
    # The first writers merged the minimums and maximums of stripes wrongly.
    if column.kind not in _BOUNDED or None in bounds or reader.writer_version == WriterVersion.ORIGINAL:
        bounds = [None, None]
    elif column.kind is Kind.STRING:
        bounds = [str(bound).encode() for bound in bounds]
    yield Statistics(0, slots, slots - present, None, *bounds)
