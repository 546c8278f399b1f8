"""Making a name our view of one relation, and never touching a name that is another's."""

from __future__ import annotations

from collections.abc import Sequence

from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view.definition import Definition, Dialect, Mark, Relation, ViewColumn, mark_in
from icelift.consumers.consumer_view.existing_view import Found
from icelift.consumers.consumer_view.lookup import looking_up
from icelift.consumers.consumer_view.query import relation_name
from icelift.core.columns import Kind, dotted, walk
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.syntax import show_path
from icelift.metastore.editing import settle

_ATHENA_CATALOG = "awsdatacatalog"


def check_view(
    spec: CatalogSpec, identifier: tuple[str, ...], dialect: Dialect, owner: str, relations: Sequence[Relation]
) -> None:
    """Raise what `point_view` would for the catalog, the name or any of the relations. Nothing is written."""
    for relation in relations:
        relation_name(dialect, relation)
    with looking_up(spec, identifier) as find:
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
    namespace = identifier[:-1] if spec.kind == "rest" else (identifier[0].lower(),)
    usual_catalog = _ATHENA_CATALOG if spec.kind == "glue" else spec.name
    catalog = relation.name[0] if len(relation.name) > 2 else usual_catalog
    view = Definition(namespace, dialect, Mark(owner, relation), tuple(columns), catalog, spec.kind == "rest")
    with looking_up(spec, identifier) as find:
        settle(spec, identifier, lambda: _ours(spec, identifier, owner, find()).write_for(view))


def view_relation(spec: CatalogSpec, identifier: tuple[str, ...]) -> Relation | None:
    """What the view was last pointed at. None if the name is free, or is not a view that icelift made."""
    with looking_up(spec, identifier) as find:
        mark = _mark_of(find())
    return mark.relation if mark else None


def _mark_of(found: Found) -> Mark | None:
    return mark_in(found.parameters) if found.holder == "view" else None


def _ours(spec: CatalogSpec, identifier: tuple[str, ...], owner: str, found: Found) -> Found:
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
