"""Making a name our view of one relation, and never touching a name that is another's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from icelift.catalogs.capabilities import capabilities_of
from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view.definition import (
    ELSEWHERE,
    Dialect,
    ExistingView,
    Mark,
    Relation,
    ViewColumn,
    ViewDefinition,
    mark_in,
)
from icelift.consumers.consumer_view.hive_entry import VIEW, view_entry
from icelift.consumers.consumer_view.query import relation_name
from icelift.core.columns import Kind, dotted, walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.syntax import show_path
from icelift.metastore.entries import table_of
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import Metastore, TableName
from icelift.metastore.retry import Write, settle


def check_view(
    spec: CatalogSpec, identifier: tuple[str, ...], dialect: Dialect, owner: str, relations: Sequence[Relation]
) -> None:
    """Raise what `point_view` would for the catalog, the name or any of the relations. Nothing is written."""
    for relation in relations:
        relation_name(dialect, relation)
    with _looking_up(spec, identifier) as find:
        _ours(spec, identifier, owner, find())


def point_view(
    spec: CatalogSpec,
    identifier: tuple[str, ...],
    dialect: Dialect,
    owner: str,
    relation: Relation,
    columns: Sequence[ViewColumn],
) -> None:
    """Create the view or replace it in one write, so that its name is never missing. `owner` marks it as ours."""
    _check_types(columns)
    capabilities = capabilities_of(spec)
    namespace = identifier[:-1] if capabilities.iceberg_views else (identifier[0].lower(),)
    catalog = relation.name[0] if len(relation.name) > 2 else capabilities.trino_name or spec.name
    view = ViewDefinition(
        namespace, dialect, Mark(owner, relation), tuple(columns), catalog, capabilities.iceberg_views
    )
    with _looking_up(spec, identifier) as find:
        settle(spec, identifier, lambda: _ours(spec, identifier, owner, find()).write_for(view))


def view_relation(spec: CatalogSpec, identifier: tuple[str, ...]) -> Relation | None:
    """What the view was last pointed at. None if the name is free, or is not a view that icelift made."""
    with _looking_up(spec, identifier) as find:
        mark = _mark_of(find())
    return mark.relation if mark else None


def _mark_of(found: ExistingView) -> Mark | None:
    return mark_in(found.parameters) if found.holder == "view" else None


def _ours(spec: CatalogSpec, identifier: tuple[str, ...], owner: str, found: ExistingView) -> ExistingView:
    mark = _mark_of(found)
    if found.holder is None or (mark and mark.owner == owner):
        return found
    holder = "the view of another migration" if mark else f"a {found.holder} that this migration did not make"
    message = f"{show_path((spec.name, *identifier))} is {holder}. Choose another name for the view."
    raise RefusedError.because(fault(Code.TARGET_TAKEN, message))


def _check_types(columns: Sequence[ViewColumn]) -> None:
    for path, column in walk(item.column for item in columns):
        if column.kind in (Kind.UNSUPPORTED, Kind.INTERVAL):
            message = f"A view cannot be given the type of column {dotted(path)!r}. Drop that column from the table."
            raise RefusedError.because(fault(Code.UNSUPPORTED_TYPE, message, column=dotted(path)))


@contextmanager
def _looking_up(spec: CatalogSpec, identifier: tuple[str, ...]) -> Iterator[Callable[[], ExistingView]]:
    """Gives a function that reads the catalog each time it is called."""
    capabilities = capabilities_of(spec)
    with explaining(spec):
        if capabilities.is_metastore:
            yield partial(_find_entry, open_metastore(spec), TableName.of(identifier))
        elif capabilities.iceberg_views:
            from icelift.consumers.consumer_view.rest import RestViews

            with closing(RestViews(spec, identifier)) as views:
                yield views.find
        else:
            raise UsageError(f"The {spec} cannot hold views. {ELSEWHERE}")


def _find_entry(metastore: Metastore, name: TableName) -> ExistingView:
    live = metastore.entry(name)

    def write_for(view: ViewDefinition) -> Write | None:
        wanted = view_entry(metastore.fields, view, live)
        return None if wanted == live else partial(metastore.update if live else metastore.create_view, name, wanted)

    if live is None:
        return ExistingView(None, {}, write_for)
    table = table_of(metastore.fields, *name, live)
    return ExistingView("view" if table.table_type == VIEW else "table", table.parameters, write_for)
