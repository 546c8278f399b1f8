"""How a source's declared schema has changed since the last run, and whether the rows already migrated still hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.metadata import TableMetadata

from icelift.core.columns import NUMBERS, Column, Kind, Path, Stored, dotted, fold, optional, walk, walk_keys
from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, first_path, paths_of, where
from icelift.core.findings import Code, Finding, fault
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Declaration, Inventory, Match
from icelift.core.options import parse_options
from icelift.core.syntax import Scanner, show_path
from icelift.core.type_syntax import read_type
from icelift.migration.new_files import SYNC_FOLLOWS
from icelift.planning.footer_survey import survey
from icelift.planning.placement import Action
from icelift.planning.schema_merge import promotion
from icelift.readers.file_names import FILE, path_of
from icelift.readers.row_schema import Shape
from icelift.readers.source_rows import SurveyedFiles
from icelift.spark import sql
from icelift.state.context import Context
from icelift.state.model import TrackedSource

if TYPE_CHECKING:
    from icelift.migration.target_state import TargetState

Record = dict[str, list[str]]  # by the path under which files hold a column: its name and its type
_OR_ANEW = "or migrate to a new --target"


def record_of(declared: Declaration | None) -> Record | None:
    if declared is None:
        return None
    named = zip(walk_keys(declared.columns), walk(declared.columns), strict=True)
    return {show_path(keys): [dotted(path), _type_name(column)] for (keys, column), (path, _) in named}


def _type_name(column: Column) -> str:
    return column.kind.value if column.nested else f"char({column.width})" if column.width else column.type_name


def char_widths(record: Record | None) -> dict[str, int]:
    """By folded path."""
    return {fold(name): int(kind[5:-1]) for name, kind in (record or {}).values() if kind.startswith("char(")}


class Redeclared(NamedTuple):
    """A change of the source's declared schema that the table can follow."""

    outdated: pa.ChunkedArray  # migrated files that must be read again


def redeclared(
    context: Context,
    inventory: Inventory,
    unfiltered: Callable[[], Inventory],
    standing: TargetState,
    *,
    rebuilds: bool,
) -> Redeclared | None:
    """None if the schema is as it was. A change that the table cannot follow is refused."""
    tracked = standing.tracked_source(inventory.source)
    before, now = tracked and tracked.declared, record_of(inventory.declared)
    if not (tracked and before and now and inventory.declared and standing.metadata):
        return None
    if list(before.items()) == list(now.items()):
        return None
    whole, ledger = unfiltered(), standing.with_whole_ledger(context.stores).ledger
    if change := breaking_change(tracked, whole, ledger, standing.metadata, rebuilds=rebuilds):
        raise RefusedError.because(change)
    added = {keys: column for keys, column in walk_keys(inventory.declared.columns) if show_path(keys) not in before}
    migrated = among(whole.files, ledger["path"])
    found: list[tuple[pa.ChunkedArray, Finding]] = []
    if added and migrated.num_rows and not whole.kind.tracks_columns:
        found += _holding(context, replace(whole, files=migrated), added)
    unchanged = paths_of(where(ledger, "action", Action.REGISTER.value), where(ledger, "reason", Code.COPIED.value))
    orc = among(migrated, among(where(ledger, "format", "orc"), unchanged)["path"])
    if orc.num_rows and any(before[key][1] == Kind.INT != now[key][1] for key in before.keys() & now.keys()):
        found += _too_narrow(context, replace(whole, files=orc), now)
    if found and not rebuilds:
        raise RefusedError.because(replace(found[0][1], message=f"{found[0][1].message} {SYNC_FOLLOWS}"))
    return Redeclared(paths_of(*(paths for paths, _ in found)))


def breaking_change(
    tracked: TrackedSource, inventory: Inventory, ledger: pa.Table, table: TableMetadata, *, rebuilds: bool = False
) -> Finding | None:
    """A change after which the migrated files no longer read as they did, and which the table has not made too."""
    before, now = tracked.declared, record_of(inventory.declared)
    if before is None or now is None:
        return None
    left_out = [f"{fold(dotted(path))}." for path in parse_options(tracked.options).drops]
    for key, (name, type_name) in before.items():
        change = _name_reused(key, name, before, now, table) or _change_of(
            name, type_name, now.get(key), table, rebuilds
        )
        if change and not f"{fold(name)}.".startswith(tuple(left_out)):
            return fault(Code.SOURCE_CHANGED, f"Since the last run the source has {change}.", column=name)
    by_position = any(reading.match is Match.POSITION for reading in inventory.readings)
    if (by_position or where(ledger, "reason", Code.POSITIONAL_COLUMNS.value).num_rows) and _shifted(before, inventory):
        message = "The source has moved columns, and its files are read by position. Migrate to a new --target."
        return fault(Code.SOURCE_CHANGED, message)
    return None


def _shifted(before: Record, inventory: Inventory) -> bool:
    """Whether any stored column now has another place among its siblings."""
    assert inventory.declared
    partition_keys = {(column.key,) for column in inventory.partition_columns}

    def siblings(paths: Iterable[Path]) -> dict[Path, list[Path]]:
        grouped = defaultdict(list)
        for path in paths:
            if path not in partition_keys:
                grouped[path[:-1]].append(path)
        return grouped

    now = siblings(keys for keys, _ in walk_keys(inventory.declared.columns))
    then = siblings(Scanner(key, key).path() for key in before)
    return any(new != old for parent, paths in then.items() for new, old in zip(now[parent], paths, strict=False))


def _name_reused(key: str, name: str, before: Record, now: Record, table: TableMetadata) -> str | None:
    """No change of the table can follow that, since a sync and a rollback pair its columns by their names."""
    heirs = (other for other, (taken, _) in now.items() if fold(taken) == fold(name) and other != key)
    if any(fold(before.get(heir, [""])[0]) != fold(name) for heir in heirs) and _name_now(name, table) is not None:
        return f"given the name {name!r} to another column. Migrate to a new --target"
    return None


def _change_of(
    name: str, type_name: str, now: Sequence[str] | None, table: TableMetadata, rebuilds: bool
) -> str | None:
    if now is None:
        followed = _name_now(name, table) is None
        return None if followed else f"dropped or renamed the column {name!r}. Drop it in the table too, {_OR_ANEW}"
    if now[0].lower() != name.lower() and _name_now(name, table) != fold(now[0]):
        return f"renamed the column {name!r} to {now[0]!r}. Rename it in the table too, {_OR_ANEW}"
    if now[1] == type_name:
        return None
    if all(text.partition("(")[0] in NUMBERS for text in (type_name, now[1])):
        old, new = (read_type(Scanner(text, name), name) for text in (type_name, now[1]))
        if (wider := promotion(old, new, rebuilds=rebuilds)) and wider.same_type(new):
            return None
    return f"changed the column {name!r} from {type_name} to {now[1]}. Change it back, {_OR_ANEW}"


def _name_now(name: str, table: TableMetadata) -> str | None:
    """What the table calls the column that it had under this name, or None if it has dropped it."""
    names = [
        {c.field_id: fold(dotted(path)) for path, c in walk(from_schema(s))} for s in (*table.schemas, table.schema())
    ]
    ids = [field_id for schema in names for field_id, known in schema.items() if known == fold(name)]
    return names[-1].get(ids[-1]) if ids else fold(name)


def _too_narrow(context: Context, borrowed: Inventory, now: Record) -> Iterator[tuple[pa.ChunkedArray, Finding]]:
    surveyed = survey(context.engine, context.stores, borrowed)
    for index, use in enumerate(surveyed.uses):
        for keys, column in walk_keys(use.layout.columns):
            if column.stored is Stored.NARROW and now.get(show_path(keys), ["", ""])[1] == Kind.LONG:
                message = (
                    f"The source has widened {column.name!r} to long, and Iceberg cannot read the {column.stored} of "
                    f"the borrowed file {use.example} as that."
                )
                finding = fault(Code.SOURCE_CHANGED, message, file=use.example, column=column.name)
                yield where(surveyed.files, "layout", index)["path"], finding


def _holding(
    context: Context, migrated: Inventory, added: Mapping[Path, Column]
) -> Iterator[tuple[pa.ChunkedArray, Finding]]:
    """Files may have held a column before it was declared. Its values were then left out of the table."""
    surveyed = survey(context.engine, context.stores, migrated)
    for keys, column in added.items():
        layouts = [index for index, use in enumerate(surveyed.uses) if keys in dict(walk_keys(use.layout.columns))]
        if keys[:-1] in added or not layouts:
            continue
        files = surveyed.files.filter(pc.is_in(surveyed.files["layout"], pa.array(layouts, pa.int32())))
        if len(keys) == 1:
            rows = SurveyedFiles(Shape((optional(column),)), surveyed.layouts, files).read_with(
                context.engine, context.stores
            )
            with rows.explaining_failures():
                uris = rows.frame().where(f"{sql.name(column.name)} is not null").select(FILE).distinct().collect()
            files = among(files, pa.chunked_array([[path_of(uri) for (uri,) in uris]], pa.string()))
        if files.num_rows:
            file = first_path(files)
            message = f"The source now declares {column.name!r}, which {file} held when it was migrated without it."
            yield files["path"], fault(Code.SOURCE_CHANGED, message, file=file, column=column.name)
