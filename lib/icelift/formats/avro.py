"""Reading an Avro file's header, and counting its rows from the heads of its blocks. Nothing is decompressed.

The header's schema becomes columns. Readers agree on its structure and names, and differ on scalars and unions.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from icelift.core.columns import Column, Kind, Stored, leaves, union_of
from icelift.core.findings import Code
from icelift.core.hive_types import WIDENING_UNIONS, interval_of
from icelift.core.inventory import Reading
from icelift.core.limits import excess
from icelift.formats.footer import (
    Footer,
    Hazard,
    Layout,
    LeafStatistics,
    Statistics,
    UnusableFileError,
    check_field_names,
)
from icelift.formats.json_documents import MALFORMED, parse_document, text_of
from icelift.storage import Storage

MAGIC = b"Obj\x01"
TABLE_SCHEMA = "avro.schema.literal"
_BUFFER_BYTES = 4 * 1024 * 1024
_CALENDAR_MARKS = {b"writer.proleptic", b"org.apache.spark.version"}
_SYNC_BYTES = 16
_MAX_NUMBER_BITS = 70
_MAX_ROWS = 2**63 - 1
_LOGICAL = {
    ("int", "date"): Column("", Kind.DATE),
    **{("long", f"timestamp-{unit}"): Column("", Kind.TIMESTAMPTZ) for unit in ("millis", "micros")},
    **{("long", f"local-timestamp-{unit}"): Column("", Kind.TIMESTAMP) for unit in ("millis", "micros")},
    ("long", "timestamp-nanos"): Column("", Kind.TIMESTAMPTZ, stored=Stored.NANOS),
    ("long", "local-timestamp-nanos"): Column("", Kind.TIMESTAMP, stored=Stored.NANOS),
}
_TIMES = {
    ("int", "time-millis"): Column("", Kind.TIME, stored=Stored.MILLIS),
    ("long", "time-micros"): Column("", Kind.TIME),
}

Node = Mapping[str, Any]
SCALARS = {
    "null": Kind.VOID,
    "boolean": Kind.BOOLEAN,
    "int": Kind.INT,
    "long": Kind.LONG,
    "float": Kind.FLOAT,
    "double": Kind.DOUBLE,
    "bytes": Kind.BINARY,
    "fixed": Kind.BINARY,
    "string": Kind.STRING,
    "enum": Kind.STRING,
}
_RECORDS = ("record", "error")


class _Stream:
    def __init__(self, file: pa.NativeFile, size: int) -> None:
        self._file = pa.BufferedInputStream(file, _BUFFER_BYTES)
        self.left = size

    def take(self, length: int) -> bytes:
        if not 0 <= length <= self.left or len(content := self._file.read(length)) < length:
            raise UnusableFileError(Code.DAMAGED_FILE, "is cut off, or still being written")
        self.left -= length
        return bytes(content)

    def number(self) -> int:
        value = 0
        for shift in range(0, _MAX_NUMBER_BITS, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (value >> 1) ^ -(value & 1)
        raise UnusableFileError(Code.DAMAGED_FILE, "has a block whose length cannot be decoded")

    def sized(self) -> bytes:
        return self.take(self.number())


def read_footer(storage: Storage, path: str, size: int, reading: Reading) -> Footer:
    with storage.open(path) as file:
        stream = _Stream(file, size)
        if size < len(MAGIC) or stream.take(len(MAGIC)) != MAGIC:
            raise UnusableFileError(Code.NOT_DATA, "is not an Avro file")
        header, sync, rows = _header(stream), stream.take(_SYNC_BYTES), 0
        while stream.left:
            if not 0 <= (count := stream.number()) <= _MAX_ROWS - rows:
                raise UnusableFileError(Code.DAMAGED_FILE, f"has a block that claims {count:,} rows")
            rows += count
            stream.sized()
            if stream.take(_SYNC_BYTES) != sync:
                raise UnusableFileError(Code.DAMAGED_FILE, "has a block that does not end where it says")
    # A table's own Avro schema decides what is read: it holds the defaults and the old names of columns.
    table_schema = dict(reading.settings).get(TABLE_SCHEMA)
    julian = header.get(b"writer.proleptic") != b"true"  # as Hive assumes. Spark marks its own files, and goes by that.
    is_unmarked = not (reading.columns or header.keys() & _CALENDAR_MARKS)
    layout = _layout(
        table_schema or header.get(b"avro.schema", b""),
        Reading(settings=reading.settings) if table_schema else None,
        reading.calendar if is_unmarked else "julian" if julian else "gregorian",
        has_times=not reading.columns,  # Hive has no such type, and reads the number
    )
    unknown = LeafStatistics.of(Statistics(0, rows, None, None, None, None) for _ in leaves(layout.columns))
    return Footer(layout, rows, unknown, ())


def _header(stream: _Stream) -> dict[bytes, bytes]:
    header = {}
    while count := stream.number():
        if count < 0:
            stream.number()  # the size of these entries in bytes
        for _ in range(abs(count)):
            key = stream.sized()
            header[key] = stream.sized()
    return header


@lru_cache(maxsize=256)
def _layout(schema: str | bytes, reading: Reading | None, calendar: str | None, *, has_times: bool) -> Layout:
    try:
        root = parse_avro_schema(schema, AvroDialect(_time_or_scalar if has_times else _scalar, _fields))
    except MALFORMED as error:
        raise UnusableFileError(Code.DAMAGED_FILE, "has an Avro schema that cannot be decoded") from error
    if root.kind is not Kind.STRUCT:
        raise UnusableFileError(Code.UNSUPPORTED_TYPE, "holds Avro values that are not records")
    if complaint := excess(root.children):
        raise UnusableFileError(Code.OVER_LIMIT, complaint)
    hazards = (Hazard(Code.FILE_FORMAT, None, "Avro"),)
    julian, doubts = calendar != "gregorian", () if calendar else (Kind.DATE, Kind.TIMESTAMPTZ)
    return Layout("avro", root.children, hazards, julian_dates=julian, reading=reading, calendar_doubts=doubts)


def _time_or_scalar(node: Node) -> Column:
    return _TIMES.get((node["type"], node.get("logicalType", ""))) or _scalar(node)


def _scalar(node: Node) -> Column:
    word, logical = node["type"], node.get("logicalType", "")
    if logical == "decimal" and word in ("bytes", "fixed"):
        return Column("", Kind.DECIMAL, precision=int(node["precision"]), scale=int(node.get("scale", 0)))
    if word in ("int", "long") and (interval := interval_of(str(node.get("spark.sql.catalyst.type", "")))):
        return interval
    return _LOGICAL.get((word, logical)) or Column("", SCALARS[word])


def _fields(columns: Sequence[Column], _: Sequence[Node]) -> tuple[Column, ...]:
    check_field_names(column.name for column in columns)
    return tuple(columns)


class AvroDialect(NamedTuple):
    """Where one reader of Avro schemas departs from the others."""

    scalar: Callable[[Node], Column]
    fields: Callable[[Sequence[Column], Sequence[Node]], tuple[Column, ...]]  # a record's, with their declarations


def parse_avro_schema(text: str | bytes, dialect: AvroDialect) -> Column:
    """Raises one of MALFORMED if the text is no schema.

    A named type is shared by its uses, so a short schema can stand for a vast tree. Ask `excess` before walking it.
    """
    return _Walk(dialect).column("", parse_document(text), "")


@dataclass
class _Walk:
    dialect: AvroDialect
    by_full_name: dict[str, Column] = field(default_factory=dict)
    by_short_name: dict[str, Column] = field(default_factory=dict)

    def column(self, name: str, schema: Any, namespace: str) -> Column:
        return replace(self._type(schema, namespace), name=name)

    def _type(self, schema: Any, namespace: str) -> Column:
        if isinstance(schema, list):
            branches = [one for branch in schema if (one := self._type(branch, namespace)).kind is not Kind.VOID]
            if widest := WIDENING_UNIONS.get(frozenset(branch.kind for branch in branches)):
                return Column("", widest)
            return union_of("", branches) if len(branches) > 1 else next(iter(branches), Column("", Kind.VOID))
        node = {"type": schema} if isinstance(schema, str) else schema
        match node["type"]:
            case "record" | "error" | "enum" | "fixed":
                return self._define(node, namespace)
            case "array":
                return Column("", Kind.LIST, (self.column("element", node["items"], namespace),))
            case "map":
                key = Column("key", Kind.STRING, required=True)
                return Column("", Kind.MAP, (key, self.column("value", node["values"], namespace)))
            case str(word):
                return self.dialect.scalar(node) if word in SCALARS else self._look_up(word, namespace)
        return self._type(node["type"], namespace)

    def _define(self, node: Node, enclosing: str) -> Column:
        full = _full_name(node["name"], node.get("namespace", enclosing) or "")
        namespace, _, short = full.rpartition(".")
        if node["type"] in _RECORDS:
            unfinished = Column("", Kind.UNSUPPORTED, doc=f"the recursive record {short}")
            self.by_full_name[full] = self.by_short_name[short] = unfinished
            children = [self.column(text_of(one["name"]), one["type"], namespace) for one in node["fields"]]
            column = Column("", Kind.STRUCT, self.dialect.fields(children, node["fields"]))
        else:
            column = self.dialect.scalar(node)
        self.by_full_name[full] = self.by_short_name[short] = column
        return column

    def _look_up(self, name: str, namespace: str) -> Column:
        exact = self.by_full_name.get(_full_name(name, namespace)) or self.by_full_name.get(name)
        return exact or self.by_short_name[name.rpartition(".")[2]]


def _full_name(name: str, namespace: str) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name.removeprefix(".")
