"""What a rollback has to write back, and the way that it takes for each kind of source."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from icelift.core.columns import NOT_IN_FILES, fold
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.report import WayBack
from icelift.engine import sql
from icelift.lifecycle.comparison import as_rows, view_of
from icelift.lifecycle.context import Context
from icelift.lifecycle.whereabouts import Found
from icelift.lifecycle.write_back import to_delta, to_folder, to_hive
from icelift.lifecycle.write_back.baseline import Baseline, check_strays_survive
from icelift.lifecycle.write_back.changes import Comparer, Scope
from icelift.lifecycle.write_back.obstacles import no_write_back, obstacle_to_write_back
from icelift.lifecycle.write_back.places import new_folder
from icelift.lifecycle.write_back.source_form import source_values
from icelift.planning.arrangement import arrange_new
from icelift.reconcile.full import Checksums
from icelift.rows.shape import Shape
from icelift.switching.saved import SavedEntry

Check = Callable[[], None]


@dataclass(frozen=True)
class WriteBack:
    summary: WayBack
    # Writes and verifies, and gives the entry to restore if that differs. It checks before a write that shows.
    carry_out: Callable[[Check], SavedEntry | None]


def plan_write_back(
    context: Context, found: Found, baseline: Baseline, saved: SavedEntry | None, location: str | None
) -> WriteBack | None:
    """None if the source holds the table's rows already."""
    inventory, feed = baseline.inventory, found.state.feeds[0]
    if len(found.state.feeds) > 1 or not found.state.created or "removed_files" in feed.allowed:
        raise no_write_back(f"{found.target} also holds rows that never were in {feed.source}")
    place = partial(new_folder, inventory.root, location, (*inventory.roots, found.table.metadata.location))
    with context.step("plan", "Looking for what has changed"):
        if feed.declared is None:
            return _to_a_folder(context, found, baseline, place())
        source = context.require_source(feed.source)
        if obstacle := obstacle_to_write_back(source, feed.recorded):
            raise no_write_back(obstacle)
        comparer, values = _comparer(context, found, inventory)
        candidates = comparer.touched() if baseline.is_as_cut_over else None
        ours, theirs = (
            comparer.of_table(candidates),
            comparer.of_source(replace(inventory, files=baseline.files), candidates),
        )
        changed = {key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)}
        if not changed:
            return None
        scope: Scope = changed
        if saved and not source.delta_root and to_hive.moves_whole(saved, inventory):
            scope, ours = None, ours if candidates is None else comparer.of_table(None)
        expected = {key: sums for key, sums in ours.items() if scope is None or key in scope}
        _check_columns_fit(comparer, scope)
    check_strays_survive(context, comparer.files_in(baseline.strays, scope))
    folder = source.delta_root or place()
    summary = WayBack("write-back", len(scope or expected), _rows(expected), folder)
    if source.delta_root:
        return WriteBack(summary, partial(to_delta.write, comparer, inventory, values, changed, expected))
    assert saved
    write = partial(to_hive.write, comparer, inventory, values, scope, expected, saved, folder)
    return WriteBack(summary, lambda _: write())


def _comparer(context: Context, found: Found, inventory: Inventory) -> tuple[Comparer, dict[str, str]]:
    feed = found.state.feeds[0]
    assert inventory.declared
    rows, _ = as_rows(context, found.table, replace(inventory, files=inventory.files.slice(0, 0)), feed.recorded, feed)
    values = source_values(inventory.declared.columns, rows.shape.columns)
    arrangement = arrange_new(rows.shape.columns, inventory.partition_columns, Options())
    view = replace(view_of(context, found.table), arrangement=arrangement)
    return Comparer(context, found, view, rows.shape, feed.recorded, feed), values


def _check_columns_fit(comparer: Comparer, scope: Scope) -> None:
    computed = {fold(item.result.name) for item in comparer.shape.computed}
    for column in comparer.shape.columns:
        if column.origin == NOT_IN_FILES and fold(column.name) not in computed:
            with comparer.view.explaining_failures():
                if comparer.table_rows(scope).where(f"{sql.name(column.name)} is not null").head():
                    raise no_write_back(f"the source has no column {column.name!r}", "Drop it from the table")


def _to_a_folder(context: Context, found: Found, baseline: Baseline, folder: str) -> WriteBack:
    check_strays_survive(context, baseline.strays)
    view = view_of(context, found.table)
    names = {key.key for key in baseline.inventory.partition_columns}
    keys = [column for column in view.columns if column.key in names and not column.nested][: len(view.columns) - 1]
    order = [key.key for key in baseline.inventory.partition_columns]
    keys.sort(key=lambda column: order.index(column.key))
    options = Options(partition_types=tuple(((key.name,), key) for key in keys))
    view = replace(view, arrangement=arrange_new(view.columns, keys, Options()))
    comparer = Comparer(context, found, view, Shape(view.columns), options, None)
    expected = comparer.of_table(None)
    summary = WayBack("write-back", len(expected), _rows(expected), folder)
    return WriteBack(summary, lambda _: to_folder.write(comparer, expected, folder))


def _rows(sums: Checksums) -> int:
    return sum(partition[0] for partition in sums.values())
