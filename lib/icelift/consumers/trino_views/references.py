"""Where a view's SQL names a table. sqlglot only finds the places, so the rest of the text stays as it was written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

import sqlglot
from sqlglot import exp

from icelift.consumers.trino_views.document import Replacement, ViewDocument

_BEFORE = "SELECT 1 FROM (\n"  # sqlglot knows the query TABLE t only inside brackets
_KEYWORD = re.compile(r"\bTABLE\s+\Z", re.IGNORECASE)


class UnsupportedViewError(ValueError):
    """Its text completes the sentence "The view is left as it is, because"."""


class References:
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
