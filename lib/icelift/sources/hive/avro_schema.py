"""The Avro schema that a table declares in its parameters. Hive prefers it to the catalog's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from icelift.core.columns import Column, Kind
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.hive_types import parse_hive_type
from icelift.core.limits import excess
from icelift.core.locations import canonical
from icelift.core.redaction import redact
from icelift.formats.avro import TABLE_SCHEMA
from icelift.formats.avro_types import SCALARS, AvroDialect, Node, parse_avro_schema
from icelift.formats.json_documents import MALFORMED
from icelift.metastore.spark_table import provider_of
from icelift.metastore.table import HiveTable
from icelift.storage import Stores

_URL = "avro.schema.url"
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
        record = parse_avro_schema(schema, AvroDialect(_scalar, _union, _fields))
    except MALFORMED:
        record = None
    if record is None or record.kind is not Kind.STRUCT:
        message = f"The Avro schema of {source} is not a record in JSON. Mend the table's {TABLE_SCHEMA} or {_URL}."
        raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))
    if complaint := excess(record.children):
        message = f"The Avro schema of {source} {complaint}. Declare a smaller one in the table's {TABLE_SCHEMA}."
        raise RefusedError.because(fault(Code.OVER_LIMIT, message))
    return record.children


def _scalar(node: Node) -> Column:
    match node["type"], node.get("logicalType"):
        case "bytes" | "fixed", "decimal":
            return parse_hive_type("", f"decimal({node['precision']},{node.get('scale', 0)})")
        case "string", ("char" | "varchar") as word if "maxLength" in node or word == "char":
            return parse_hive_type("", f"{word}({node['maxLength']})")
        case _, logical if logical in _LOGICAL:
            return parse_hive_type("", _LOGICAL[logical])
    return Column("", SCALARS[node["type"]])


def _union(branches: Sequence[Column]) -> Column:
    # Nested branches are not spelled out, since named types can make that text of any length.
    names = (branch.kind if branch.nested or branch.doc else branch.type_name for branch in branches)
    return Column("", Kind.UNSUPPORTED, doc=f"uniontype<{', '.join(names)}>")


def _doc(field: Node) -> str | None:
    """Avro's own parser passes over a doc that is not text."""
    return doc if isinstance(doc := field.get("doc"), str) and doc else None


def _fields(columns: Sequence[Column], declared: Sequence[Node]) -> tuple[Column, ...]:
    return tuple(
        column if column.kind is Kind.UNSUPPORTED else replace(column, doc=_doc(field))
        for column, field in zip(columns, declared, strict=True)
    )
