"""Making a name our view of one relation, and never touching a name that is another's.

The view is an entry of a metastore or of Glue, unless the catalog is a REST catalog, for which see `rest`.
"""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from icelift.catalogs.capabilities import capabilities_of
from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view.definition import (
    ELSEWHERE,
    MARK,
    Dialect,
    ExistingView,
    Mark,
    Relation,
    ViewColumn,
    ViewDefinition,
    in_parts,
    mark_in,
)
from icelift.consumers.consumer_view.query import query_of, relation_name
from icelift.consumers.consumer_view.type_names import hive_type, spark_schema, trino_column, trino_type
from icelift.core.columns import Column, Kind, dotted, walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.syntax import show_path
from icelift.metastore.entries import table_of
from icelift.metastore.factory import open_metastore
from icelift.metastore.field_names import FieldNames, Raw
from icelift.metastore.port import Metastore, TableName
from icelift.metastore.retry import Write, settle

_VIEW = "VIRTUAL_VIEW"
_SCHEMA = "spark.sql.sources.schema"
_OURS = (MARK, _SCHEMA, "view.query.out.", "view.catalogAndNamespace.")
_TRINO_PARAMETERS = {"presto_view": "true", "comment": "Presto View"}  # Trino looks for both
# Spark reads a view under these, so a cast gives what the migration's own did, and ${...} in a name stays text.
_SPARK_SETTINGS = {"session.timeZone": "UTC", "ansi.enabled": "true", "variable.substitute": "false"}
_TEXT_LENGTH, _TYPE_LENGTH = 255, 2000  # the least that a metastore or Glue takes in a column


def check_view(
    spec: CatalogSpec, identifier: tuple[str, ...], dialect: Dialect, owner: str, relations: Sequence[Relation]
) -> None:
    """Raise what `point_view` would for the catalog, the name or any of the relations. Nothing is written."""
    for relation in relations:
        relation_name(dialect, relation)
    with _looking_up(spec, identifier) as find:
        _ours(spec, identifier, owner, find())


def point_view(
    spec: CatalogSpec,
    identifier: tuple[str, ...],
    dialect: Dialect,
    owner: str,
    relation: Relation,
    columns: Sequence[ViewColumn],
) -> None:
    """Create the view or replace it in one write, so that its name is never missing. `owner` marks it as ours."""
    _check_types(columns)
    capabilities = capabilities_of(spec)
    namespace = identifier[:-1] if capabilities.iceberg_views else (identifier[0].lower(),)
    catalog = relation.name[0] if len(relation.name) > 2 else capabilities.trino_name or spec.name
    view = ViewDefinition(
        namespace, dialect, Mark(owner, relation), tuple(columns), catalog, capabilities.iceberg_views
    )
    with _looking_up(spec, identifier) as find:
        settle(spec, identifier, lambda: _ours(spec, identifier, owner, find()).write_for(view))


def view_relation(spec: CatalogSpec, identifier: tuple[str, ...]) -> Relation | None:
    """What the view was last pointed at. None if the name is free, or is not a view that icelift made."""
    with _looking_up(spec, identifier) as find:
        mark = _mark_of(find())
    return mark.relation if mark else None


def _mark_of(found: ExistingView) -> Mark | None:
    return mark_in(found.parameters) if found.holder == "view" else None


def _ours(spec: CatalogSpec, identifier: tuple[str, ...], owner: str, found: ExistingView) -> ExistingView:
    mark = _mark_of(found)
    if found.holder is None or (mark and mark.owner == owner):
        return found
    holder = "the view of another migration" if mark else f"a {found.holder} that this migration did not make"
    message = f"{show_path((spec.name, *identifier))} is {holder}. Choose another name for the view."
    raise RefusedError.because(fault(Code.TARGET_TAKEN, message))


def _check_types(columns: Sequence[ViewColumn]) -> None:
    for path, column in walk(item.column for item in columns):
        if column.kind in (Kind.UNSUPPORTED, Kind.INTERVAL):
            message = f"A view cannot be given the type of column {dotted(path)!r}. Drop that column from the table."
            raise RefusedError.because(fault(Code.UNSUPPORTED_TYPE, message, column=dotted(path)))


@contextmanager
def _looking_up(spec: CatalogSpec, identifier: tuple[str, ...]) -> Iterator[Callable[[], ExistingView]]:
    """Gives a function that reads the catalog each time it is called."""
    capabilities = capabilities_of(spec)
    with explaining(spec):
        if capabilities.is_metastore:
            yield partial(_find_entry, open_metastore(spec), TableName.of(identifier))
        elif capabilities.iceberg_views:
            from icelift.consumers.consumer_view.rest import RestViews

            with closing(RestViews(spec, identifier)) as views:
                yield views.find
        else:
            raise UsageError(f"The {spec} cannot hold views. {ELSEWHERE}")


def _find_entry(metastore: Metastore, name: TableName) -> ExistingView:
    live = metastore.entry(name)

    def write_for(view: ViewDefinition) -> Write | None:
        wanted = view_entry(metastore.fields, view, live)
        return None if wanted == live else partial(metastore.update if live else metastore.create_view, name, wanted)

    if live is None:
        return ExistingView(None, {}, write_for)
    table = table_of(metastore.fields, *name, live)
    return ExistingView("view" if table.table_type == _VIEW else "table", table.parameters, write_for)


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
    return {fields.table_type: _VIEW, fields.keys: [], fields.storage: storage}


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
