"""A table's columns after the wanted changes. One that has been made already is passed over, so a rerun is safe.

Some changes that Iceberg allows would break the table, a sync or a reader, and are checked for here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import pyarrow.compute as pc
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField, NameMapping

from icelift.catalogs.history import own_schemas
from icelift.catalogs.manifest_entries import manifests_of
from icelift.core.columns import Column, Kind, Path, dotted, fold, has_variant, optional, walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.evolution_options import ColumnMove, Wanted
from icelift.core.file_tables import first_path, where
from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.iceberg_types import from_schema, name_mapping
from icelift.core.locations import contains, parent, resolve
from icelift.core.options import Options
from icelift.core.results.maintenance import Difference
from icelift.core.results.shadow import Stage
from icelift.maintenance.entries import data_files
from icelift.maintenance.table import MaintainedTable
from icelift.migration.narrow_integers import first_narrow
from icelift.planning.field_ids import assign_ids
from icelift.planning.names import edit_column, find_column
from icelift.planning.partitioning import Arrangement
from icelift.planning.schema_merge import promotion
from icelift.planning.type_faults import type_faults
from icelift.state.ledger import read_ledger
from icelift.state.model import Phase, State

Columns = tuple[Column, ...]


def evolved_columns(metadata: TableMetadata, wanted: Wanted) -> Columns:
    editor = _ColumnEditor(metadata)
    for typed, wider in wanted.widenings:
        editor.widen(typed, wider)
    for typed in wanted.optionals:
        editor.make_optional(typed)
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
        self._identifiers = set(metadata.schema().identifier_field_ids)
        self._earlier = [from_schema(schema) for schema in reversed(metadata.schemas)]

    def widen(self, typed: Path, wider: Column) -> None:
        path, _ = self._require(typed, "--widen")
        self.columns = edit_column(self.columns, path, partial(_widened, wider, path, _in_key(self.columns, path)))

    def make_optional(self, typed: Path) -> None:
        path, column = self._require(typed, "--drop-not-null")
        if _in_key(self.columns, path) and path[-1] == "key":
            raise UsageError(f"--drop-not-null: {dotted(path)!r} is a map's key, which cannot be null.")
        if any(part.field_id in self._identifiers for _, part in walk([column])):
            _refuse(f"{dotted(path)!r} identifies the table's rows, so it cannot be null.", dotted(path))
        self.columns = edit_column(self.columns, path, lambda found: replace(found, required=False))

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

    def move(self, move: ColumnMove) -> None:
        path, _ = self._require(move.path, "--move")
        _check_field(self.columns, path, "--move")
        other = self._require(move.other, "--move")[0] if move.other else None
        if other and (other[:-1] != path[:-1] or other == path):
            raise UsageError(f"--move: {dotted(path)!r} can only go {move.to} another column beside it.")
        self.columns = _with_siblings(self.columns, path[:-1], partial(_moved, ColumnMove(path, move.to, other or ())))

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


def _moved(move: ColumnMove, siblings: Columns) -> Columns:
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
        if was.required and not column.required:
            yield Difference("drop not null", f"{dotted(path)} not null", dotted(path))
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


class ColumnChanges:
    """A table's columns before and after an evolution, and the checks on that change."""

    def __init__(self, subject: MaintainedTable, columns: Sequence[Column]) -> None:
        self._subject, self._metadata, self._columns = subject, subject.metadata, columns
        self._old, self._new = (
            {column.field_id: (dotted(path), column) for path, column in walk(side)}
            for side in (from_schema(subject.metadata.schema()), columns)
        )
        self.dropped = {field_id: name for field_id, (name, _) in self._old.items() if field_id not in self._new}
        self._named = {
            field_id: name
            for field_id, (name, column) in self._new.items()
            if field_id not in self._old or self._old[field_id][1].name != column.name
        }

    @property
    def _live_state(self) -> State | None:
        state = self._subject.state
        return state if state and state.phase is not Phase.FINALIZED else None

    def widened(self, kind: Kind) -> dict[int | None, str]:
        both = ((field_id, *self._new[field_id]) for field_id in self._old.keys() & self._new.keys())
        return {field_id: name for field_id, name, now in both if self._old[field_id][1].kind is kind is not now.kind}

    def check(self, layout: Arrangement, format_version: int) -> None:
        added = {name: column for field_id, (name, column) in self._new.items() if field_id not in self._old}
        if format_version < 3 and has_variant(added.values()):
            raise UsageError("--add: a variant needs format version 3. Pass --format-version 3 --yes too.")
        for finding in type_faults(self._columns, set(), Options(format_version=3)):
            if finding.column in (added if finding.code is Code.UNSUPPORTED_TYPE else self._named.values()):
                raise UsageError(f"Spark could not read a table with that column {finding.column!r}. Choose another.")
        self._check_partitioning(layout)
        self._check_names()
        self._check_drops(layout)
        self._check_widenings()
        self._check_shadow()

    def unused_specs(self) -> list[int]:
        """The earlier specs that use a dropped column. They must go with it, or `files` and `partitions` break."""
        metadata, stores = self._metadata, self._subject.context.stores
        using = {s.spec_id: f for s in metadata.partition_specs for f in s.fields if f.source_id in self.dropped}
        named = (
            {m.partition_spec_id for s in metadata.snapshots for m in manifests_of(s, stores.file_io())}
            if using
            else set()
        )
        for spec_id, field in using.items():
            if spec_id in named or spec_id == metadata.default_spec_id:
                _refuse(
                    f"Partition spec {spec_id} uses {self.dropped[field.source_id]!r}, and without that column the "
                    "table's metadata tables would break for good. First run evolve --rewrite with another "
                    f"partitioning{', and --format-version 2' * (metadata.format_version == 1)}. After the next "
                    "write, let maintain expire all earlier snapshots.",
                    self.dropped[field.source_id],
                )
        state, highest = self._live_state, max(metadata.specs())
        # That id will be given out again, and the ledger would then take the new spec for this one.
        if highest in using and state and where(read_ledger(stores, state.ledger), "spec_id", highest).num_rows:
            name = self.dropped[using[highest].source_id]
            _refuse(f"The ledger still goes by a partitioning that uses {name!r}. Run sync --repair first.", name)
        return list(using)

    def warnings(self) -> Iterator[Finding]:
        state, name = self._live_state, str(self._subject)
        if state and self.dropped:
            message = (
                f"While its source has {next(iter(self.dropped.values()))!r}, a sync of {name} needs "
                "--unmatched-fields drop, and a rollback cannot write changes back."
            )
            yield warning(Code.FIELD_DROPPED, message)
        if (
            state
            and self._new.keys() - self._old.keys()
            and any("unmatched_fields" in f.allowed for f in state.sources)
        ):
            message = "If the source has an added column already, earlier rows lack its values until sync --repair."
            yield warning(Code.COLUMN_ADDED, message)
        state = self._subject.state
        for view in state.shadow.views.values() if state and state.shadow and self._hides_names else ():
            yield warning(Code.DEPENDENT_VIEW, f"Check the view {view}, which names the table's columns.")

    @property
    def _hides_names(self) -> bool:
        return bool(self.dropped or self._named.keys() & self._old.keys())

    def _check_partitioning(self, layout: Arrangement) -> None:
        known = dict(walk(self._columns))
        for path in (bound.term.path for bound in layout.partition):
            if not all(known[path[:depth]].required for depth in range(1, len(path))):
                _refuse(
                    f"{dotted(path)!r} is in a struct that may be null, and Iceberg's Spark writer and reader do not "
                    "keep such rows as they are. Partition by a top-level column.",
                    dotted(path),
                )

    def _check_names(self) -> None:
        metadata = self._metadata
        once = {(fold(dotted(path)), c.field_id) for s in own_schemas(metadata) for path, c in walk(from_schema(s))}
        fields = [field for spec in metadata.partition_specs for field in spec.fields]
        for field_id, name in self._named.items():
            if not self._subject.target.capabilities.upper_case_names and name != name.lower():
                raise UsageError(f"The catalog of {self._subject} takes no upper-case names. Give {name.lower()!r}.")
            if any(
                fold(f.name) == fold(name) and (f.source_id, str(f.transform)) != (field_id, "identity") for f in fields
            ):
                _refuse(f"{name!r} is the name of a partition field, which Iceberg cannot tell from a column.", name)
            if self._live_state and any(known == fold(name) and other != field_id for known, other in once):
                _refuse(
                    f"{name!r} was the name of another column, and a sync or a rollback would mix the two up. "
                    "Choose another name, or finalize the migration first.",
                    name,
                )

    def _check_drops(self, layout: Arrangement) -> None:
        deleting_by = (
            pc.list_flatten(self._subject.entries["equality_ids"]).unique().to_pylist() if self.dropped else []
        )
        for ids, why in (
            (self._metadata.schema().identifier_field_ids, "identifies the table's rows"),
            (deleting_by, "is what equality deletes go by. Run maintain --rewrite-all first"),
            ([field.source_id for field in layout.order.fields], "is in the sort order. Give another --sort-by"),
        ):
            if name := next((self.dropped[field_id] for field_id in ids if field_id in self.dropped), None):
                _refuse(f"{name!r} cannot be dropped, because it {why}.", name)

    def _check_widenings(self) -> None:
        floats = self.widened(Kind.FLOAT)
        for field in (field for spec in self._metadata.partition_specs for field in spec.fields):
            if name := floats.get(field.source_id):
                _refuse(f"{name!r} is a partition column, whose values would change as a double. Use ctas.", name)
        if ints := self.widened(Kind.INT):
            orc = self._subject.ownership.outside(where(data_files(self._subject.entries), "format", "orc"))
            if orc.num_rows:
                name = next(iter(ints.values()))
                _refuse(
                    f"Iceberg cannot read a tinyint or smallint of an imported ORC file, such as {first_path(orc)}, as "
                    f"long. Run maintain --rewrite-all before you widen {name!r}.",
                    name,
                )
            if narrow := first_narrow(self._subject.context, self._metadata, ints):
                _refuse(
                    f"{narrow.file} holds {narrow.name!r} as a narrow integer, which Spark cannot read as long. "
                    "Run maintain --rewrite-all before you widen it.",
                    narrow.name,
                )

    def _check_shadow(self) -> None:
        shadow = self._live_state and self._live_state.shadow
        if shadow and (self.dropped or (self._hides_names and shadow.view and shadow.stage is not Stage.DUAL_WRITE)):
            message = f"The dual writers or the view of {self._subject} need its columns. Retire its source first."
            raise RefusedError.because(fault(Code.WRONG_PHASE, message))


def check_folders(subject: MaintainedTable, properties: Mapping[str, str]) -> None:
    for key in properties.keys() & {"write.data.path", "write.metadata.path"}:
        folder, roots = (
            resolve(properties[key]),
            [tracked.root or tracked.source for tracked in subject.state.sources] if subject.state else [],
        )
        others = [*roots, *([parent(parent(subject.state.ledger))] if subject.state else [])]
        if other := next((one for one in others if contains(one, folder) or contains(folder, one)), None):
            message = f"{key} would put the table's files in or around {other}, which is not its own. Choose another."
            raise RefusedError.because(fault(Code.TARGET_OVERLAPS_SOURCE, message, file=folder))


def _refuse(message: str, column: str) -> NoReturn:
    raise RefusedError.because(fault(Code.UNSAFE_CHANGE, message, column=column))
