"""A Parquet file as the table's columns, in Arrow. A source's columns go by name, and a table's own by field id."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
from pyiceberg.table.name_mapping import MappedField

from icelift.core.columns import AS_ICEBERG, NOT_IN_FILES, Column, Kind, by_key, leaves, walk
from icelift.core.findings import Code
from icelift.core.inventory import decode_folder
from icelift.core.values import Value
from icelift.formats.footer import Layout
from icelift.formats.parquet import read_layout
from icelift.planning.partitioning import Bound
from icelift.planning.placement import Partition
from icelift.planning.reader_compatibility import UNMAPPED
from icelift.readers.arrow_reader import WHOLE, Part, read_parquet
from icelift.readers.row_schema import Shape
from icelift.staging.direct_conversion import Convert, DeclinedError, converter, with_all_digits
from icelift.storage.base import Readable

_PROMOTIONS = ((Kind.INT, Kind.LONG), (Kind.FLOAT, Kind.DOUBLE))


class Recipe(NamedTuple):
    """How the files of one layout give the table's columns, by the names of those."""

    layout: Layout
    targets: dict[str, Column]  # keyed as the file's columns are
    stored: dict[str, Column]
    converters: dict[str, Convert]


def recipe_for(columns: Sequence[Column], layout: Layout, source_timezone: str = "UTC") -> Recipe | None:
    if layout.format != "parquet":
        return None
    layout = replace(layout, columns=tuple(map(with_all_digits, layout.columns)))
    recipe, found = Recipe(layout, {column.name: column for column in columns}, {}, {}), by_key(layout.columns)
    for target in columns:
        if column := found.get(target.key):
            is_local = any(leaf.local for leaf in leaves([target]))
            if not (convert := converter(column, target, (layout.int96_zone if is_local else None) or source_timezone)):
                return None
            recipe.stored[target.name], recipe.converters[target.name] = column, convert
    return recipe


@dataclass(frozen=True)
class InputFile:
    """One file, or a share of it."""

    storage: Readable
    path: str
    size: int
    recipe: Recipe
    constants: Mapping[str, Value | None]  # which stand in for whatever the file holds
    part: Part = WHOLE
    is_distrusted: bool = False  # so its statistics are taken from its values

    def stored(self, name: str) -> Column | None:
        return None if name in self.constants else self.recipe.stored.get(name)

    def batches(self, names: Sequence[str], schema: pa.Schema) -> Generator[pa.RecordBatch]:
        """Of the named columns, which are the schema's. No batch spans two row groups."""
        read = {name: column for name in names if (column := self.stored(name))}
        types = dict(zip(names, schema.types, strict=True))
        fixed = {name: pa.scalar(self.constants[name], types[name]) for name in names if name in self.constants}
        layout, converters = self.recipe.layout, self.recipe.converters
        for rows, arrays in read_parquet(self.storage, self.path, self.size, layout, list(read.values()), self.part):
            columns = {name: converters[name](array) for name, array in zip(read, arrays, strict=True)}
            columns |= {name: pa.repeat(value, rows) for name, value in fixed.items()}
            yield pa.RecordBatch.from_arrays(
                [columns[name] if name in columns else pa.nulls(rows, types[name]) for name in names], schema=schema
            )


class Inputs(Protocol):
    """Opens files on an executor."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that `open` takes from a file's row, beside its path and size."""

    def open(self, storage: Readable, file: Mapping[str, Any], partition: Partition) -> InputFile: ...


@dataclass(frozen=True)
class SourceInputs:
    """Files whose footers have been surveyed, with the values of their folders."""

    shape: Shape
    layouts: Sequence[Layout]
    needs = ("layout", "folder", "reason")
    _recipes: dict[int, Recipe | None] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceInputs, (self.shape, self.layouts)  # recipes hold closures

    def recipe(self, layout: int) -> Recipe | None:
        if layout not in self._recipes:
            self._recipes[layout] = recipe_for(self.shape.columns, self.layouts[layout], self.shape.source_timezone)
        return self._recipes[layout]

    def open(self, storage: Readable, file: Mapping[str, Any], partition: Partition) -> InputFile:
        recipe, texts = self.recipe(file["layout"]), decode_folder(file["folder"])
        assert recipe
        constants = {c.name: self.shape.folder_value(texts[c.key], c) for c in self.shape.columns if c.key in texts}
        is_distrusted = file["reason"] == Code.STATISTICS.value
        return InputFile(storage, file["path"], file["size"], recipe, constants, is_distrusted=is_distrusted)


@dataclass(frozen=True)
class TableInputs:
    """A table's own data files, read as Iceberg's reader reads them, or declined."""

    columns: tuple[Column, ...]
    partition: tuple[Bound, ...]
    mapping: Sequence[MappedField]
    needs = ()
    _recipes: dict[Layout, Recipe | None] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableInputs, (self.columns, self.partition, self.mapping)

    @cached_property
    def _identities(self) -> dict[int, str]:
        terms = enumerate(bound.term for bound in self.partition)
        return {index: term.path[0] for index, term in terms if term.transform == "identity" and len(term.path) == 1}

    def open(self, storage: Readable, file: Mapping[str, Any], partition: Partition) -> InputFile:
        layout = read_layout(storage, file["path"], file["size"])
        if layout not in self._recipes:
            self._recipes[layout] = self._recipe(layout)
        if not (recipe := self._recipes[layout]):
            raise DeclinedError("Arrow might read it otherwise than Iceberg does")
        constants = {name: partition[index] for index, name in self._identities.items()}
        # A compaction is the remedy for wrong statistics, whoever wrote them.
        return InputFile(storage, file["path"], file["size"], recipe, constants, is_distrusted=True)

    def _recipe(self, layout: Layout) -> Recipe | None:
        parts = [column for _, column in walk(layout.columns)]
        has_ids = {column.field_id is not None for column in parts}
        is_plain = all(column.stored in AS_ICEBERG and not column.unit for column in parts)
        if not is_plain or len(has_ids) != 1 or not (True in has_ids or self.mapping):
            return None
        columns = _by_field_id(self.columns, layout.columns, self.mapping)
        # Iceberg knows one calendar.
        return recipe_for(columns, replace(layout, julian_dates=False, julian_int96=False))


def _by_field_id(
    columns: Sequence[Column], stored: Sequence[Column], mapped: Sequence[MappedField], *, in_struct: bool = True
) -> tuple[Column, ...]:
    """The table's columns, each with the name under which the file holds it."""
    by_name = {name: entry for entry in mapped for name in entry.names}
    found = {}
    for column in stored:
        entry = by_name.get(column.name, UNMAPPED)
        found[entry.field_id if column.field_id is None else column.field_id] = column, entry.fields

    def keyed(column: Column) -> Column:
        if column.field_id not in found:
            if not in_struct:
                raise DeclinedError("the parts of a list or a map have other field ids than the table's")
            return replace(column, origin=NOT_IN_FILES)
        held, below = found[column.field_id]
        if (held.kind, held.scale) != (column.kind, column.scale) and (held.kind, column.kind) not in _PROMOTIONS:
            raise DeclinedError(f"it holds {column.name!r} as {held.type_name}")
        children = _by_field_id(column.children, held.children, below, in_struct=column.kind is Kind.STRUCT)
        return replace(column, origin=held.name, children=children)

    return tuple(map(keyed, columns))
