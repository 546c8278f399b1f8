"""Spark's types, in their JSON form, as columns."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from icelift.core.columns import Column, Kind

_KINDS = {
    "boolean": Kind.BOOLEAN,
    "byte": Kind.INT,
    "short": Kind.INT,
    "integer": Kind.INT,
    "long": Kind.LONG,
    "float": Kind.FLOAT,
    "double": Kind.DOUBLE,
    "date": Kind.DATE,
    "timestamp": Kind.TIMESTAMPTZ,
    "timestamp_ntz": Kind.TIMESTAMP,
    "string": Kind.STRING,
    "binary": Kind.BINARY,
    "void": Kind.VOID,
}
_DECIMAL = re.compile(r"decimal\((\d+), ?(\d+)\)")


def column_of(name: str, spark_type: Any) -> Column:
    if isinstance(spark_type, str):
        if decimal := _DECIMAL.fullmatch(spark_type):
            return Column(name, Kind.DECIMAL, precision=int(decimal[1]), scale=int(decimal[2]))
        kind = Kind.STRING if spark_type.startswith(("char(", "varchar(")) else _KINDS.get(spark_type)
        return Column(name, kind) if kind else Column(name, Kind.UNSUPPORTED, doc=spark_type)
    match spark_type["type"]:
        case "struct":
            return Column(name, Kind.STRUCT, tuple(column_of(f["name"], f["type"]) for f in spark_type["fields"]))
        case "array":
            return Column(name, Kind.LIST, (column_of("element", spark_type["elementType"]),))
        case "map":
            key = replace(column_of("key", spark_type["keyType"]), required=True)
            return Column(name, Kind.MAP, (key, column_of("value", spark_type["valueType"])))
    return Column(name, Kind.UNSUPPORTED, doc=str(spark_type["type"]))
