"""Columns to and from PyIceberg's schema and name mapping."""

from __future__ import annotations

from collections.abc import Iterable

from pyiceberg import types
from pyiceberg.schema import Schema
from pyiceberg.table.name_mapping import MappedField, NameMapping

from icelift.core.columns import NOT_IN_FILES, Column, Kind

_PLAIN_TYPES: dict[Kind, types.PrimitiveType] = {
    Kind.BOOLEAN: types.BooleanType(),
    Kind.INT: types.IntegerType(),
    Kind.LONG: types.LongType(),
    Kind.FLOAT: types.FloatType(),
    Kind.DOUBLE: types.DoubleType(),
    Kind.DATE: types.DateType(),
    Kind.TIME: types.TimeType(),
    Kind.TIMESTAMP: types.TimestampType(),
    Kind.TIMESTAMPTZ: types.TimestamptzType(),
    Kind.STRING: types.StringType(),
    Kind.UUID: types.UUIDType(),
    Kind.BINARY: types.BinaryType(),
}
_PLAIN_KINDS: dict[type, Kind] = {type(iceberg): kind for kind, iceberg in _PLAIN_TYPES.items()}


def id_of(column: Column) -> int:
    if column.field_id is None:
        raise ValueError(f"column {column.name!r} has no field id yet")
    return column.field_id


def iceberg_type(column: Column) -> types.IcebergType:
    match column.kind:
        case Kind.DECIMAL:
            return types.DecimalType(column.precision, column.scale)
        case Kind.FIXED:
            return types.FixedType(column.precision)
        case Kind.STRUCT:
            return types.StructType(*map(_field, column.children))
        case Kind.LIST:
            (element,) = column.children
            return types.ListType(id_of(element), iceberg_type(element), element.required)
        case Kind.MAP:
            key, value = column.children
            return types.MapType(id_of(key), iceberg_type(key), id_of(value), iceberg_type(value), value.required)
    return _PLAIN_TYPES[column.kind]


def _field(column: Column) -> types.NestedField:
    return types.NestedField(id_of(column), column.name, iceberg_type(column), column.required, column.doc)


def to_schema(columns: Iterable[Column], schema_id: int = 0, identifier_ids: Iterable[int] = ()) -> Schema:
    return Schema(*map(_field, columns), schema_id=schema_id, identifier_field_ids=list(identifier_ids))


def from_schema(schema: Schema) -> tuple[Column, ...]:
    return tuple(map(_column, schema.fields))


def _column(field: types.NestedField) -> Column:
    iceberg = field.field_type
    named = Column(field.name, Kind.UNSUPPORTED, required=field.required, field_id=field.field_id, doc=field.doc)
    if isinstance(iceberg, types.DecimalType):
        typed = Column("", Kind.DECIMAL, precision=iceberg.precision, scale=iceberg.scale)
    elif isinstance(iceberg, types.FixedType):
        typed = Column("", Kind.FIXED, precision=len(iceberg))
    elif isinstance(iceberg, types.StructType):
        typed = Column("", Kind.STRUCT, tuple(map(_column, iceberg.fields)))
    elif isinstance(iceberg, types.ListType):
        typed = Column("", Kind.LIST, (_column(iceberg.element_field),))
    elif isinstance(iceberg, types.MapType):
        typed = Column("", Kind.MAP, (_column(iceberg.key_field), _column(iceberg.value_field)))
    else:
        typed = Column("", _PLAIN_KINDS.get(type(iceberg), Kind.UNSUPPORTED))
    return named.with_type_of(typed)


def name_mapping(columns: Iterable[Column], earlier: NameMapping | None = None) -> NameMapping:
    """Map every spelling in the files to its field id, keeping whatever an earlier mapping says."""
    return NameMapping(_mapped(columns, earlier.root if earlier else []))


def _mapped(columns: Iterable[Column], earlier: list[MappedField]) -> list[MappedField]:
    by_id = {field.field_id: field for field in earlier}
    owners = {name: field.field_id for field in earlier for name in field.names}
    for column in columns:
        old = by_id.get(column.field_id, MappedField(names=[]))
        stored_name = column.name if column.origin in (None, NOT_IN_FILES) else column.origin
        free = (name for name in (stored_name, *column.spellings) if name and name not in owners)
        names = list(dict.fromkeys((*old.names, *free)))
        fields = _mapped(column.children, old.fields)
        by_id[column.field_id] = MappedField(field_id=column.field_id, names=names, fields=fields)
    return list(by_id.values())
