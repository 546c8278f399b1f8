"""How a source's declared schema has changed since the last run, and whether the rows already migrated still hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from icelift.core.columns import Column, Kind, Path, Stored, dotted, fold, optional, walk, walk_keys
from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, where
from icelift.core.findings import Code, Finding, fault
from icelift.core.inventory import Declaration, Inventory, Match
from icelift.core.options import parse_options
from icelift.core.syntax import Scanner, show_path
from icelift.core.type_syntax import read_type
from icelift.engine import sql
from icelift.lifecycle.context import Context
from icelift.lifecycle.state import Feed
from icelift.planning.align import promotion
from icelift.planning.placement import Action
from icelift.planning.survey import survey
from icelift.rows.readers import FILE, path_of
from icelift.rows.shape import Shape
from icelift.rows.source_rows import SourceRows

Record = dict[str, list[str]]  # by the path under which files hold a column: its name and its type
_WIDENABLE = (Kind.INT, Kind.LONG, Kind.DECIMAL)
_REMEDY = "A rerun only adds files, columns and wider numbers, so migrate to a new --target."


def record_of(declared: Declaration | None) -> Record | None:
    if declared is None:
        return None
    named = zip(walk_keys(declared.columns), walk(declared.columns), strict=True)
    return {show_path(keys): [dotted(path), _type_name(column)] for (keys, column), (path, _) in named}


def _type_name(column: Column) -> str:
    return column.kind.value if column.nested else f"char({column.width})" if column.width else column.type_name


def check_declared(
    context: Context, inventory: Inventory, unfiltered: Callable[[], Inventory], feed: Feed, ledger: pa.Table
) -> bool:
    """Whether the schema has changed in a way that the table can follow. Any other change is refused."""
    before, now = feed.declared, record_of(inventory.declared)
    if before is None or now is None or inventory.declared is None or list(before.items()) == list(now.items()):
        return False
    whole = unfiltered()
    if change := breaking_change(feed, whole, ledger):
        raise RefusedError.because(replace(change, message=f"{change.message} {_REMEDY}"))
    added = {keys: column for keys, column in walk_keys(inventory.declared.columns) if show_path(keys) not in before}
    migrated = among(whole.files, ledger["path"])
    if added and migrated.num_rows and whole.delta_version is None:  # Delta never uncovers old values
        _check_absent(context, replace(whole, files=migrated), added)
    orc = among(migrated, where(where(ledger, "format", "orc"), "action", Action.REGISTER.value)["path"])
    if orc.num_rows and any(before[key][1] == Kind.INT != now[key][1] for key in before.keys() & now.keys()):
        _check_widens(context, replace(whole, files=orc), now)
    return True


def breaking_change(feed: Feed, inventory: Inventory, ledger: pa.Table) -> Finding | None:
    """A change after which the migrated files no longer read as they did."""
    before, now = feed.declared, record_of(inventory.declared)
    if before is None or now is None:
        return None
    left_out = [f"{fold(dotted(path))}." for path in parse_options(feed.options).drops]
    for key, (name, type_name) in before.items():
        change = _change_of(name, type_name, now.get(key))
        if change and not f"{fold(name)}.".startswith(tuple(left_out)):
            return fault(Code.SOURCE_CHANGED, f"The source has {change} since the last run.", column=name)
    by_position = any(reading.match is Match.POSITION for reading in inventory.readings)
    if (by_position or where(ledger, "reason", Code.POSITIONAL_COLUMNS.value).num_rows) and _shifted(before, inventory):
        message = "The source has moved columns since the last run, and its files are read by position."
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


def _check_widens(context: Context, borrowed: Inventory, now: Record) -> None:
    for use in survey(context.engine, context.stores, borrowed).uses:
        for keys, column in walk_keys(use.layout.columns):
            if column.stored is Stored.NARROW and now.get(show_path(keys), ["", ""])[1] == Kind.LONG:
                message = (
                    f"The source has widened {column.name!r} to long, and Iceberg cannot read the {column.stored} of "
                    f"the borrowed file {use.example} as that. Migrate to a new --target."
                )
                raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=use.example, column=column.name))


def _change_of(name: str, type_name: str, now: Sequence[str] | None) -> str | None:
    if now is None:
        return f"dropped or renamed the column {name!r}"
    if now[0].lower() != name.lower():
        return f"renamed the column {name!r} to {now[0]!r}"
    if now[1] == type_name:
        return None
    if all(text.partition("(")[0] in _WIDENABLE for text in (type_name, now[1])):
        old, new = (read_type(Scanner(text, name), name) for text in (type_name, now[1]))
        if (wider := promotion(old, new)) and wider.same_type(new):
            return None
    return f"changed the column {name!r} from {type_name} to {now[1]}"


def _check_absent(context: Context, migrated: Inventory, added: Mapping[Path, Column]) -> None:
    """Files may have held a column before it was declared. Its values were then left out of the table."""
    surveyed = survey(context.engine, context.stores, migrated)
    held = {keys: use.example for use in surveyed.uses for keys, _ in walk_keys(use.layout.columns) if keys in added}
    for keys, file in held.items():
        if keys[:-1] in added:
            continue
        column = added[keys]
        if len(keys) == 1:
            shape = Shape((optional(column),))
            rows = SourceRows(context.engine, context.stores, shape, surveyed.layouts, surveyed.files)
            with rows.explaining_failures():
                first = rows.frame().where(f"{sql.name(column.name)} is not null").select(FILE).head()
            if first is None:
                continue
            file = path_of(first[0])
        message = (
            f"The source now declares {column.name!r}, which {file} held when it was migrated without it. {_REMEDY}"
        )
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=file, column=column.name))
