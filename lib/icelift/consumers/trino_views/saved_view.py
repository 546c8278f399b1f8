"""Changing one view in one write, and only while it is the view that was saved."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.trino_views.document import ViewDocument
from icelift.consumers.trino_views.references import References, UnsupportedViewError
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import TableName
from icelift.metastore.retry import Write, settle

_USUAL_CATALOGS = ("hive", "awsdatacatalog")


@dataclass(frozen=True)
class SavedView:
    """A Trino view as it was before the switch, and what it needs to keep its answers after."""

    name: tuple[str, ...]
    text: str  # as the catalog held it before the switch
    select: str  # the old table's columns, from the new one's
    obstacle: str | None = None  # why there is no `select`

    @property
    def document(self) -> ViewDocument:
        document = ViewDocument.decode(self.text)
        assert document
        return document


def rewritten(
    spec: CatalogSpec, table: tuple[str, ...], saved: SavedView, view: ViewDocument, catalogs: Collection[str]
) -> ViewDocument:
    """`catalogs` are Trino's names for the table's. Another catalog can have a table of the same schema and name."""
    if saved.obstacle:
        raise UnsupportedViewError(saved.obstacle)
    view = view.unchanged(table)
    references = References(view, table)
    ours = {name.lower() for name in catalogs or (spec.name, view.catalog, *_USUAL_CATALOGS)}
    if not catalogs and (unknown := references.catalogs - ours):
        raise UnsupportedViewError(
            f"it reads the catalog {min(unknown)}, which may be another. Name the table's own with --trino-catalogs"
        )
    return view.changed(table, references.replaced(saved.select, ours))


def recreate(spec: CatalogSpec, table: tuple[str, ...], saved: SavedView, catalogs: Collection[str]) -> bool:
    """False if someone has changed the view since it was saved."""
    return _edit(spec, saved, lambda live: rewritten(spec, table, saved, live, catalogs))


def put_back(spec: CatalogSpec, table: tuple[str, ...], saved: SavedView) -> bool:
    """False if someone has changed the view since it was saved."""
    return _edit(spec, saved, lambda live: live.unchanged(table))


def _edit(spec: CatalogSpec, saved: SavedView, edit: Callable[[ViewDocument], ViewDocument]) -> bool:
    metastore, name = open_metastore(spec), TableName.of(saved.name)
    field, is_ours = metastore.fields.original_text, True

    def needed() -> Write | None:
        nonlocal is_ours
        if (entry := metastore.entry(name)) is None:  # it was dropped, and stays so
            return None
        live = ViewDocument.decode(entry.get(field) or "")
        is_ours = live is not None and live.is_still(saved.document)
        if live is None or not is_ours or (wanted := edit(live)) == live:
            return None
        text = saved.text if wanted == saved.document else wanted.encode()
        return partial(metastore.update, name, {**entry, field: text})

    with explaining(spec), metastore.lock(name):  # the cutover of another of its tables may be at it too
        settle(spec, saved.name, needed)
    return is_ours
