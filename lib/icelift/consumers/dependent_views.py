"""Trino's views over a table that takes its source's name: saved before the switch, made anew after it, put back.

They are saved whether or not that is asked for. Only so can a later request tell which ones someone has mended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target
from icelift.consumers import trino_views
from icelift.consumers.consumer_view import ViewColumn
from icelift.consumers.paired_columns import pair_columns
from icelift.consumers.trino_views import SavedView, UnsupportedViewError
from icelift.core.controls import Method
from icelift.core.errors import IceliftError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code, fault, note, warning
from icelift.core.locations import join
from icelift.core.syntax import show_path
from icelift.state.context import Context
from icelift.state.locate import LocatedTable, load_if_iceberg, named, read_note, require_table
from icelift.storage.records import RecordFormat, record

_FILE = "trino-views.json"
_BY_HAND = "Check it, and make it anew in Trino if it is stale."


@record
class _Record:
    views: tuple[SavedView, ...] = ()
    recreate: bool = False
    catalogs: tuple[str, ...] = ()


_FORMAT = RecordFormat(_Record, "The saved Trino views", "Restore that file, or delete it.", numbered=True)


def save(context: Context, found: LocatedTable, method: Method) -> None:
    """Before the pause, since it lists every view of the catalog. A dry run only reports."""
    if method == "mark" or found.is_record:
        return
    controls, source = context.controls, _Source(context, found.state.source)
    try:
        readers = trino_views.readers_of(source.spec, source.table)
    except IceliftError:
        if controls.recreate_views:
            raise
        readers = []  # the search for dependents has warned of it
    new_order = [field.name for field in found.table.schema().fields]
    columns = list(_old_columns(context, found, new_order)) if readers else []
    views = tuple(trino_views.affected(readers, source.table, columns, new_order))
    for view in views:
        try:
            changed = trino_views.rewritten(source.spec, source.table, view, view.document, controls.trino_catalogs)
        except UnsupportedViewError as error:
            if controls.recreate_views:
                _require_consent(context, source.show(view.name), error)
            source.leave(view.name, str(error))
            continue
        if changed != view.document and not controls.recreate_views:
            message = (
                f"The Trino view {source.show(view.name)} reads columns whose types change, so it goes stale or gives "
                "other answers. cutover --dependent-views recreate keeps it as it is, also after the switch."
            )
            context.reporter.add(warning(Code.STALE_VIEW, message))
    if not controls.dry_run and (readers or source.read()):
        source.write(_Record(views, controls.recreate_views, controls.trino_catalogs))


def _require_consent(context: Context, view: str, obstacle: UnsupportedViewError) -> None:
    """The check of the table's consumers has passed this view, as one that would be made anew."""
    if (context.controls.consumers or context.config.consumers) == "ready":
        return
    message = (
        f"The Trino view {view} cannot be made anew, because {obstacle}. The switch may make it stale or change its "
        "answers. Pass --consumers ready to switch all the same, and then mend it yourself."
    )
    if not context.controls.dry_run:
        raise RefusedError.because(fault(Code.CONSUMERS_AT_RISK, message))
    context.reporter.add(warning(Code.CONSUMERS_AT_RISK, f"Without --dry-run this is refused. {message}"))


def recreate(context: Context, found: LocatedTable) -> None:
    """Raises nothing for one view, as writers may be waiting. `finish` does."""
    with suppress(IceliftError):
        _recreate(context, found)


def finish(context: Context, target: Target) -> None:
    """Once the writers run again, and in each later `cutover`."""
    found = require_table(context, target)
    if (record := _recreate(context, found)) is None or record.views:
        return
    source = _Source(context, found.state.source)
    if source.read() is None:  # an earlier release made this cutover, or the views came later
        for name, _ in trino_views.readers_of(source.spec, source.table):
            source.leave(name, "nothing shows that it is older than the switch", Code.DEPENDENT_VIEW)


def put_back(context: Context, target: Target) -> None:
    """After a rollback, and in each rerun of one."""
    source = None if context.controls.dry_run else _rolled_back(context, target)
    if source and (record := source.read()):
        edit = partial(trino_views.put_back, source.spec, source.table)
        source.edit_each(record.views, edit, "is as it was before the cutover" if record.recreate else None)
        if record.recreate:
            source.write(replace(record, recreate=False))


def await_put_back(context: Context, target: Target) -> bool:
    """Whether a rollback was stopped after it had restored the table's entry."""
    source = _rolled_back(context, target)
    return bool(source and (record := source.read()) and record.recreate)


def _rolled_back(context: Context, target: Target) -> _Source | None:
    left = read_note(context, target, past_damage=True)  # a rollback that needs the note has just written it anew
    if left is None or left.step == "switching" or named(context, left.names[0]).spec is None:
        return None
    source = _Source(context, left.names[0])
    return source if source.read() and not load_if_iceberg(source.target) else None


def _recreate(context: Context, found: LocatedTable) -> _Record | None:
    """None if that was not asked for, in this run or the one that switched."""
    controls, cutover = context.controls, found.state.cutover
    if cutover is None or cutover.method == "mark" or controls.dry_run:
        return None
    source = _Source(context, cutover.name)
    saved = source.read() or _Record()
    if not (saved.recreate or controls.recreate_views):
        return None
    record = replace(saved, recreate=True, catalogs=controls.trino_catalogs or saved.catalogs)
    if record.views and record != saved:
        source.write(record)
    edit = partial(trino_views.recreate, source.spec, source.table, catalogs=record.catalogs)
    source.edit_each(record.views, edit, "keeps its types and answers")
    return record


def _old_columns(context: Context, found: LocatedTable, new_names: list[str]) -> Iterator[ViewColumn]:
    """One that the table computes under its old name is passed on as it is."""
    paired = pair_columns(context, found)
    items = {item.column.key: item for item in paired.of_table("trino")}
    for column in paired.own:
        if column.key in items:
            yield items[column.key]
        elif column.name.lower() in map(str.lower, new_names):
            yield ViewColumn(column, column.name, False)


class _Source:
    """The name that views read. Its state folder is the same before the switch, after it, and after a rollback."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self.target = context, named(context, name)
        assert self.target.spec
        self.spec: CatalogSpec = self.target.spec
        self.table = tuple(part.lower() for part in self.target.identifier)

    @property
    def _path(self) -> str:
        return join(self.target.state_folder, _FILE)

    def read(self) -> _Record | None:
        with suppress(UsageError):  # there is no state folder
            return _FORMAT.read(self._context.stores, self._path)
        return None

    def write(self, record: _Record) -> None:
        _FORMAT.write(self._context.stores, self._path, record)

    def show(self, view: tuple[str, ...]) -> str:
        return show_path((self.spec.name, *view))

    def leave(self, view: tuple[str, ...], reason: str, code: Code = Code.STALE_VIEW) -> None:
        message = f"The Trino view {self.show(view)} is left as it is, because {reason}. {_BY_HAND}"
        self._context.reporter.add(warning(code, message))

    def edit_each(self, views: tuple[SavedView, ...], edit: Callable[[SavedView], bool], done: str | None) -> None:
        """One that fails does not keep the others waiting."""
        failures = []
        for view in views:
            try:
                if not edit(view):
                    self.leave(view.name, f"someone has changed it. Its old definition is in {self._path}")
                elif done:
                    self._context.reporter.add(
                        note(Code.VIEW_RECREATED, f"The Trino view {self.show(view.name)} {done}.")
                    )
            except UnsupportedViewError as error:
                self.leave(view.name, str(error))
            except IceliftError as error:
                failures.append(f"{self.show(view.name)}: {error}")
        if failures:
            raise RetryableError(
                f"The table's own step is done, but not every Trino view could be changed. {' '.join(failures)} "
                "Run the command again."
            )
