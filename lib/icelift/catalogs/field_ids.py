"""Keeping our field ids in a catalog that renumbers the schema of a table that it creates.

The table is created with a stand-in schema that renumbering leaves as it is, and then evolves to the real one.
Its partition spec is the real one from the start, because our manifests name that spec by its id.
"""

from __future__ import annotations

from collections.abc import Iterable

from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import SortOrder
from pyiceberg.types import IntegerType, NestedField, PrimitiveType

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault

_MAX_COLUMNS = 10_000


def survives_renumbering(schema: Schema) -> bool:
    return assign_fresh_schema_ids(schema).fields == schema.fields


def stand_in_for(schema: Schema, spec: PartitionSpec) -> Schema:
    """Flat columns with the ids 1 to n, among them the source of every partition field."""
    last = max((field.source_id for field in spec.fields), default=1)
    if last > _MAX_COLUMNS:
        message = f"A partition column has the field id {last:,}, which this catalog cannot keep. Use ctas."
        raise RefusedError.because(fault(Code.TARGET_UNSUPPORTED, message))

    def column(field_id: int) -> NestedField:
        name = schema.find_column_name(field_id)
        if name and isinstance(kind := schema.find_type(field_id), PrimitiveType):
            return NestedField(field_id, name, kind)
        return NestedField(field_id, f"_unused_{field_id}", IntegerType())

    return Schema(*map(column, range(1, last + 1)))


def after_stand_in(stand_in: Schema, updates: Iterable[update.TableUpdate]) -> tuple[update.TableUpdate, ...]:
    """A creating commit that gives the same ids whether the server builds on the staged table or on nothing."""
    result: list[update.TableUpdate] = []
    schemas = 0
    for change in updates:
        if isinstance(change, update.AddSchemaUpdate):
            result += [] if schemas else [update.AddSchemaUpdate(schema_=stand_in)]
            schemas += 1
            result.append(adding(change.schema_, schemas))
        elif isinstance(change, update.AddSnapshotUpdate):
            result.append(update.AddSnapshotUpdate(snapshot=change.snapshot.model_copy(update={"schema_id": schemas})))
        else:
            result.append(change)
    return tuple(result)


def adding(schema: Schema, schema_id: int) -> update.AddSchemaUpdate:
    renamed = Schema(*schema.fields, schema_id=schema_id, identifier_field_ids=schema.identifier_field_ids)
    return update.AddSchemaUpdate(schema_=renamed)


def has_shape(table: TableMetadata, schema: Schema, spec: PartitionSpec, order: SortOrder) -> bool:
    """Whether files and manifests that were written for this schema and spec are right in the table."""
    return (
        table.schema().fields == schema.fields
        and (table.default_spec_id, table.spec().fields) == (spec.spec_id, spec.fields)
        and list(table.sort_order().fields) == list(order.fields)
    )
