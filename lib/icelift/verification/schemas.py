"""The source's columns against the table's: names, types and nullability."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from icelift.core.columns import Column, Path, dotted, fold
from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.results.verification import SchemaDifference


def compare_schemas(source: Sequence[Column], table: Sequence[Column], parent: Path = ()) -> Iterator[SchemaDifference]:
    theirs = {fold(column.name): column for column in source}
    for column in table:
        name, twin = dotted((*parent, column.name)), theirs.pop(fold(column.name), None)
        if twin is None:
            yield SchemaDifference(name, "name", None, column.name)
            continue
        if twin.name != column.name:
            yield SchemaDifference(name, "name", twin.name, column.name)
        if twin.required != column.required:
            yield SchemaDifference(name, "nullability", _nullability(twin), _nullability(column))
        if not twin.same_type(column):
            yield SchemaDifference(name, "type", twin.type_name, column.type_name)
        else:
            yield from compare_schemas(twin.children, column.children, (*parent, column.name))
    for twin in theirs.values():
        yield SchemaDifference(dotted((*parent, twin.name)), "name", twin.name, None)


def describe(difference: SchemaDifference, *, strict: bool) -> Finding:
    name, source, table = difference.column, difference.source, difference.table
    if source is None or table is None:
        message = f"Column {name!r} is only in the {'source' if source else 'table'}."
    elif difference.aspect == "name":
        message = f"Column {name!r} is spelled {source!r} in the source."
    else:
        message = f"Column {name!r} is {source} in the source and {table} in the table."
    return (fault if strict else warning)(Code.SCHEMA_DIFFERS, message, column=name)


def _nullability(column: Column) -> str:
    return "required" if column.required else "optional"
