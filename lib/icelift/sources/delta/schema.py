"""A Delta schema as columns, with the metadata of each field."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from icelift.core.columns import Column, Kind, Path, dotted, fold
from icelift.core.errors import RefusedError
from icelift.core.spark_types import column_of
from icelift.formats.json_documents import MALFORMED, parse_document, text_of
from icelift.sources.delta.actions import damaged, whole_number
from icelift.sources.delta.snapshot import Snapshot, unsupported

_PHYSICAL_NAME = "delta.columnMapping.physicalName"
_FIELD_ID = "delta.columnMapping.id"
_BINARY_COLLATION = "UTF8_BINARY"
_PARTS = ("element", "key", "value")


@dataclass(frozen=True)
class DeltaSchema:
    """A Delta table's columns, with the metadata of each field."""

    columns: tuple[Column, ...]  # all of them, with no field ids
    partition_columns: tuple[Column, ...]
    data_columns: tuple[Column, ...]  # with field ids where files are read by them
    metadata: Mapping[Path, Mapping[str, Any]]
    collations: tuple[tuple[Path, str], ...]  # other than by bytes

    def marked(self, prefix: str) -> list[str]:
        """The fields whose metadata has a key that starts so."""
        return [dotted(path) for path, keys in self.metadata.items() if any(key.startswith(prefix) for key in keys)]


def schema_of(snapshot: Snapshot) -> DeltaSchema:
    mode = snapshot.column_mapping
    if mode not in ("none", "name", "id"):
        complaint = f"has the column mapping mode {mode!r}, and icelift reads none, name and id"
        way_on = "Copy its rows to a table with one of those, and migrate the copy."
        raise RefusedError.because(unsupported(snapshot.root, complaint, way_on))
    try:
        struct = parse_document(snapshot.schema_json)
        columns = _columns(struct, physical_names=mode != "none", field_ids=False)
        in_files = _columns(struct, physical_names=True, field_ids=True) if mode == "id" else columns
        metadata = dict(_field_metadata(struct, ()))
        collated = tuple(_collated(metadata))
    except MALFORMED as error:
        raise damaged(snapshot.metadata_file, "is damaged: the table's schema in it is not valid") from error

    by_name = {fold(column.name): column for column in columns}
    for name in snapshot.partition_columns:
        if fold(name) not in by_name:
            raise damaged(snapshot.metadata_file, f"partitions the table by {name!r}, which its schema lacks")
    partition_columns = tuple(replace(by_name[fold(name)], cast=True) for name in snapshot.partition_columns)
    partition_keys = {column.key for column in partition_columns}
    data_columns = tuple(column for column in in_files if column.key not in partition_keys)
    return DeltaSchema(columns, partition_columns, data_columns, metadata, collated)


def _columns(struct: Any, *, physical_names: bool, field_ids: bool) -> tuple[Column, ...]:
    def annotate(column: Column, metadata: Mapping[str, Any]) -> Column:
        origin = text_of(metadata[_PHYSICAL_NAME]) if physical_names else None
        column = replace(column, origin=origin, doc=None if column.doc is None else str(column.doc))
        if not text_of(column.name):
            raise ValueError("a field has no name")
        return replace(column, field_id=whole_number(metadata[_FIELD_ID])) if field_ids else column

    table = column_of("", struct, annotate)
    if table.kind is not Kind.STRUCT:
        raise ValueError("the schema is not a struct")
    return table.children


def _field_metadata(spark_type: Any, prefix: Path) -> Iterator[tuple[Path, Mapping[str, Any]]]:
    if isinstance(spark_type, str):
        return
    for field in spark_type.get("fields", ()):
        path = (*prefix, field["name"])
        yield path, field.get("metadata") or {}
        yield from _field_metadata(field["type"], path)
    for part in _PARTS:
        if f"{part}Type" in spark_type:
            yield from _field_metadata(spark_type[f"{part}Type"], (*prefix, part))


def _collated(metadata: Mapping[Path, Mapping[str, Any]]) -> Iterator[tuple[Path, str]]:
    """A field also has those of the parts of its lists and maps, as `tags.element`."""
    for path, keys in metadata.items():
        for key, name in (keys.get("__COLLATIONS") or {}).items():
            if _BINARY_COLLATION not in name.upper().split("."):
                parts = takewhile(_PARTS.__contains__, reversed(key.removeprefix(path[-1]).split(".")[1:]))
                yield (*path, *reversed(list(parts))), name
