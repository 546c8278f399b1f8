"""The views of a catalog, and those among them that lead to a table, through any number of others.

Each engine has its own way to store a view's SQL in a metastore.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from icelift.catalogs.failures import detail_of, explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.sql_trees import Name, parse_sql, tables_named
from icelift.consumers.table_change import TableChange
from icelift.consumers.usage import EVERY, ColumnUse, Gap, Operation, Session, TableAccess, words_of
from icelift.consumers.verdicts import effects_of
from icelift.consumers.workloads.sql_scripts import columns_in
from icelift.core.columns import fold
from icelift.core.errors import IceliftError
from icelift.core.results.impact import Unread, Verdict, ViewImpact
from icelift.core.syntax import show_path
from icelift.metastore.entries import ListedEntry, Unlisted, problem_of
from icelift.metastore.factory import open_metastore
from icelift.metastore.table import HiveTable

_NARROW = ("tinyint", "smallint")

_ENCODED = re.compile(r"\s*/\* (?:Presto|Trino) (?:Materialized )?View: (.*?)\*/", re.DOTALL)
_SPARK_NAMESPACE = "view.catalogAndNamespace"


class CatalogView(NamedTuple):
    """What one view of a catalog reads, and how."""

    reads: frozenset[Name]
    columns: ColumnUse
    is_trino: bool
    types: frozenset[str]  # of its columns, as Trino has stored them; empty if they are not known
    casts: bool  # Spark 4 casts what a view reads to the view's own types


@dataclass(frozen=True)
class Views:
    """The views of a catalog, and those that could not be read."""

    by_name: Mapping[Name, CatalogView] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()


class Dependent(NamedTuple):
    """A view that leads to the table, with what the cutover does to it."""

    impact: ViewImpact
    columns: ColumnUse  # with those of the views below it
    passed: frozenset[str]  # the table's columns that it may give


def read_views(spec: CatalogSpec) -> Views:
    views: dict[Name, CatalogView] = {}
    gaps = []
    try:
        with explaining(spec):
            for entry in open_metastore(spec).entries(views_suffice=True):
                if isinstance(entry, Unlisted):
                    gaps.append(Gap(Unread(f"the views of {spec.name}.{entry.database}", detail_of(entry.error))))
                elif "VIEW" in entry.table.table_type.upper():
                    name = entry.table.database.lower(), entry.table.name.lower()
                    try:
                        views[name] = _view(entry)
                    except (ValueError, KeyError, TypeError, AttributeError):
                        why = "its text is withheld, or could not be parsed"
                        gaps.append(Gap(Unread(f"the view {show_path((spec.name, *name))}", why), _words(entry), name))
    except IceliftError as error:
        gaps.append(Gap(Unread(f"the views of {spec.name}", problem_of(error))))
    return Views(views, tuple(gaps))


def dependents_of(change: TableChange, views: Views) -> dict[Name, Dependent]:
    """The nearest first."""
    depths, depth = {change.name: 0}, 0
    while level := [name for name, view in views.by_name.items() if name not in depths and view.reads & depths.keys()]:
        depth += 1
        depths |= dict.fromkeys(sorted(level), depth)
    found: dict[Name, Dependent] = {}
    for _ in range(depth + 1):  # a view may also read one that lies further from the table than itself
        for name in list(depths)[1:]:
            view = views.by_name[name]
            below = [found[other] for other in sorted(view.reads & found.keys()) if other != name]
            columns = view.columns
            for other in below:
                columns |= other.columns
            own = (fold(column.name) for column in change.before if change.name in view.reads)
            given = frozenset(own).union(*(other.passed for other in below))
            passed = frozenset(filter(view.columns.resolved().touches, given))
            verdict, why = _verdict(change, view, columns.resolved(), passed, below)
            impact = ViewImpact(show_path(name), "trino" if view.is_trino else "spark", depths[name], verdict, why)
            found[name] = Dependent(impact, columns, passed)
    return found


def _verdict(
    change: TableChange, view: CatalogView, columns: ColumnUse, passed: frozenset[str], below: list[Dependent]
) -> tuple[Verdict, str]:
    if broken := next((other.impact.name for other in below if other.impact.verdict is Verdict.FAILS), None):
        return Verdict.FAILS, f"It reads {broken}, which fails."
    if view.is_trino and change.recreates_views and change.takes_name:
        return Verdict.FINE, "The cutover makes it anew where it would go stale, and names it if it cannot."
    engine = "trino" if view.is_trino else "spark"
    for column in change.columns if change.takes_name else ():
        old, new, name = column.before.get(engine), column.after.get(engine), fold(column.name)
        if not old or old == new or name not in passed:
            continue
        is_shown = not view.columns.shown.isdisjoint((name, EVERY))
        if view.is_trino and (_bare(old) in view.types if view.types else is_shown):
            return (
                Verdict.FAILS,
                f"Trino calls it stale, since {column.name} becomes {new}. Pass --dependent-views recreate.",
            )
        if is_shown and not (view.is_trino or view.casts) and any(word in old for word in _NARROW):
            return Verdict.FAILS, f"Spark cannot narrow {column.name} back to {old}. Create the view again."
    effects = effects_of(change, "trino" if view.is_trino else "spark", TableAccess(Operation.READ), columns, Session())
    gravest = max(effects, key=lambda effect: effect.verdict.rank)
    if gravest.verdict is Verdict.NEEDS_SETTING:
        return Verdict.FINE, "It works in a session that reads Iceberg."
    return gravest.verdict, f"{gravest.why} {gravest.instead or ''}".strip()


def _view(entry: ListedEntry) -> CatalogView:
    reads, queries, columns = frozenset(tables_read(entry)), list(_queries_of(entry)), ColumnUse()
    for query in queries:
        columns |= columns_in(parse_sql(query.sql, "trino" if query.is_standard else "spark"))
    types = frozenset(_bare(text) for query in queries for text in query.types)
    casts = entry.table.parameter("view.schemaMode").upper() not in ("", "BINDING")
    return CatalogView(reads, columns, all(query.is_standard for query in queries), types, casts)


def _words(entry: ListedEntry) -> frozenset[str] | None:
    try:
        queries: list[ViewQuery] = list(_queries_of(entry))
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return words_of(" ".join(query.sql for query in queries)) or None


def _bare(trino_type: str) -> str:
    """Older releases store a timestamp without its precision."""
    return "".join(trino_type.lower().replace('"', "").replace("timestamp(3)", "timestamp").split())


class ViewQuery(NamedTuple):
    """A view's SQL, ready to be parsed."""

    sql: str
    database: str  # in which it reads a bare name
    is_standard: bool  # Trino's and Athena's SQL, not Hive's
    types: tuple[str, ...] = ()  # of its columns, where Trino has stored them


def tables_read(view: ListedEntry) -> set[tuple[str, ...]]:
    """Each as a database and a table. A catalog's name is dropped, since every engine has its own for this one."""
    if not any(text.original or text.expanded for text in view.texts):
        raise ValueError("no text")
    return {
        (query.database, *path)[-2:]
        for query in _queries_of(view)
        for path in tables_named(query.sql, standard=query.is_standard)
    }


def _queries_of(view: ListedEntry) -> Iterator[ViewQuery]:
    """One for each dialect that it has."""
    own = view.table.database
    for text in view.texts:
        if encoded := _ENCODED.match(text.original):
            definition = json.loads(base64.b64decode(encoded[1]))
            types = tuple(column["type"] for column in definition.get("columns", ()))
            yield ViewQuery(definition["originalSql"], (definition.get("schema") or own).lower(), True, types)
        elif sql := text.expanded or text.original:  # Hive qualifies every name in the expanded text
            yield ViewQuery(sql, (_spark_database(view.table) or own).lower(), text.dialect in ("ATHENA", "REDSHIFT"))


def _spark_database(view: HiveTable) -> str:
    """Spark reads a bare name in the database that was current when the view was made."""
    return view.parameter(f"{_SPARK_NAMESPACE}.part.1") or view.parameter("view.default.database")
