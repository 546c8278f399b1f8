"""How an entry changes when its table gains columns."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from icelift.catalogs.schema_registry import detached
from icelift.metastore.field_names import FieldNames, Raw
from icelift.metastore.spark_table import numbered, schema_text
from icelift.metastore.table import HiveTable

_SCHEMA = "spark.sql.sources.schema"
_SCHEMA_KEY = re.compile(rf"{re.escape(_SCHEMA)}(\.numParts|\.part\.\d+)?")
_PART_LENGTH = 4000  # a metastore takes no longer value


class NewColumn(NamedTuple):
    """A column with its type in both spellings that an entry may hold."""

    name: str
    hive_type: str
    spark_type: Any  # as in Spark's JSON


def with_columns(fields: FieldNames, entry: Raw, table: HiveTable, columns: Sequence[NewColumn]) -> Raw:
    """They follow the other stored columns, so files that are read by position stay right.

    A schema in Glue's registry lacks them and is not ours to change, so the entry no longer refers to it.
    """
    storage, parameters = detached(entry.get(fields.storage, {})), dict(entry.get(fields.parameters, {}))
    is_placeholder = [field[:2] for field in table.descriptor.columns] == [("col", "array<string>")]
    if not (is_placeholder and schema_text(table)):
        added = [dict(zip(fields.column, (column.name.lower(), column.hive_type), strict=True)) for column in columns]
        storage[fields.columns] = [*storage.get(fields.columns, ()), *added]
    if schema_text(table):
        text = _spark_schema(table, columns)
        parts = [text[start : start + _PART_LENGTH] for start in range(0, len(text), _PART_LENGTH)]
        parameters = {key: value for key, value in parameters.items() if not _SCHEMA_KEY.fullmatch(key)}
        parameters |= {f"{_SCHEMA}.part.{index}": part for index, part in enumerate(parts)}
        parameters[f"{_SCHEMA}.numParts"] = str(len(parts))
    return {**entry, fields.storage: storage, fields.parameters: parameters}


def _spark_schema(table: HiveTable, columns: Sequence[NewColumn]) -> str:
    schema, keys = json.loads(schema_text(table)), numbered(table, "partCol")
    added = [{"name": c.name, "type": c.spark_type, "nullable": True, "metadata": {}} for c in columns]
    return json.dumps(schema | {"fields": sorted([*schema["fields"], *added], key=lambda field: field["name"] in keys)})
