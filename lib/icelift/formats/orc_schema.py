"""An ORC footer's flat list of types, as a tree of columns."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from icelift.core.columns import MAX_PRECISION, Column, Kind, Stored
from icelift.core.findings import Code
from icelift.core.hive_types import interval_of
from icelift.core.limits import MAX_COLUMNS, MAX_DEPTH, TOO_DEEP, TOO_WIDE
from icelift.formats.footer import UnusableFileError, check_field_names
from icelift.formats.orc_tail import Attribute, Type

UNION = "uniontype"
_LIST, _MAP, _STRUCT, _UNION, _DECIMAL = 10, 11, 12, 13, 14
_SCALARS = {
    0: Column("", Kind.BOOLEAN),
    1: Column("", Kind.INT, stored=Stored.NARROW),
    2: Column("", Kind.INT, stored=Stored.NARROW),
    3: Column("", Kind.INT),
    4: Column("", Kind.LONG),
    5: Column("", Kind.FLOAT),
    6: Column("", Kind.DOUBLE),
    7: Column("", Kind.STRING),
    8: Column("", Kind.BINARY),
    9: Column("", Kind.TIMESTAMPTZ, stored=Stored.WALL_CLOCK),
    15: Column("", Kind.DATE),
    16: Column("", Kind.STRING),  # VARCHAR
    17: Column("", Kind.STRING, stored=Stored.ANNOTATED),  # CHAR: some readers trim its padding
    18: Column("", Kind.TIMESTAMPTZ, stored=Stored.NANOS),  # an instant
}
_SPARK_TYPE = b"spark.sql.catalyst.type"
_OLD_HIVE_SCALE = 18  # Hive 0.11 declared neither precision nor scale


class Node(NamedTuple):
    """A column, with the number under which the footer keeps its statistics."""

    column: Column
    number: int  # its place among the footer's types and statistics
    children: tuple[Node, ...]


@lru_cache(maxsize=32)
def tree_of(types: tuple[bytes, ...]) -> Node:
    """The root. Raises ValueError or LookupError unless the types form a tree."""
    return _Walk(types).node("", 0, 0)


class _Walk:
    def __init__(self, types: tuple[bytes, ...]) -> None:
        self._types = types
        self._visited = 0
        self._leaves = 0

    def node(self, name: str, number: int, depth: int) -> Node:
        if number != self._visited:  # which also rules out cycles and shared subtrees
            raise ValueError("the types are not in the order of a walk")
        orc = Type.FromString(self._types[number])
        self._visited += 1
        self._leaves += not orc.subtypes
        if depth > MAX_DEPTH or max(self._leaves, len(orc.subtypes)) > MAX_COLUMNS:
            raise UnusableFileError(Code.OVER_LIMIT, TOO_DEEP if depth > MAX_DEPTH else TOO_WIDE)
        parts = zip(_part_names(orc), orc.subtypes, strict=True)
        children = tuple(self.node(part, subtype, depth + 1) for part, subtype in parts)
        attributes = {pair.key: pair.value for pair in map(Attribute.FromString, orc.attributes)}
        column = _typed(orc, attributes.get(_SPARK_TYPE, b"").decode(), tuple(child.column for child in children))
        field_id = attributes.get(b"iceberg.id")
        column = replace(column, name=name, field_id=int(field_id) if field_id else None)
        return Node(column, number, children if column.children else ())


def _part_names(orc: Any) -> list[str]:
    if orc.kind == _STRUCT:
        return [name.decode() for name in orc.field_names]
    return {_LIST: ["element"], _MAP: ["key", "value"], _UNION: [""] * len(orc.subtypes)}.get(orc.kind, [])


def _typed(orc: Any, spark_type: str, children: tuple[Column, ...]) -> Column:
    if spark_type == "timestamp_ntz":
        return Column("", Kind.TIMESTAMP, stored=Stored.ANNOTATED)  # a bare number to every reader but Spark
    if interval := interval_of(spark_type):
        return interval
    if spark_type.startswith(("interval", "time(")):
        return Column("", Kind.UNSUPPORTED, doc=spark_type)
    if orc.kind == _STRUCT:
        check_field_names(child.name for child in children)
        return Column("", Kind.STRUCT, children)
    if orc.kind == _LIST:
        return Column("", Kind.LIST, children)
    if orc.kind == _MAP:
        return Column("", Kind.MAP, (replace(children[0], required=True), children[1]))
    if orc.kind == _UNION:
        return Column("", Kind.UNSUPPORTED, doc=UNION)
    if orc.kind == _DECIMAL:
        return _decimal(orc.precision, orc.scale)
    if orc.kind not in _SCALARS:  # neither Spark nor Arrow opens the file, whichever columns are asked for
        raise UnusableFileError(Code.UNREADABLE_FILE, f"has a column of ORC type {orc.kind}, which is not known")
    return _SCALARS[orc.kind]


def _decimal(precision: int, scale: int) -> Column:
    if not precision:
        return Column("", Kind.DECIMAL, precision=MAX_PRECISION, scale=_OLD_HIVE_SCALE, stored=Stored.ANNOTATED)
    if not scale <= precision <= MAX_PRECISION:
        raise ValueError("ORC has no such decimal")
    return Column("", Kind.DECIMAL, precision=precision, scale=scale)
