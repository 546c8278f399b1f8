"""The Trino and Athena views that read a table, kept to their types and answers when it becomes an Iceberg table.

Where a view names the table, it gets a subquery that gives the table's old types. So its filters keep their meaning
too, and the views above it need no change.

A view is changed if the new types would make it stale or give other answers: in one write, and only while it is the
view that was saved. sqlglot only finds the places, so the rest of the SQL stays as it was written. Each change is
marked and carries the text that it replaced, so those for two tables of one view can be undone in either order.
"""

from __future__ import annotations

import json
import re
from base64 import b64decode, b64encode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view import ViewColumn
from icelift.consumers.consumer_view.definition import mark_in
from icelift.consumers.consumer_view.query import trino_item
from icelift.consumers.consumer_view.type_names import trino_name, trino_type
from icelift.core.columns import Column, Kind, map_leaves, walk
from icelift.metastore.entries import ListedEntry
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import TableName
from icelift.metastore.retry import Write, settle

_PRECISION = re.compile(r"timestamp\((\d+)\)(?! with)")
_HIDDEN = {"$path", "$file_modified_time"}  # the hidden columns that both connectors have

_USUAL_CATALOGS = ("hive", "awsdatacatalog")


_BEFORE = "SELECT 1 FROM (\n"  # sqlglot knows the query TABLE t only inside brackets
_KEYWORD = re.compile(r"\bTABLE\s+\Z", re.IGNORECASE)

_ENCODED = re.compile(r"/\* Presto View: (.*) \*/", re.DOTALL)
_CHANGE = re.compile(r"/\*icelift (\w+) ([\w=-]+) (\w+)\*/(.*?)/\*icelift end\*/", re.DOTALL)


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
            references = _References(view, table)
            select = _select(view, references, columns, new_order) if references.catalogs else None
        except UnsupportedViewError as error:
            if any(map(_differs, columns)):
                yield SavedView(name, before, "", str(error))
            continue
        if select:
            yield SavedView(name, before, select)


def _select(
    view: ViewDocument, references: _References, columns: Sequence[ViewColumn], new_order: Sequence[str]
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


def _precision(view: ViewDocument, references: _References, columns: Sequence[ViewColumn]) -> int | None:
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
    references = _References(view, table)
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


class UnsupportedViewError(ValueError):
    """Its text completes the sentence "The view is left as it is, because"."""


class _References:
    """The places where one view names one table."""

    def __init__(self, view: ViewDocument, table: tuple[str, ...]) -> None:
        self._view, self._table = view, table
        try:
            self._tree = sqlglot.parse_one(f"{_BEFORE}{view.sql}\n)", read="trino")
        except (sqlglot.errors.SqlglotError, RecursionError) as error:
            raise UnsupportedViewError("icelift cannot parse its SQL") from error
        self._tables = [node for node in self._tree.find_all(exp.Table) if self._names_table(node)]

    @property
    def catalogs(self) -> set[str]:
        """Under which it names a table of this schema and name."""
        return set(map(self._catalog_of, self._tables))

    @property
    def words(self) -> set[str]:
        """Every name in it, and so each column that it reads by name."""
        return {node.name.lower() for node in self._tree.find_all(exp.Identifier)}

    @property
    def reads_by_position(self) -> bool:
        has_star = any(not isinstance(star.parent, exp.Count) for star in self._tree.find_all(exp.Star))
        return has_star or any(node.alias_column_names for node in self._tables)

    def origins(self, output: str) -> set[str]:
        """The names of the columns that an output column may have been computed from."""
        names, aliases = {output}, list(self._tree.find_all(exp.Alias))
        while True:
            given = (alias for alias in aliases if alias.alias.lower() in names)
            more = {node.name.lower() for alias in given for node in alias.this.find_all(exp.Identifier)}
            if more <= names:
                return names
            names |= more

    def replaced(self, select: str, catalogs: Collection[str]) -> list[Replacement]:
        """The changes that make it read `select` from the table, wherever it read the table itself."""
        tables = [node for node in self._tables if self._catalog_of(node) in catalogs]
        changes = [self._subquery(node, select) for node in tables]
        prefixes = list(self._prefixes(catalogs)) if any(not node.alias for node in tables) else []
        namesakes = (node for node in self._tree.find_all(exp.Table) if node.alias_or_name.lower() == self._table[1])
        if prefixes and any(all(node is not ours for ours in tables) for node in namesakes):
            raise UnsupportedViewError("it tells two tables of one name apart by their schemas, without aliases")
        return changes + prefixes

    def _subquery(self, node: exp.Table, select: str) -> Replacement:
        (start, end), sql = _span(node.parts), self._view.sql
        query = f"SELECT {select} FROM {sql[start:end]}"
        if keyword := _KEYWORD.search(sql, 0, start):
            return Replacement(keyword.start(), end, query)
        return Replacement(start, end, f"({query})" if node.alias else f"({query}) {self._text(node.parts[-1])}")

    def _prefixes(self, catalogs: Collection[str]) -> Iterator[Replacement]:
        """A subquery's alias has one part, so db.t.column must become t.column."""
        for column in self._tree.find_all(exp.Column):
            names = tuple(part.name.lower() for part in column.parts[:-1])
            length = 2 if names[:2] == self._table else 3 if names[1:3] == self._table and names[0] in catalogs else 0
            if length:
                yield Replacement(*_span(column.parts[:length]), self._text(column.parts[length - 1]))

    def _text(self, part: exp.Expr) -> str:
        return self._view.sql[slice(*_span([part]))]

    def _catalog_of(self, node: exp.Table) -> str:
        return node.catalog.lower() or self._view.catalog

    def _names_table(self, node: exp.Table) -> bool:
        name = (node.db.lower() or self._view.schema, node.name.lower())
        return name == self._table and isinstance(node.this, exp.Identifier) and bool(node.db or not _is_cte(node))


def _is_cte(table: exp.Table) -> bool:
    """A WITH clause's query sees those before it, and itself only if the clause is recursive."""
    child: exp.Expr = table
    while parent := child.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (child.index or 0) + bool(parent.recursive)]
        else:
            visible = parent.ctes if isinstance(parent, exp.Query) and not isinstance(child, exp.With) else []
        if any(cte.alias.lower() == table.name.lower() for cte in visible):
            return True
        child = parent
    return False


def _span(parts: Sequence[exp.Expr]) -> tuple[int, int]:
    try:
        return parts[0].meta["start"] - len(_BEFORE), parts[-1].meta["end"] + 1 - len(_BEFORE)
    except KeyError as error:
        raise UnsupportedViewError("icelift cannot tell where its SQL names the table") from error


class Replacement(NamedTuple):
    """A span of a view's SQL, and the text to put there."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class ViewDocument:
    """Trino's JSON for one view."""

    fields: dict[str, Any]

    @classmethod
    def decode(cls, text: str) -> ViewDocument | None:
        """None for another engine's view, a materialized one, and a damaged one."""
        try:
            fields = json.loads(b64decode(encoded[1])) if (encoded := _ENCODED.fullmatch(text.strip())) else {}
            is_whole = isinstance(fields["originalSql"], str) and cls(fields).types
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        return cls(fields) if is_whole else None

    def encode(self) -> str:
        return f"/* Presto View: {b64encode(json.dumps(self.fields).encode()).decode()} */"

    @property
    def sql(self) -> str:
        return str(self.fields["originalSql"])

    @property
    def catalog(self) -> str:
        """With `schema`, where its maker's session stood."""
        return str(self.fields.get("catalog") or "").lower()

    @property
    def schema(self) -> str:
        return str(self.fields.get("schema") or "").lower()

    @property
    def types(self) -> dict[str, str]:
        return {column["name"].lower(): column["type"] for column in self.fields["columns"]}

    def changed(self, table: tuple[str, ...], changes: Iterable[Replacement]) -> ViewDocument:
        sql = self.sql
        for start, end, text in sorted(changes, reverse=True):
            mark = f"{_tag(table)} {urlsafe_b64encode(sql[start:end].encode()).decode()} {_digest(text)}"
            sql = f"{sql[:start]}/*icelift {mark}*/{text}/*icelift end*/{sql[end:]}"
        return ViewDocument(self.fields | {"originalSql": sql})

    def unchanged(self, table: tuple[str, ...] | None = None) -> ViewDocument:
        """Without the changes for this table, or for any. One that someone has edited stays."""

        def undone(change: re.Match[str]) -> str:
            tag, before, digest, text = change.groups()
            is_undone = digest == _digest(text) and (table is None or tag == _tag(table))
            return urlsafe_b64decode(before).decode() if is_undone else change[0]

        return ViewDocument(self.fields | {"originalSql": _CHANGE.sub(undone, self.sql)})

    def is_still(self, earlier: ViewDocument) -> bool:
        """Whether only comments, the owner and icelift's own changes differ."""
        ours, theirs = (
            (one.unchanged().sql, list(one.types.items()), one.catalog, one.schema) for one in (self, earlier)
        )
        return ours == theirs


def _tag(table: tuple[str, ...]) -> str:
    return _digest(json.dumps(table))


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]
