"""Partitions as conditions on a row's own columns, which readers can skip files by."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any

from icelift.core.columns import FLOATS, NUMBERS, TEMPORAL, Kind, fold
from icelift.core.errors import UsageError
from icelift.planning.partitioning import Arrangement, Bound
from icelift.readers.partitions import Key
from icelift.spark import sql

_PERIODS = ("year", "month", "day", "hour")
_TIME_NAME = re.compile(r"(.*[_.])?(year|yyyy|yr|month|mm|day|dd|hour|hh|hr|date|dt|ds|ymd|week|ts|time)([_.].*)?")
_MICROSECONDS_PER_HOUR = 3_600_000_000


def holding(arrangement: Arrangement, partitions: Collection[Key]) -> str:
    """True for the rows of these partitions, and for no others."""
    return sql.any_of([f"({' and '.join(map(_equal, arrangement.partition, key))})" for key in partitions])


def latest(arrangement: Arrangement, partitions: Sequence[Key], count: int) -> str | None:
    """True from the last `count` periods on, and so also for newer ones that only the source has. None for all."""
    positions = _time_fields(arrangement)
    bounds = [arrangement.partition[position] for position in positions]
    periods = {tuple(key[position] for position in positions) for key in partitions}
    dated = [tuple(map(str, period)) for period in periods if None not in period]
    if len(dated) <= count:
        return None
    numeric = [_is_numeric(bound, [period[index] for period in dated]) for index, bound in enumerate(bounds)]
    orders: list[Callable[[str], Any]] = [Decimal if is_number else str for is_number in numeric]
    first = sorted(dated, key=lambda period: [order(text) for order, text in zip(orders, period, strict=True)])[-count]
    condition = ""
    for bound, text, is_number in reversed(list(zip(bounds, first, numeric, strict=True))):
        at_least, above = _from(bound, text, is_number)
        condition = f"({above} or ({at_least} and {condition}))" if condition else at_least
    return condition


def _time_fields(arrangement: Arrangement) -> list[int]:
    ordered = {
        index: bound
        for index, bound in enumerate(arrangement.partition)
        if bound.term.transform not in ("bucket", "void") and bound.column.kind not in FLOATS
    }
    if not ordered:
        raise UsageError("--recent needs a table whose partitions have an order, such as days. Use --where.")
    timed = [i for i, b in ordered.items() if b.column.kind in TEMPORAL or _TIME_NAME.fullmatch(fold(b.term.path[-1]))]
    return timed or list(ordered)[:1]


def _is_numeric(bound: Bound, texts: Sequence[str]) -> bool:
    if bound.result.kind in NUMBERS | TEMPORAL:
        return True
    return bound.result.kind is Kind.STRING and all(re.fullmatch("[0-9]{1,18}", text) for text in texts)


def _from(bound: Bound, text: str, is_number: bool) -> tuple[str, str]:
    """Conditions for this value or a later one, and for a later one."""
    value = sql.path(bound.term.path)
    if bound.term.transform in _PERIODS:
        return f"{value} >= {_start(bound, int(text))}", f"{value} >= {_start(bound, int(text) + 1)}"
    if is_number and bound.result.kind is Kind.STRING:  # as text, 10 would come before 9
        return f"try_cast({bound.sql} as bigint) >= {int(text)}", f"try_cast({bound.sql} as bigint) > {int(text)}"
    literal = sql.decoded(sql.text(text), bound.result)
    return f"{value} >= {literal}", f"{bound.sql} > {literal}"


def _equal(bound: Bound, text: str | None) -> str:
    value = sql.path(bound.term.path)
    if bound.term.transform == "void":
        return "true"
    if text is None:
        return f"{value} is null"
    if bound.column.kind in FLOATS:  # as text, which tells 0.0 from -0.0
        return f"cast({value} as string) = cast({sql.decoded(sql.text(text), bound.result)} as string)"
    if bound.term.transform in _PERIODS:
        return f"{value} >= {_start(bound, int(text))} and {value} < {_start(bound, int(text) + 1)}"
    return f"{bound.sql} = {sql.decoded(sql.text(text), bound.result)}"


def _start(bound: Bound, period: int) -> str:
    """Periods count from 1970."""
    moment = {
        "year": f"make_date({1970 + period}, 1, 1)",
        "month": f"make_date({1970 + period // 12}, {period % 12 + 1}, 1)",
        "day": f"date_from_unix_date({period})",
        "hour": f"timestamp_micros({period * _MICROSECONDS_PER_HOUR})",
    }[bound.term.transform]
    return f"cast({moment} as {sql.type_of(bound.column)})"
