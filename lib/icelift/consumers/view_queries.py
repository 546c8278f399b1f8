"""The SQL of a view, as each engine stores it in a metastore, and the tables that it reads."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from icelift.consumers.sql_trees import tables_named
from icelift.metastore.entries import ListedEntry
from icelift.metastore.table import HiveTable

_ENCODED = re.compile(r"\s*/\* (?:Presto|Trino) (?:Materialized )?View: (.*?)\*/", re.DOTALL)
_SPARK_NAMESPACE = "view.catalogAndNamespace"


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
        for query in queries_of(view)
        for path in tables_named(query.sql, standard=query.is_standard)
    }


def queries_of(view: ListedEntry) -> Iterator[ViewQuery]:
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
