"""The changes that the user asked for: partition types, casts, drops, renames and computed columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from icelift.core.columns import NOT_IN_FILES, Column, Kind, Path, Unit, by_key, dotted, fold, walk
from icelift.core.errors import UsageError
from icelift.core.options import Options
from icelift.core.syntax import words_in_sql
from icelift.core.values import parses
from icelift.planning.names import edit_column, find_column
from icelift.readers.row_schema import Computed

TypeOfExpression = Callable[[Sequence[Column], str, str], Column]


class Reshaped(NamedTuple):
    """The columns after the user's changes, with what the computed ones need."""

    columns: tuple[Column, ...]
    computed: tuple[Computed, ...]
    inputs: tuple[Column, ...]


def with_partition_columns(
    stored: Sequence[Column], keys: Sequence[Column], texts: Callable[[str], Collection[str]]
) -> tuple[Column, ...]:
    """Add the folders' keys. Where files hold a key too, their type wins if it holds every folder's value."""
    columns = by_key(stored)
    for key in keys:
        twin = columns.get(key.key)
        if twin is None:
            columns[key.key] = key
        elif all(parses(text, twin) for text in texts(key.key)):
            columns[key.key] = replace(twin, cast=True)
        else:
            columns[key.key] = twin.with_type_of(key)
    return tuple(columns.values())


def reshape(columns: Sequence[Column], keys: Sequence[Column], options: Options, type_of: TypeOfExpression) -> Reshaped:
    """Every option names columns as the source does, so the order of the options does not matter."""
    for typed, _ in options.partition_types:
        if not keys:
            raise UsageError("--partition-types: the source has no partition folders. Use --cast for other columns.")
        find_column(keys, typed, "--partition-types")
    for typed, new_type in (*options.partition_types, *options.casts):
        path, _ = find_column(columns, typed, "--cast", in_collections=True)
        columns = edit_column(columns, path, partial(_cast, new_type))

    drops = [find_column(columns, typed, "--drop", in_collections=True)[0] for typed in options.drops]
    renames = {find_column(columns, typed, "--rename", in_collections=True)[0]: new for typed, new in options.renames}
    for path in (*drops, *renames):
        if len(path) > 1 and dict(walk(columns))[path[:-1]].kind is not Kind.STRUCT:
            raise UsageError(f"{dotted(path)!r} is a part of a list or map, so it cannot be dropped or renamed.")
    inputs = _inputs(columns, renames, options)
    for path in drops:
        columns = edit_column(columns, path, lambda _: None)
    columns = _renamed(columns, renames, ())

    computed = tuple(Computed(sql, type_of(inputs, name, sql)) for name, sql in options.computed)
    for item in computed:
        result = replace(item.result, origin=NOT_IN_FILES)
        replaced = [result if fold(c.name) == fold(result.name) else c for c in columns]
        columns = replaced if result in replaced else [*columns, result]
    _check_names(columns)
    return Reshaped(tuple(columns), computed, inputs)


def _cast(new_type: Column, column: Column) -> Column:
    old = by_key(column.children)
    children = (_cast(child, old.get(child.key, child)) for child in new_type.children)
    unit = Unit.MONTHS if column.unit is Unit.MONTHS else Unit.MICROS  # should the files hold intervals or durations
    return replace(column.with_type_of(new_type), cast=True, doc=None, children=tuple(children), unit=unit)


def _renamed(columns: Sequence[Column], renames: dict[Path, str], parent: Path) -> tuple[Column, ...]:
    result = []
    for column in columns:
        path = (*parent, column.name)
        named = replace(column, name=renames[path], origin=column.origin or column.name) if path in renames else column
        result.append(named.with_children(_renamed(column.children, renames, path)))
    return tuple(result)


def _inputs(columns: Sequence[Column], renames: dict[Path, str], options: Options) -> tuple[Column, ...]:
    """The columns that expressions mention: by the source's name, or by a new name that the source does not use."""
    words = {word for _, sql in options.computed for word in words_in_sql(sql)}
    top_level: dict[Path, str] = {path: new for path, new in renames.items() if len(path) == 1}
    named = {fold(column.name): column for column in (*_renamed(columns, top_level, ()), *columns)}
    return tuple(column for name, column in named.items() if name in words and column.kind is not Kind.UNSUPPORTED)


def _check_names(columns: Sequence[Column]) -> None:
    structs = [(dotted(path), c.children) for path, c in walk(columns) if c.kind is Kind.STRUCT]
    for owner, children in (("the table", columns), *structs):
        names = [fold(child.name) for child in children]
        if not names:
            raise UsageError(f"--drop leaves {owner} with no columns. Keep at least one.")
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise UsageError(f"--rename gives {owner} two columns called {repeated!r}. Choose another name.")
