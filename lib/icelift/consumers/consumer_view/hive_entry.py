"""A view as an entry of a metastore or of Glue."""

from __future__ import annotations

import json
import re
from base64 import b64encode

from icelift.consumers.consumer_view.definition import MARK, ViewDefinition, in_parts
from icelift.consumers.consumer_view.query import query_of
from icelift.consumers.consumer_view.type_names import hive_type, spark_schema, trino_column, trino_type
from icelift.core.columns import Column
from icelift.metastore.field_names import FieldNames, Raw

VIEW = "VIRTUAL_VIEW"
_SCHEMA = "spark.sql.sources.schema"
_OURS = (MARK, _SCHEMA, "view.query.out.", "view.catalogAndNamespace.")
_TRINO_PARAMETERS = {"presto_view": "true", "comment": "Presto View"}  # Trino looks for both
# Spark reads a view under these, so a cast gives what the migration's own did, and ${...} in a name stays text.
_SPARK_SETTINGS = {"session.timeZone": "UTC", "ansi.enabled": "true", "variable.substitute": "false"}
_TEXT_LENGTH, _TYPE_LENGTH = 255, 2000  # the least that a metastore or Glue takes in a column


def view_entry(fields: FieldNames, view: ViewDefinition, live: Raw | None) -> Raw:
    """The live entry with the view's text, columns and parameters, and all else kept. Equal to it if nothing is new."""
    entry = live or _blank(fields)
    if view.dialect == "spark":
        original = expanded = query_of(view)
        own = _spark_parameters(view)
    else:
        original, expanded, own = _trino_text(view), "/* Presto View */", _TRINO_PARAMETERS
    others = {
        key: value
        for key, value in entry.get(fields.parameters, {}).items()
        if not key.startswith(_OURS) and _TRINO_PARAMETERS.get(key) != value
    }
    columns = [_column(fields, item.column) for item in view.columns]
    return {
        **entry,
        fields.original_text: original,
        fields.expanded_text: expanded,
        fields.parameters: others | own | view.mark.parameters(),
        fields.storage: {**entry.get(fields.storage, {}), fields.columns: columns},
    }


def _blank(fields: FieldNames) -> Raw:
    """With the formats that Hive gives to its own views."""
    storage = {
        fields.input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat",
        fields.output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
        fields.serde: {fields.parameters: {}},
        fields.buckets: -1,
        fields.parameters: {},
    }
    return {fields.table_type: VIEW, fields.keys: [], fields.storage: storage}


def _column(fields: FieldNames, column: Column) -> Raw:
    """Engines take the true names and types from elsewhere, so this copy bends to what the catalog takes."""
    stated = hive_type(column)
    values = _fitted(column.name.lower()), stated if len(stated) <= _TYPE_LENGTH and stated.isprintable() else "string"
    comment = {fields.comment: _fitted(column.doc)} if column.doc else {}
    return dict(zip(fields.column, values, strict=True)) | comment


def _fitted(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text).encode()[:_TEXT_LENGTH].decode(errors="ignore")


def _spark_parameters(view: ViewDefinition) -> dict[str, str]:
    columns, namespace = [item.column for item in view.columns], ("spark_catalog", *view.namespace)
    schema = in_parts(f"{_SCHEMA}.part.", json.dumps(spark_schema(columns)))
    return {
        **schema,
        f"{_SCHEMA}.numParts": str(len(schema)),
        **{f"view.query.out.col.{index}": column.name for index, column in enumerate(columns)},
        "view.query.out.numCols": str(len(columns)),
        **{f"view.catalogAndNamespace.part.{index}": part for index, part in enumerate(namespace)},
        "view.catalogAndNamespace.numParts": str(len(namespace)),
        **{f"view.sqlConfig.spark.sql.{key}": value for key, value in _SPARK_SETTINGS.items()},
    }


def _trino_text(view: ViewDefinition) -> str:
    """The view runs with its reader's rights, so it opens no table to anyone new."""
    columns = [
        {"name": column.name.lower(), "type": trino_type(column)} | ({"comment": column.doc} if column.doc else {})
        for column in (trino_column(item, view.in_iceberg_view) for item in view.columns)
    ]
    document = {
        "originalSql": query_of(view),
        "catalog": view.trino_catalog,
        "schema": view.namespace[0],
        "columns": columns,
        "runAsInvoker": True,
    }
    return f"/* Presto View: {b64encode(json.dumps(document).encode()).decode()} */"
