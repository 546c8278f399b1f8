"""A table's columns after the wanted changes. One that has been made already is passed over, so a rerun is safe."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField, NameMapping

from icelift.core.columns import Column, Kind, Path, dotted, fold, optional, walk
from icelift.core.errors import UsageError
from icelift.core.evolution_options import Move, Wanted
from icelift.core.iceberg_types import from_schema, name_mapping
from icelift.core.results.maintenance import Difference
from icelift.planning.field_ids import assign_ids
from icelift.planning.names import edit_column, find_column
from icelift.planning.schema_alignment import promotion

Columns = tuple[Column, ...]


def evolved_columns(metadata: TableMetadata, wanted: Wanted) -> Columns:
    editor = _ColumnEditor(metadata)
    for typed, wider in wanted.widenings:
        editor.widen(typed, wider)
    for typed, name in wanted.renames:
        editor.rename(typed, name)
    editor.drop(wanted.drops)
    for typed, column in wanted.adds:
        if fold(dotted(typed)) in (fold(dotted(path)) for path in wanted.drops):
            raise UsageError(f"--drop and --add both name {dotted(typed)!r}. Run them as two commands.")
        editor.add(typed, column)
    editor.columns = assign_ids(editor.columns, {}, metadata.last_column_id)
    for move in wanted.moves:
        editor.move(move)
    return editor.columns


class _ColumnEditor:
    """Makes one change after another. A column goes by any name that it has had."""

    def __init__(self, metadata: TableMetadata) -> None:
        self._start = self.columns = from_schema(metadata.schema())
        self._earlier = [from_schema(schema) for schema in reversed(metadata.schemas)]

    def widen(self, typed: Path, wider: Column) -> None:
        path, _ = self._require(typed, "--widen")
        self.columns = edit_column(self.columns, path, partial(_widened, wider, path, _in_key(self.columns, path)))

    def rename(self, typed: Path, name: str) -> None:
        path, column = self._require(typed, "--rename")
        if column.name != name:
            _check_field(self.columns, path, "--rename")
            others = [other for other in _siblings(self.columns, path) if other is not column]
            _check_free(name, others, self._start, column.field_id, path)
            self.columns = edit_column(self.columns, path, partial(_renamed, name))

    def drop(self, names: Sequence[Path]) -> None:
        paths = {found[0] for typed in names if (found := self._locate(typed, "--drop"))}
        for path in sorted(paths, key=len, reverse=True):
            _check_field(self.columns, path, "--drop")
            if len(_siblings(self.columns, path)) == 1:
                raise UsageError(
                    f"--drop leaves {dotted(path[:-1]) or 'the table'} with no columns. Keep at least one."
                )
            self.columns = edit_column(self.columns, path, lambda _: None)

    def add(self, typed: Path, column: Column) -> None:
        owner = _struct_of(*self._require(typed[:-1], "--add")) if len(typed) > 1 else ()
        adding = partial(_added, optional(column), self._start, (*owner, column.name))
        self.columns = _with_siblings(self.columns, owner, adding)

    def move(self, move: Move) -> None:
        path, _ = self._require(move.path, "--move")
        _check_field(self.columns, path, "--move")
        other = self._require(move.other, "--move")[0] if move.other else None
        if other and (other[:-1] != path[:-1] or other == path):
            raise UsageError(f"--move: {dotted(path)!r} can only go {move.to} another column beside it.")
        self.columns = _with_siblings(self.columns, path[:-1], partial(_moved, Move(path, move.to, other or ())))

    def _locate(self, typed: Path, flag: str) -> tuple[Path, Column] | None:
        """None if it has been dropped."""
        for known in (self.columns, self._start, *self._earlier):
            try:
                field_id = find_column(known, typed, flag, in_collections=True)[1].field_id
            except UsageError:
                continue
            return next(((path, column) for path, column in walk(self.columns) if column.field_id == field_id), None)
        return find_column(self.columns, typed, flag, in_collections=True)

    def _require(self, typed: Path, flag: str) -> tuple[Path, Column]:
        return self._locate(typed, flag) or find_column(self.columns, typed, flag, in_collections=True)


def _widened(wider: Column, path: Path, in_key: bool, column: Column) -> Column:
    if not column.nested and column.same_type(wider):
        return column
    if in_key or not ((common := promotion(column, wider, rebuilds=True)) and common.same_type(wider)):
        raise UsageError(
            f"--widen: Iceberg cannot turn {dotted(path)!r} from {column.type_name} into {wider.type_name}. It widens "
            "int to long, float to double and a decimal's precision, outside a map's keys. For more, use ctas --cast."
        )
    return column.with_type_of(wider)


def _renamed(name: str, column: Column) -> Column:
    return replace(column, name=name)


def _added(column: Column, start: Columns, path: Path, siblings: Columns) -> Columns:
    twin = next((other for other in siblings if fold(other.name) == fold(column.name)), None)
    if twin and twin.type_name == column.type_name:
        return siblings
    _check_free(column.name, siblings, start, None, path)
    return (*siblings, column)


def _moved(move: Move, siblings: Columns) -> Columns:
    (column,), rest = [c for c in siblings if c.name == move.path[-1]], [c for c in siblings if c.name != move.path[-1]]
    if move.other:
        place = [other.name for other in rest].index(move.other[-1]) + (move.to == "after")
    else:
        place = 0 if move.to == "first" else len(rest)
    return (*rest[:place], column, *rest[place:])


def _check_free(name: str, siblings: Sequence[Column], start: Columns, field_id: int | None, path: Path) -> None:
    """A name that this very command frees is not free: a rerun would take it for the old column's."""
    wanted = tuple(map(fold, (*path[:-1], name)))
    before = (column for known, column in walk(start) if tuple(map(fold, known)) == wanted)
    if any(fold(other.name) == fold(name) for other in siblings):
        raise UsageError(f"There is a column {dotted((*path[:-1], name))!r} already. Choose another name.")
    if any(column.field_id != field_id for column in before):
        raise UsageError(f"{name!r} would pass from one column to another. Run that as two commands.")


def _check_field(columns: Columns, path: Path, flag: str) -> None:
    if (len(path) > 1 and dict(walk(columns))[path[:-1]].kind is not Kind.STRUCT) or _in_key(columns, path):
        raise UsageError(f"{flag}: {dotted(path)!r} is a part of a list or of a map's key, and no field of its own.")


def _in_key(columns: Columns, path: Path) -> bool:
    known = dict(walk(columns))
    return any(known[path[:depth]].kind is Kind.MAP and path[depth] == "key" for depth in range(1, len(path)))


def _struct_of(path: Path, column: Column) -> Path:
    """As in Spark, a field of a list or map of structs may leave out `element` or `value`."""
    if column.kind in (Kind.LIST, Kind.MAP):
        return _struct_of((*path, column.children[-1].name), column.children[-1])
    if column.kind is not Kind.STRUCT:
        raise UsageError(f"--add: {dotted(path)!r} is no struct. Put backticks around a name that holds a dot.")
    return path


def _siblings(columns: Columns, path: Path) -> Columns:
    return dict(walk(columns))[path[:-1]].children if len(path) > 1 else columns


def _with_siblings(columns: Columns, owner: Path, edit: Callable[[Columns], Columns]) -> Columns:
    return edit_column(columns, owner, lambda c: c.with_children(edit(c.children))) if owner else edit(columns)


def column_differences(before: Columns, after: Columns) -> Iterator[Difference]:
    old, new = ({column.field_id: (path, column) for path, column in walk(side)} for side in (before, after))
    for side, other, word in ((old, new, "drop"), (new, old, "add")):
        alone = {path: column for field_id, (path, column) in side.items() if field_id not in other}
        for path, column in alone.items():
            if path[:-1] not in alone:
                text = f"{dotted(path)} {column.type_name}"
                yield Difference(word, *((text, None) if word == "drop" else (None, text)))
    for field_id in (field_id for field_id in new if field_id in old):
        (old_path, was), (path, column) = old[field_id], new[field_id]
        if was.name != column.name:
            yield Difference("rename", dotted(old_path), dotted(path))
        if not was.same_type(column):
            yield Difference("widen", f"{dotted(path)} {was.type_name}", f"{dotted(path)} {column.type_name}")
    families = [(before, after), *((old[i][1].children, new[i][1].children) for i in new if i in old)]
    for then, now in families:
        ids = [c.field_id for c in then if c.field_id in new] + sorted(
            c.field_id or 0 for c in now if c.field_id not in old
        )
        if ids != [column.field_id for column in now]:
            yield Difference("order", *(", ".join(column.name for column in side) for side in (then, now)))


def evolved_mapping(mapping: NameMapping, columns: Columns) -> NameMapping:
    """It says what files call a column, so every name keeps its id. A name that is taken would revive dropped data."""
    return _without_nameless(name_mapping(columns, mapping))


def _without_nameless(mapping: NameMapping) -> NameMapping:
    def kept(fields: Sequence[MappedField]) -> list[MappedField]:
        return [f.model_copy(update={"fields": kept(f.fields)}) for f in fields if f.names]

    return NameMapping(kept(mapping.root))
