"""What carries over from an Iceberg table: its columns, its layout and its properties."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import NullOrder, SortDirection

from icelift.core.clauses import SortTerm, Term
from icelift.core.columns import Column, Kind, walk
from icelift.core.findings import Code, Finding, note
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Declaration
from icelift.formats.row_deletes import field_origin
from icelift.sources.table_properties import holds_secret, key_pattern, steers_iceberg

_TUNING = key_pattern("write.* read.* commit.* history.*")
_OF_THE_OLD_PLACE = key_pattern("write.*.path write.location-provider.* write.summary.*")
_OURS_TO_SET = key_pattern("icelift.* icelift-* schema.name-mapping.* gc.enabled")


def keyed_by_id(columns: Iterable[Column], *, are_fields: bool = True) -> tuple[Column, ...]:
    """So that a renamed column is the same one, and one that was dropped and added again is not."""
    return tuple(
        replace(
            column,
            origin=field_origin(column.field_id) if are_fields else None,
            children=keyed_by_id(column.children, are_fields=column.kind is Kind.STRUCT),
        )
        for column in columns
    )


def _as_declared(columns: Iterable[Column]) -> tuple[Column, ...]:
    """Every row of a copy stores its value, so none needs an initial default."""
    return tuple(replace(c, field_id=None, initial_default=None, children=_as_declared(c.children)) for c in columns)


def declare(metadata: TableMetadata, schema: Schema) -> tuple[Declaration, list[Finding]]:
    columns = keyed_by_id(from_schema(schema))
    paths = {column.field_id: path for path, column in walk(columns)}
    spec = [field for field in metadata.spec().fields if str(field.transform) != "void"]
    partition_by = [Term.stored(paths.get(field.source_id), field.transform) for field in spec]
    order = [
        SortTerm(term, field.direction is SortDirection.DESC, field.null_order is NullOrder.NULLS_FIRST)
        if (term := Term.stored(paths.get(field.source_id), field.transform))
        else None
        for field in metadata.sort_order().fields
    ]
    kept, withheld = _sorted_out(metadata.properties)
    declared = Declaration(
        _as_declared(columns),
        tuple(sorted(kept.items())),
        tuple(filter(None, order)),
        partition_by=tuple(filter(None, partition_by)),
        identifiers=tuple(paths[one] for one in schema.identifier_field_ids),
        format_version=metadata.format_version,
    )
    lost = _left_behind(metadata, withheld, is_whole_layout=all((*partition_by, *order)))
    return declared, [note(Code.NOT_CARRIED_OVER, message) for message in lost]


def _sorted_out(properties: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    def carries_over(key: str, value: str) -> bool:
        is_tuning = _TUNING.fullmatch(key) and not _OF_THE_OLD_PLACE.fullmatch(key)
        return bool(is_tuning or not steers_iceberg(key)) and not holds_secret(key, value)

    kept = {key: value for key, value in properties.items() if carries_over(key, value)}
    return kept, sorted(key for key in properties.keys() - kept.keys() if not _OURS_TO_SET.fullmatch(key))


def _left_behind(metadata: TableMetadata, withheld: list[str], *, is_whole_layout: bool) -> Iterator[str]:
    ids = ", and its rows get new row ids" if metadata.format_version >= 3 else ""
    yield f"Snapshots, branches and tags do not carry over: the table gets the rows of one snapshot{ids}."
    if withheld:
        yield f"Table properties that look like secrets, or belong to the old place, stay out: {', '.join(withheld)}."
    if not is_whole_layout:
        yield "A field of the partitioning or the sort order stays out, as its transform is not known."
