"""A file of the user's SQL, as the scans that it makes of one table."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.merge_subqueries import merge_subqueries
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from icelift.core.columns import Column, Path, fold, scalars
from icelift.core.findings import Code, Finding, warning
from icelift.core.sql_text import on_table
from icelift.core.units import counted
from icelift.maintenance.query_filters import EVERYTHING, Filter, Translator, all_of

DIALECTS = ("spark", "trino", "athena")
_PIECE = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\[^']|\\'(?![\s,);]|$)|\\)*'|"[^"]*"|`[^`]*`|.""", re.DOTALL)
_STAND_IN = "icelift_table"
_SHOWN = 200

# Without a handler, Python would print sqlglot's remarks on a statement next to ours.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


class WorkloadQuery(NamedTuple):
    """One of the user's statements that reads the table."""

    text: str
    scans: tuple[Filter, ...]  # one for each time that it reads the table


@dataclass(frozen=True)
class QueryReader:
    """Finds the scans of one table in SQL statements."""

    names: frozenset[str]  # by which queries know the table, folded and without a namespace
    namespaces: frozenset[str]
    columns: Sequence[Column]
    dialects: Sequence[str]
    now: datetime

    def read(self, text: str) -> tuple[list[WorkloadQuery], list[Finding]]:
        queries, unread, elsewhere = list[WorkloadQuery](), list[int](), list[int]()
        for line, statement in _statements(text):
            readings = list(self._readings(statement))
            # "x" is a column to Trino and a string to Spark, so the dialect that finds most is the one meant.
            scans = max(
                readings, key=lambda found: (len(found), sum(len(f.equal | f.ranged) for f in found)), default=None
            )
            if scans:
                queries.append(WorkloadQuery(" ".join(statement.split())[:_SHOWN], scans))
            else:
                (unread if scans is None else elsewhere).append(line)
        unfiltered = sum(all(scan == EVERYTHING for scan in query.scans) for query in queries)
        findings = [
            warning(
                Code.QUERY_SKIPPED,
                f"Left out {counted(len(lines), 'statement')} {why}, the first on line {lines[0]}.",
                count=len(lines),
            )
            for lines, why in ((unread, "that could not be parsed"), (elsewhere, "with no SELECT from the table"))
            if lines
        ]
        if unfiltered:
            message = (
                f"No column is compared with a constant in {unfiltered:,} of the queries, so no layout spares them a "
                "full scan. If they have parameters, put values in."
            )
            findings.append(warning(Code.QUERY_SKIPPED, message, count=unfiltered))
        return queries, findings

    def _readings(self, statement: str) -> Iterator[tuple[Filter, ...]]:
        for dialect in self.dialects:
            with suppress(SqlglotError, RecursionError):
                tree = sqlglot.parse_one(on_table(statement, _STAND_IN), read=dialect)
                query = tree if isinstance(tree, exp.Query) else tree.args.get("expression")
                if isinstance(tree, exp.Insert) and isinstance(query, exp.Query) and tree.args.get("with_"):
                    query.set("with_", tree.args["with_"])
                scopes = traverse_scope(self._flattened(query.copy(), dialect)) if isinstance(query, exp.Query) else []
                yield tuple(scan for scope in scopes for scan in self._scans(scope, dialect))

    def _flattened(self, query: exp.Query, dialect: str) -> exp.Expr:
        """Engines push a filter into a subquery or a CTE, so those are merged where sqlglot can."""
        if not (
            query.find(exp.With) or any(isinstance(s.parent, exp.From | exp.Join) for s in query.find_all(exp.Subquery))
        ):
            return query
        with suppress(SqlglotError):
            simple, ctes = query.copy(), {fold(cte.alias) for cte in query.find_all(exp.CTE)}
            for table in list(simple.find_all(exp.Table)):
                if self._is_ours(table) and (table.db or fold(table.name) not in ctes):
                    table.replace(exp.table_(_STAND_IN, alias=table.alias_or_name))
                elif table.db:
                    table.replace(exp.table_(f"other_{table.name}", alias=table.alias_or_name))
            schema: dict[str, object] = {_STAND_IN: dict.fromkeys((c.name for c in self.columns), "unknown")}
            return merge_subqueries(qualify(simple, dialect=dialect, schema=schema, validate_qualify_columns=False))
        return query

    def _is_ours(self, table: exp.Table) -> bool:
        is_named = fold(table.name) in self.names and (not table.db or fold(table.db) in self.namespaces)
        return is_named or table.name == _STAND_IN

    def _scans(self, scope: Scope, dialect: str) -> Iterator[Filter]:
        select = scope.expression
        for alias, source in scope.sources.items():
            if isinstance(source, exp.Table) and self._is_ours(source):
                translator = Translator(partial(self._column, fold(alias)), self.now, dialect != "spark")
                where, joins = select.args.get("where"), select.args.get("joins") or ()
                # An outer join's condition filters only the side that may go unmatched.
                own = (j for j in joins if not j.side or (j.side == "LEFT" and j.this is source))
                conditions = [where.this if where else None, *(join.args.get("on") for join in own)]
                yield all_of([translator.filter_of(condition) for condition in conditions if condition])

    def _column(self, alias: str, node: exp.Expr) -> tuple[Path, Column] | None:
        parts = node.parts if isinstance(node, exp.Column | exp.Dot) else []
        names = tuple(fold(part.name) for part in parts)
        known = {tuple(map(fold, path)): (path, column) for path, column in scalars(self.columns)}
        return known.get(names[names.index(alias) + 1 :] if alias in names[:-1] else names)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each with its line. They are split here, so that one that cannot be parsed does not spoil the rest."""
    pieces: list[str] = []
    line = start = 1
    for piece in (*(found[0] for found in _PIECE.finditer(text)), ";"):
        if piece == ";":
            yield from [(start, "".join(pieces).strip())] if pieces else []
            pieces = []
        elif piece.isspace() or piece.startswith(("--", "/*")):
            pieces += [" "] if pieces else []
        else:
            start = start if pieces else line
            pieces.append(piece)
        line += piece.count("\n")
