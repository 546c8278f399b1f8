"""A view's SELECT, in each dialect."""

from __future__ import annotations

import re

from icelift.consumers.consumer_view.conversion import Conversion
from icelift.consumers.consumer_view.definition import Dialect, Relation, ViewColumn, ViewDefinition
from icelift.consumers.consumer_view.type_names import spark_type, trino_column, trino_name, trino_type
from icelift.core.errors import UsageError
from icelift.core.syntax import show_path
from icelift.spark import sql

_GLOB = re.compile(r"[\\*?\[\]{}]")


def query_of(view: ViewDefinition) -> str:
    item = _spark_item if view.dialect == "spark" else trino_item
    items = ", ".join(item(column, view.in_iceberg_view) for column in view.columns)
    return f"SELECT {items} FROM {relation_name(view.dialect, view.mark.relation)}"


def relation_name(dialect: Dialect, relation: Relation) -> str:
    if dialect == "spark":
        if relation.path is None:
            return sql.path(relation.name)
        # Spark takes the path of Parquet files for a pattern.
        path = _GLOB.sub(r"\\\g<0>", relation.path) if relation.format == "parquet" else relation.path
        return f"{relation.format}.{sql.name(path)}"
    if relation.path is not None:
        raise UsageError(
            f"A Trino or Athena view cannot read the path {relation.path}. "
            "Use the spark dialect, or give those files a table in the catalog and migrate that."
        )
    if len(relation.name) > 3:
        raise UsageError(
            f"A Trino or Athena view cannot read {show_path(relation.name)}, whose namespace is nested. "
            "Use the spark dialect, or a namespace of one part."
        )
    return ".".join(map(trino_name, relation.name))


def _spark_item(item: ViewColumn, in_iceberg_view: bool) -> str:
    value = Conversion("spark", item, in_iceberg_view).sql()
    if item.cast or value != sql.name(item.stored_as):
        value = f"CAST({value} AS {spark_type(item.column)})"
    return f"{value} AS {sql.name(item.column.name)}"


def trino_item(item: ViewColumn, in_iceberg_view: bool = False) -> str:
    """Always cast: a catalog's settings change how Trino reads a table, and it refuses a view of other types."""
    value = Conversion("trino", item, in_iceberg_view).sql()
    return f"CAST({value} AS {trino_type(trino_column(item, in_iceberg_view))}) AS {trino_name(item.column.name)}"
