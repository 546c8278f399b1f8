"""A first suite, from a profile. It holds only what GX is sure to find true of the profiled rows."""

from __future__ import annotations

import json
import math
import re
import struct
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from icelift.core.results.verification import ColumnProfile, Profile

_SPARK_TYPES = {
    "boolean": "BooleanType",
    "int": "IntegerType",
    "long": "LongType",
    "float": "FloatType",
    "double": "DoubleType",
    "decimal": "DecimalType",
    "date": "DateType",
    "timestamp": "TimestampNTZType",
    "timestamptz": "TimestampType",
    "string": "StringType",
    "binary": "BinaryType",
    "fixed": "BinaryType",
    "struct": "StructType",
    "list": "ArrayType",
    "map": "MapType",
}
_FIRST_YEAR = 1900  # PySpark shifts earlier times as it hands them to the JVM
_RESERVED = ("", "*", "__unexpected")

Entry = dict[str, Any]


def suite_from_profile(profile: Profile, name: str) -> str:
    names = _usable_names(profile)
    entries = [_column_set(profile), _entry("table_row_count_to_be_between", min_value=profile.rows)]
    for column in profile.columns:
        if column.name in names:
            entries += _about_column(column, names[column.name], profile.rows)
    entries += _about_key(profile, names)
    return json.dumps({"name": name, "expectations": entries}, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _entry(kind: str, **kwargs: Any) -> Entry:
    return {"type": f"expect_{kind}", "kwargs": kwargs, "severity": "critical"}


def _kind(column: ColumnProfile) -> str:
    return re.split("[(<]", column.type)[0]


def _as_listed(name: str) -> str:
    """A top-level column's name in GX."""
    return f"`{name}`" if "." in name and not name[0] == name[-1] == "`" else name


def _column_set(profile: Profile) -> Entry:
    names = [_as_listed(column.name) for column in profile.columns if not column.nested]
    # GX counts a struct's fields as columns, under names that a profile does not determine.
    flat = not any(column.nested or _kind(column) == "struct" for column in profile.columns)
    return _entry("table_columns_to_match_set", column_set=names, exact_match=flat)


def _usable_names(profile: Profile) -> dict[str, str]:
    """GX's name for each column that it can tell from all others and can pass to Spark."""
    uses = Counter(column.name.casefold().strip('`"[]') for column in profile.columns)
    names: dict[str, str] = {}
    structs: dict[str, str] = {}
    for column in profile.columns:
        parent, _, leaf = column.name.rpartition(".")
        if uses[column.name.casefold().strip('`"[]')] > 1 or "`" in column.name or leaf.lower() in _RESERVED:
            continue
        if column.nested and not re.search(f"(<|, ){re.escape(leaf)}: ", structs.get(parent, "")):
            continue  # the dot may be part of a name
        names[column.name] = column.name if column.nested else _as_listed(column.name)
        if _kind(column) == "struct" and names[column.name] == column.name:
            structs[column.name] = column.type
    return names


def _about_column(column: ColumnProfile, name: str, rows: int) -> Iterator[Entry]:
    kind, figures = _kind(column), column.figures
    if kind in _SPARK_TYPES:
        yield _entry("column_values_to_be_of_type", column=name, type_=_SPARK_TYPES[kind])
    if rows and not figures.nulls:
        yield _entry("column_values_to_not_be_null", column=name)
    given = {"min_value": figures.minimum, "max_value": figures.maximum}
    bounds: dict[str, Any] = {
        key: bound for key, text in given.items() if text and (bound := _bound(text, kind)) is not None
    }
    if kind in ("float", "double") and "max_value" in bounds:  # to Spark, NaN lies above every number
        bounds["row_condition"] = {"type": "comparison", "column": {"name": name}, "operator": "!=", "parameter": "NaN"}
    if bounds:
        yield _entry("column_values_to_be_between", column=name, **bounds)


def _bound(text: str, kind: str) -> float | str | None:
    """GX takes every number as a double, and every time as one of Python's."""
    if kind in ("int", "long"):
        return int(text) if abs(int(text)) <= 2**53 else None
    if kind == "decimal":
        return float(text) if Decimal(repr(float(text))) == Decimal(text) else None
    if kind in ("float", "double") and math.isfinite(number := float(text)):
        return struct.unpack("f", struct.pack("f", number))[0] if kind == "float" else number
    if kind in ("date", "timestamp", "timestamptz") and re.match(r"\d{4}-", text) and int(text[:4]) >= _FIRST_YEAR:
        if kind == "date":
            return text
        return datetime.fromisoformat(text).replace(tzinfo=UTC if kind == "timestamptz" else None).isoformat()
    return None


def _about_key(profile: Profile, names: dict[str, str]) -> Iterator[Entry]:
    proved = any(c.name in profile.key and c.figures.distinct == profile.rows for c in profile.columns)
    if not (profile.rows and proved and all(name in names for name in profile.key)):
        return
    key = [names[name] for name in profile.key]
    if len(key) == 1:
        yield _entry("column_values_to_be_unique", column=key[0])
    elif not any("." in name for name in key):  # on which GX fails here
        yield _entry("compound_columns_to_be_unique", column_list=key)
