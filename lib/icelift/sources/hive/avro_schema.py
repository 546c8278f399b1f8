"""The Avro schema that a table declares in its parameters. Hive prefers it to the catalog's columns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from icelift.core.columns import Column, Kind
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.hive_types import parse_hive_type
from icelift.core.locations import canonical
from icelift.core.redaction import redact
from icelift.formats.avro import TABLE_SCHEMA
from icelift.sources.hive.spark_table import provider_of
from icelift.sources.hive.table import HiveTable
from icelift.storage import Stores

_URL = "avro.schema.url"
_PLAIN = {
    **{name: name for name in ("boolean", "int", "long", "float", "double", "string", "null")},
    "enum": "string",
    "bytes": "binary",
    "fixed": "binary",
}
_LOGICAL = {
    "date": "date",
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), "timestamp"),
    **dict.fromkeys(("local-timestamp-millis", "local-timestamp-micros"), "timestamp_ntz"),
}


def declared_avro_schema(table: HiveTable, stores: Stores, source: str) -> str | None:
    """The schema as JSON, if the table has one."""

    def setting(name: str) -> str | None:
        value = table.parameter(name) or table.descriptor.option(name)
        return None if value == "none" else value  # Hive's way to unset it

    if provider_of(table):
        return table.descriptor.option("avroSchema") or _fetch(table.descriptor.option("avroSchemaUrl"), stores, source)
    return setting(TABLE_SCHEMA) or _fetch(setting(_URL), stores, source)


def _fetch(url: str | None, stores: Stores, source: str) -> str | None:
    if not url:
        return None
    path = canonical(url)
    try:
        return stores.at(path).read(path).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError, UsageError) as error:
        cause = "icelift cannot reach such a location" if isinstance(error, UsageError) else error
        shown = redact(path)
        message = (
            f"Cannot read {shown}, the Avro schema of {source}: {getattr(cause, 'strerror', None) or cause}. "
            f"Restore the file, or put the schema in the table's {TABLE_SCHEMA}."
        )
        raise RefusedError.because(fault(Code.UNREADABLE_FILE, message, file=shown)) from error


def avro_columns(schema: str, source: str) -> tuple[Column, ...]:
    """As in Hive, every column allows nulls."""
    try:
        record = _column("", json.loads(schema), {})
    except (ValueError, KeyError, TypeError, AttributeError):
        record = None
    if record is None or record.kind is not Kind.STRUCT:
        message = f"The Avro schema of {source} is not a record in JSON. Mend the table's {TABLE_SCHEMA} or {_URL}."
        raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))
    return record.children


def _column(name: str, schema: Any, named: dict[str, Column]) -> Column:
    if isinstance(schema, list):
        branches = [_column(name, branch, named) for branch in schema if branch not in ("null", {"type": "null"})]
        if len(branches) > 1:
            return Column(name, Kind.UNSUPPORTED, doc=f"uniontype<{', '.join(b.type_name for b in branches)}>")
        return branches[0] if branches else Column(name, Kind.VOID)
    node = {"type": schema} if isinstance(schema, str) else schema
    if not isinstance(node["type"], str):
        return _column(name, node["type"], named)
    if node["type"] not in ("record", "enum", "fixed"):
        return _unnamed(name, node, named)
    short = node["name"].rpartition(".")[2]
    names = (short, node["name"] if "." in node["name"] else f"{node.get('namespace', '')}.{short}")
    named.update(dict.fromkeys(names, Column(name, Kind.UNSUPPORTED, doc=f"the recursive record {short}")))
    column = _unnamed(name, node, named)
    named.update(dict.fromkeys(names, column))
    return column


def _unnamed(name: str, node: Mapping[str, Any], named: dict[str, Column]) -> Column:
    match node["type"], node.get("logicalType"):
        case "record", _:
            return Column(name, Kind.STRUCT, tuple(_field(field, named) for field in node["fields"]))
        case "array", _:
            return Column(name, Kind.LIST, (_column("element", node["items"], named),))
        case "map", _:
            key = Column("key", Kind.STRING, required=True)
            return Column(name, Kind.MAP, (key, _column("value", node["values"], named)))
        case "bytes" | "fixed", "decimal":
            return parse_hive_type(name, f"decimal({node['precision']},{node.get('scale', 0)})")
        case "string", "char":
            return parse_hive_type(name, f"char({node['maxLength']})")
        case word, logical if word in _PLAIN:
            return parse_hive_type(name, _LOGICAL.get(logical or "", _PLAIN[word]))
    reference = node["type"]
    return replace(named.get(reference) or named[reference.rpartition(".")[2]], name=name)


def _field(field: Mapping[str, Any], named: dict[str, Column]) -> Column:
    column = _column(field["name"], field["type"], named)
    return column if column.kind is Kind.UNSUPPORTED else replace(column, doc=field.get("doc") or None)
