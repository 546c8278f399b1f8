"""A view's column types, as each reader wants them. All allow nulls, since the old table's may."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from pyiceberg.schema import Schema, assign_fresh_schema_ids

from icelift.consumers.consumer_view.definition import Dialect, ViewColumn
from icelift.core.columns import Column, Kind, map_leaves, optional
from icelift.core.iceberg_types import to_schema
from icelift.spark import sql

_TRINO = {
    Kind.INT: "integer",
    Kind.FLOAT: "real",
    Kind.TIME: "time(6)",
    Kind.UUID: "uuid",
    **dict.fromkeys((Kind.STRING, Kind.VOID), "varchar"),
    **dict.fromkeys((Kind.FIXED, Kind.BINARY), "varbinary"),
}
_SPARK_JSON = {"int": "integer", "bigint": "long", "tinyint": "byte", "smallint": "short"}
_NARROW = {8: "tinyint", 16: "smallint"}
_ICEBERG_KINDS = {"spark": {Kind.VOID: Kind.STRING, Kind.TIME: Kind.LONG}, "trino": {Kind.VOID: Kind.STRING}}


def trino_name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def trino_column(item: ViewColumn, in_iceberg_view: bool) -> Column:
    """Where there is no CHAR, the view has a padded string."""
    lacks_char = in_iceberg_view or not item.connector.has_text_widths
    return map_leaves([item.column], lambda leaf: replace(leaf, width=0))[0] if lacks_char else item.column


def trino_type(column: Column) -> str:
    match column.kind:
        case Kind.STRUCT:
            return f"row({', '.join(f'{trino_name(c.name)} {trino_type(c)}' for c in column.children)})"
        case Kind.LIST:
            return f"array({trino_type(column.children[0])})"
        case Kind.MAP:
            return f"map({', '.join(map(trino_type, column.children))})"
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            return f"timestamp({column.precision or 6}){' with time zone' * (column.kind is Kind.TIMESTAMPTZ)}"
    return _sized(column) or _TRINO.get(column.kind) or sql.type_of(column)


def spark_type(column: Column) -> str:
    """For a cast, in which Spark takes a CHAR or a VARCHAR for a string."""
    match column.kind:
        case Kind.STRUCT:
            return f"struct<{', '.join(f'{sql.name(c.name)}: {spark_type(c)}' for c in column.children)}>"
        case Kind.LIST | Kind.MAP:
            return f"{'array' if column.kind is Kind.LIST else 'map'}<{', '.join(map(spark_type, column.children))}>"
    return (column.kind is Kind.INT and _sized(column)) or sql.type_of(column)


def _sized(column: Column) -> str | None:
    """The types that Hive, Spark and Trino spell alike, and that Iceberg lacks."""
    if column.kind is Kind.STRING and (column.width or column.max_length):
        return f"char({column.width})" if column.width else f"varchar({column.max_length})"
    return _NARROW.get(column.narrow_bits) if column.kind is Kind.INT else None


def hive_type(column: Column) -> str:
    """Hive's types cannot quote a field's name, and Spark fails on an entry whose types it cannot parse."""
    match column.kind:
        case Kind.STRUCT:
            names = (re.sub(r"\W|^(?=\d)", "_", child.name, flags=re.ASCII) for child in column.children)
            return f"struct<{','.join(map('{}:{}'.format, names, map(hive_type, column.children)))}>"
        case Kind.LIST:
            return f"array<{hive_type(column.children[0])}>"
        case Kind.MAP:
            return f"map<{','.join(map(hive_type, column.children))}>"
        case Kind.TIMESTAMP:
            return "timestamp"
    return sql.type_of(column)


def spark_schema(columns: Iterable[Column]) -> dict[str, Any]:
    fields = [
        {"name": c.name, "type": _spark_type(c), "nullable": True, "metadata": {"comment": c.doc} if c.doc else {}}
        for c in columns
    ]
    return {"type": "struct", "fields": fields}


def _spark_type(column: Column) -> Any:
    match column.kind:
        case Kind.STRUCT:
            return spark_schema(column.children)
        case Kind.LIST:
            return {"type": "array", "elementType": _spark_type(column.children[0]), "containsNull": True}
        case Kind.MAP:
            key, value = map(_spark_type, column.children)
            return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    name = _sized(column) or sql.type_of(column)
    return _SPARK_JSON.get(name, name)


def iceberg_schema(columns: Iterable[Column], dialect: Dialect) -> Schema:
    ids, kinds = count(1), _ICEBERG_KINDS[dialect]

    def numbered(column: Column) -> Column:
        kind = kinds.get(column.kind, column.kind)
        return replace(column, kind=kind, field_id=next(ids), children=tuple(map(numbered, column.children)))

    return assign_fresh_schema_ids(to_schema(numbered(optional(column)) for column in columns))
