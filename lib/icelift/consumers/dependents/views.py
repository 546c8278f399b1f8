"""The views that read a table."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from icelift.catalogs.failures import detail_of
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.sql_trees import tables_named
from icelift.core.errors import IceliftError
from icelift.core.findings import Code, Finding, warning
from icelift.core.syntax import show_path
from icelift.core.units import counted
from icelift.metastore.entries import Entry, Unlisted, entries_of
from icelift.metastore.table import HiveTable

_ENCODED = re.compile(r"\s*/\* (?:Presto|Trino) (?:Materialized )?View: (.*?)\*/", re.DOTALL)
_SPARK_NAMESPACE = "view.catalogAndNamespace"


class ViewQuery(NamedTuple):
    sql: str
    database: str  # in which it reads a bare name
    is_standard: bool  # Trino's and Athena's SQL, not Hive's
    types: tuple[str, ...] = ()  # of its columns, where Trino has stored them


def views_of(spec: CatalogSpec, database: str, table: str) -> Iterator[Finding]:
    """What could not be searched is raised last, after every view that could be found."""
    missed, seen = [], set()
    for entry in entries_of(spec, views_suffice=True):
        if isinstance(entry, Unlisted):
            missed.append(f"database {entry.database} ({detail_of(entry.error)})")
        elif "VIEW" in entry.table.table_type.upper() and entry.identity not in seen:
            seen.add(entry.identity)
            try:
                if (database, table) in tables_read(entry):
                    yield _finding(spec, entry.table, show_path((database, table)))
            except (ValueError, KeyError, TypeError, AttributeError):
                missed.append(f"view {entry.table.database}.{entry.table.name} (its text is damaged or withheld)")
    if missed:
        more = f", and {counted(len(missed) - 1, 'other')}" if missed[1:] else ""
        raise IceliftError(f"Could not read the {missed[0]}{more}.")


def tables_read(view: Entry) -> set[tuple[str, ...]]:
    """Each as a database and a table. A catalog's name is dropped, since every engine has its own for this one."""
    if not any(text.original or text.expanded for text in view.texts):
        raise ValueError("no text")
    return {
        (query.database, *path)[-2:]
        for query in queries_of(view)
        for path in tables_named(query.sql, standard=query.is_standard)
    }


def queries_of(view: Entry) -> Iterator[ViewQuery]:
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


def _finding(spec: CatalogSpec, view: HiveTable, table: str) -> Finding:
    name = show_path((spec.name, view.database, view.name))
    if "MATERIALIZED" in view.table_type.upper() or "Materialized View" in view.parameter("comment"):
        message = f"The materialized view {name} reads {table}. After the switch, check that it still refreshes."
    else:
        message = f"The view {name} reads {table}. After the switch, it works only in engines that read Iceberg."
    return warning(Code.DEPENDENT_VIEW, message)
