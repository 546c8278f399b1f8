"""The Trino views that a table's new types would make stale, or give other answers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view import ViewColumn
from icelift.consumers.consumer_view.definition import mark_in
from icelift.consumers.consumer_view.query import trino_item
from icelift.consumers.consumer_view.type_names import trino_name, trino_type
from icelift.consumers.trino_views.document import ViewDocument
from icelift.consumers.trino_views.references import References, UnsupportedViewError
from icelift.consumers.trino_views.saved_view import SavedView
from icelift.core.columns import Column, Kind, map_leaves, walk
from icelift.metastore.entries import ListedEntry
from icelift.metastore.factory import open_metastore

_PRECISION = re.compile(r"timestamp\((\d+)\)(?! with)")
_HIDDEN = {"$path", "$file_modified_time"}  # the hidden columns that both connectors have


def readers_of(spec: CatalogSpec, table: tuple[str, ...]) -> list[tuple[tuple[str, ...], str]]:
    """The name and text of each Trino view that has the table's name in its SQL. A shadow's own are left out."""
    word = re.compile(rf"(?<!\w){re.escape(table[1])}(?!\w)", re.IGNORECASE)
    found = {}
    with explaining(spec):
        for entry in open_metastore(spec).entries(views_suffice=True):
            if isinstance(entry, ListedEntry) and entry.texts and not mark_in(entry.table.parameters):
                text = entry.texts[0].original
                if (view := ViewDocument.decode(text)) and word.search(view.sql):
                    found[entry.identity] = (entry.table.database, entry.table.name), text
    return list(found.values())


def affected(
    readers: Sequence[tuple[tuple[str, ...], str]],
    table: tuple[str, ...],
    columns: Sequence[ViewColumn],
    new_order: Sequence[str],
) -> Iterator[SavedView]:
    """`columns` are the old table's, in its order, and `new_order` has the names of the new one's."""
    for name, text in readers:
        live = ViewDocument.decode(text)
        assert live
        view = live.unchanged(table)  # a rollback may have been killed before it put the view back
        before = text if view == live else view.encode()
        try:
            references = References(view, table)
            select = _select(view, references, columns, new_order) if references.catalogs else None
        except UnsupportedViewError as error:
            if any(map(_differs, columns)):
                yield SavedView(name, before, "", str(error))
            continue
        if select:
            yield SavedView(name, before, select)


def _select(
    view: ViewDocument, references: References, columns: Sequence[ViewColumn], new_order: Sequence[str]
) -> str | None:
    """Only of the columns that the view may read, so that the others can still be dropped. None if all are alike."""
    words, reads_all = references.words, references.reads_by_position
    read = [item for item in columns if reads_all or item.column.name.lower() in words]
    has_moved = reads_all and [item.stored_as.lower() for item in columns] != [name.lower() for name in new_order]
    if not (has_moved or any(map(_differs, read))):
        return None
    if (hidden := sorted(words & _HIDDEN)) and reads_all:
        raise UnsupportedViewError(f"it reads both * and {hidden[0]}")
    digits = _precision(view, references, read)
    items = [
        trino_item(replace(item, column=_with_precision(item.column, digits)))
        if _differs(item)
        else trino_name(item.stored_as)
        for item in read
    ]
    return ", ".join([*items, *map(trino_name, hidden)])


def _differs(item: ViewColumn) -> bool:
    if item.stored is None:
        return False
    [plain] = map_leaves([item.stored], lambda leaf: replace(leaf, width=0, max_length=0, narrow_bits=0))
    is_shifted = item.zone != "UTC" and any(part.kind is Kind.TIMESTAMPTZ for _, part in walk([plain]))
    old, new = (f"{column.name} {trino_type(column)}".lower() for column in (item.column, plain))
    return is_shifted or old != new


def _precision(view: ViewDocument, references: References, columns: Sequence[ViewColumn]) -> int | None:
    """A Hive catalog can be set to read timestamps finer than by default. Only the view's own types show that."""
    times = {item.column.name.lower() for item in columns if any(map(_is_hive_time, _parts(item.column)))}
    shown = (kind for name, kind in view.types.items() if references.origins(name) & times)
    digits = [int(found) for kind in shown for found in _PRECISION.findall(kind)]
    return min((count for count in digits if count in (3, 6, 9)), default=None)


def _with_precision(column: Column, digits: int | None) -> Column:
    return map_leaves([column], lambda c: replace(c, precision=digits) if digits and _is_hive_time(c) else c)[0]


def _is_hive_time(column: Column) -> bool:
    return column.kind is Kind.TIMESTAMP and bool(column.precision)


def _parts(column: Column) -> Iterator[Column]:
    return (part for _, part in walk([column]))
