"""Holding two of Athena's answers together. They come as text, in types that differ from Hive to Iceberg."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from icelift.aws.athena.client import QueryResult, Row
from icelift.aws.athena.sql import AggregateQuery
from icelift.core.checks import Tolerance
from icelift.core.results.aws import AthenaDifference

_EXACT = ("tinyint", "smallint", "integer", "bigint", "decimal")
_ROUNDING = 1e-9
_MILLISECOND = timedelta(milliseconds=1)  # to which Athena cuts or rounds a Hive table's timestamps


def differences(
    query: AggregateQuery, source: QueryResult, table: QueryResult, tolerance: Tolerance
) -> Iterator[AthenaDifference]:
    width = len(query.groups)
    theirs, ours = (_by_group(answer, width) for answer in (source, table))
    for key in theirs | ours:
        left, right = theirs.get(key), ours.get(key)
        group = ", ".join("null" if cell is None else cell for cell in (left or right or ())[:width])
        if left is None or right is None:
            yield AthenaDifference(group, "the group", "present" if left else None, "present" if right else None)
            continue
        for index, aggregate in enumerate(query.aggregates, width):
            if not _agree(
                _value(left[index], source.types[index]), _value(right[index], table.types[index]), tolerance
            ):
                yield AthenaDifference(group, aggregate, left[index], right[index])


def _by_group(answer: QueryResult, width: int) -> dict[tuple[object, ...], Row]:
    def key(text: str | None, kind: str) -> object:
        value = _value(text, kind)
        return repr(value) if isinstance(value, float) else value  # NaN is one group

    return {tuple(map(key, row[:width], answer.types)): row for row in answer.rows}


def _value(text: str | None, kind: str) -> object:
    if text is None:
        return None
    if kind.startswith(_EXACT):
        return Decimal(text)
    if kind in ("float", "real", "double"):
        return float(text)
    return _moment(text) if kind.startswith("timestamp") else text


def _moment(text: str) -> datetime | str:
    day, time, zone = [*text.split(" "), "", ""][:3]
    try:
        moment = datetime.fromisoformat(f"{day}T{time}{zone if zone[:1] in '+-' else ''}")
        return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone) if zone else UTC)
    except (ValueError, KeyError):  # a year that Python lacks
        return text.removesuffix(" UTC").rstrip("0")


def _agree(left: object, right: object, tolerance: Tolerance) -> bool:
    if isinstance(left, datetime) and isinstance(right, datetime):
        return abs(left - right) < _MILLISECOND
    if isinstance(left, float) and isinstance(right, float):
        close = math.isclose(left, right, rel_tol=max(tolerance.relative, _ROUNDING), abs_tol=tolerance.absolute)
        return close or (math.isnan(left) and math.isnan(right))
    return left == right
