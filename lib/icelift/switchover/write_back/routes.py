"""What a rollback has to write back, and the way that it takes for each kind of source."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from icelift.core.errors import UsageError
from icelift.core.findings import Code, note, warning
from icelift.core.options import Options
from icelift.core.results.switchover import WayBack
from icelift.metastore.saved_entry import SavedEntry
from icelift.migration.ledger_comparison import view_of
from icelift.planning.partitioning import arrange_new
from icelift.readers.row_schema import Shape
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.rollback_folders import new_folder
from icelift.switchover.write_back import to_folder, to_hive
from icelift.switchover.write_back.baseline import check_strays_survive
from icelift.switchover.write_back.changed_rows import Baseline, Comparer, find_load
from icelift.switchover.write_back.own_commits import own_commits
from icelift.verification.scan import Checksums
from icelift.writers.limits import COLLATED, OTHER_ROWS, losses_in_write_back, no_write_back, obstacle_to_write_back

Check = Callable[[], None]


@dataclass(frozen=True)
class WriteBack:
    summary: WayBack
    # Writes and verifies, and gives the entry to restore if that differs. It checks before a write that shows.
    carry_out: Callable[[Check], SavedEntry | None]


def plan_write_back(
    context: Context, found: LocatedTable, baseline: Baseline, saved: SavedEntry | None, location: str | None
) -> WriteBack | None:
    """None if the source holds the table's rows already."""
    inventory, tracked = baseline.inventory, found.state.sources[0]
    if not (found.state.cutover and found.state.cutover.mirrored):
        raise no_write_back(OTHER_ROWS)
    if location and tracked.kind.has_commits:
        raise UsageError(
            f"--location: a {tracked.kind.title} table takes its rows back in its own folder. Leave the option out."
        )
    place = partial(new_folder, inventory.root, location, (*inventory.roots, found.table.metadata.location))
    with context.step("plan", "Looking for what has changed"):
        if tracked.declared is None and not found.state.shadow:
            return _to_a_folder(context, found, baseline, place())
        source = context.require_source(tracked.source)
        if obstacle := obstacle_to_write_back(source, tracked.recorded, in_place=True):
            raise no_write_back(obstacle)
        entry = None if source.kind.has_commits else saved
        whole = bool(entry and to_hive.moves_whole(entry, inventory))
        columns = inventory.declared.columns if inventory.declared else to_folder.columns_of(context, found, inventory)
        if (load := find_load(context, found, baseline, columns, moves_whole=whole)) is None:
            return None
    if inventory.declared and inventory.declared.collations:
        raise no_write_back(COLLATED)
    check_strays_survive(context, found, load.comparer.files_in(baseline.strays, load.scope))
    context.reporter.add(*losses_in_write_back(tracked.recorded, in_place=not inventory.declared))
    if not found.state.has_ledger:
        message = (
            "With sync off, icelift cannot tell a row that was deleted from the table from one that only the source "
            "got. The source loses both. Compare the two first, with verify --source."
        )
        context.reporter.add(warning(Code.LOSSY_WRITE_BACK, message))
    for column in load.added:
        message = f"Column {column.name!r} is new since the migration, so it is added to {tracked.source}."
        context.reporter.add(note(Code.COLUMN_ADDED, message, column=column.name))
    folder = place() if entry else inventory.root
    summary = WayBack("write-back", len(load.scope or load.expected), _rows(load.expected), folder)
    if not inventory.declared:
        return WriteBack(summary, partial(to_folder.write_in_place, load, columns))
    if entry is None:
        return WriteBack(summary, partial(own_commits(source.kind).write, load))
    widened = to_hive.with_added_columns(entry, load)
    return WriteBack(summary, lambda _: to_hive.write(load, widened, folder))


def _to_a_folder(context: Context, found: LocatedTable, baseline: Baseline, folder: str) -> WriteBack:
    check_strays_survive(context, found, baseline.strays)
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
    stored = to_folder.format_for(context, found.state.sources[0], view.columns)
    return WriteBack(summary, lambda _: to_folder.write(comparer, expected, folder, stored))


def _rows(sums: Checksums) -> int:
    return sum(partition[0] for partition in sums.values())
