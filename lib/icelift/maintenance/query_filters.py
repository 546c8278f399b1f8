"""The part of a SQL condition by which Iceberg can skip files, with its constant expressions worked out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple, cast

from dateutil.relativedelta import relativedelta
from pyiceberg import expressions as iceberg
from pyiceberg.expressions import BooleanExpression
from sqlglot import exp

from icelift.core.columns import BYTES, FLOATS, Column, Kind, Path, dotted
from icelift.core.iceberg_types import iceberg_type

TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_OPERATORS: Mapping[type, str] = {
    exp.EQ: "=",
    exp.NullSafeEQ: "=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_TRUNCATIONS = (exp.DateTrunc, exp.TimestampTrunc)
_FLIPPED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_PREDICATES: Mapping[str, Any] = {
    "=": iceberg.EqualTo,
    "<": iceberg.LessThan,
    "<=": iceberg.LessThanOrEqual,
    ">": iceberg.GreaterThan,
    ">=": iceberg.GreaterThanOrEqual,
}

Constant = bool | Decimal | str | datetime  # a date is its midnight, and a time is in UTC
_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")
_TO_TIME = (
    exp.StrToDate,
    exp.StrToTime,
    exp.TimeStrToTime,
    exp.TsOrDsToTimestamp,
    exp.Timestamp,
    exp.FromISO8601Timestamp,
)
_TO_DATE = (exp.Date, exp.TsOrDsToDate, exp.DateStrToDate)


class Filter(NamedTuple):
    """A condition as Iceberg's planner takes it, and the columns that it tests."""

    expression: BooleanExpression
    equal: frozenset[Path] = frozenset()  # the columns that it looks values up in
    ranged: frozenset[Path] = frozenset()

    def joined(self, other: Filter, by: Callable[[Any, Any], BooleanExpression]) -> Filter:
        expression = by(self.expression, other.expression)
        if expression == EVERYTHING.expression:
            return EVERYTHING
        return Filter(expression, self.equal | other.equal, self.ranged | other.ranged)


EVERYTHING = Filter(iceberg.AlwaysTrue())


def all_of(filters: list[Filter]) -> Filter:
    return reduce(lambda left, right: left.joined(right, iceberg.And), filters, EVERYTHING)


def any_of(filters: list[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    return any_of(filters[: len(filters) // 2]).joined(any_of(filters[len(filters) // 2 :]), iceberg.Or)


@dataclass(frozen=True)
class Translator:
    """Turns a SQL condition into the filter that an engine would hand to Iceberg."""

    column_of: Callable[[exp.Expr], tuple[Path, Column] | None]  # if the node is a column of the table
    now: datetime
    unwraps_years: bool  # Trino skips files by year(ts) and date_trunc, and Spark does not

    def filter_of(self, node: exp.Expr) -> Filter:
        """What cannot be translated lets every file through."""
        match node:
            case exp.Paren():
                return self.filter_of(node.this)
            case exp.And():
                return all_of(list(map(self.filter_of, node.flatten())))
            case exp.Or():
                return any_of(list(map(self.filter_of, node.flatten())))
            case exp.Between():
                return all_of(
                    [self._test(node.this, op, node.args[end]) for op, end in ((">=", "low"), ("<=", "high"))]
                )
            case exp.In() if node.expressions:
                return any_of([self._test(node.this, "=", value) for value in node.expressions])
            case exp.Is() if isinstance(node.expression, exp.Null) and not node.args.get("negate"):
                found, is_null = self.column_of(node.this), cast(Any, iceberg.IsNull)
                # After an outer join it also finds the rows that had no partner.
                if found and not any(join.side for join in node.root().find_all(exp.Join)):
                    return Filter(is_null(dotted(found[0])), ranged=frozenset([found[0]]))
            case exp.Like() if not node.args.get("negate") and not isinstance(node.parent, exp.Escape):
                return self._prefix(node)
        if operator := _OPERATORS.get(type(node)):
            sides = node.this, node.expression
            return all_of(
                [self._test(sides[0], operator, sides[1]), self._test(sides[1], _FLIPPED[operator], sides[0])]
            )
        return EVERYTHING

    def _prefix(self, node: exp.Like) -> Filter:
        found, pattern = self.column_of(node.this), _constant_of(node.expression, self.now)
        if not (found and found[1].kind is Kind.STRING and isinstance(pattern, str)):
            return EVERYTHING
        if not (prefix := pattern.rstrip("%")) or set(prefix) & set("%_\\"):
            return EVERYTHING
        starts_with: Any = iceberg.StartsWith
        return Filter(starts_with(dotted(found[0]), prefix), ranged=frozenset([found[0]]))

    def _test(self, term: exp.Expr, operator: str, other: exp.Expr) -> Filter:
        if (value := _constant_of(other, self.now)) is None:
            return EVERYTHING
        term = term.unnest()
        with suppress(ValueError, ArithmeticError, TypeError):
            if found := self.column_of(term):
                return _compared(*found, operator, value)
            if self.unwraps_years and isinstance(term, exp.Year) and (found := self._time_in(term.this)):
                year = int(Decimal(str(value)))
                return _within(*found, operator, datetime(year, 1, 1), datetime(year + 1, 1, 1))
            if self.unwraps_years and isinstance(term, _TRUNCATIONS) and (found := self._time_in(term.this)):
                return _within(*found, operator, _as_time(value), _shifted(value, Decimal(1), term.text("unit")))
            if _is_to_date(term) and (found := self._time_in(term)):
                day = _midnight(_as_time(value))
                return _within(*found, operator, day, day + timedelta(days=1))
        return EVERYTHING

    def _time_in(self, term: exp.Expr) -> tuple[Path, Column] | None:
        found = self.column_of(term.this if _is_to_date(term) else term)
        return found if found and found[1].kind in TIMES else None


def _is_to_date(term: exp.Expr) -> bool:
    return isinstance(term, _TO_DATE) or (isinstance(term, exp.Cast) and term.to.is_type("date"))


def _within(path: Path, column: Column, operator: str, start: datetime, end: datetime) -> Filter:
    """For a function that gives one value from `start` up to `end`."""
    bounds = {"=": [(">=", start), ("<", end)], "<": [("<", start)], "<=": [("<", end)], ">": [(">=", end)]}
    return all_of([_compared(path, column, *bound) for bound in bounds.get(operator, [(">=", start)])])


def _compared(path: Path, column: Column, operator: str, value: Constant) -> Filter:
    if column.kind in (Kind.INT, Kind.LONG) and (number := Decimal(str(value))) % 1:
        value = Decimal(math.ceil(number) if operator in ("<", ">=") else math.floor(number))
    predicate = _PREDICATES[operator](dotted(path), _typed(value, column))
    predicate.literal.to(iceberg_type(column))  # raises if it does not fit
    is_look_up = operator == "=" and column.kind not in TIMES
    return Filter(predicate, frozenset([path] if is_look_up else []), frozenset([] if is_look_up else [path]))


def _typed(value: Constant, column: Column) -> object:
    if column.kind in TIMES:
        moment = _as_time(value)
        if column.kind is Kind.DATE:
            return moment.date().isoformat()
        return moment.isoformat() + ("+00:00" if column.kind is Kind.TIMESTAMPTZ else "")
    if column.kind in (Kind.INT, Kind.LONG):
        return int(Decimal(str(value)))
    if column.kind is Kind.DECIMAL:
        return round(Decimal(str(value)), column.scale)
    if column.kind in FLOATS:
        return float(str(value))
    if isinstance(value, Decimal) or column.kind in (*BYTES, Kind.UUID):  # the engine casts the column
        raise ValueError("not comparable")
    return value.date().isoformat() if isinstance(value, datetime) else value


def _constant_of(node: exp.Expr, now: datetime) -> Constant | None:
    """None where it cannot be worked out."""
    with suppress(ValueError, ArithmeticError, TypeError):
        return _value(node, now)
    return None


def _as_time(value: Constant | None) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip().removesuffix(" UTC"))
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _midnight(moment: date) -> datetime:
    return datetime.combine(moment, time())


def _value(node: exp.Expr, now: datetime) -> Constant:
    match node:
        case exp.Literal():
            return node.name if node.is_string else Decimal(node.name)
        case exp.Boolean():
            return bool(node.this)
        case exp.Paren():
            return _value(node.this, now)
        case exp.CurrentDate():
            return _midnight(now)
        case exp.CurrentTimestamp() | exp.Localtimestamp():
            return now
        case exp.Cast():
            return _cast(_value(node.this, now), node.to)
        case exp.Neg() | exp.Add() | exp.Sub() | exp.Mul():
            return _arithmetic(node, now)
    return _time_function(node, now)


def _number(node: exp.Expr, now: datetime) -> Decimal:
    return Decimal(str(_value(node, now)))


def _cast(value: Constant, to: exp.DataType) -> Constant:
    if to.is_type("date"):
        return _midnight(_as_time(value))
    if to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return _as_time(value)
    return value if to.is_type(*exp.DataType.TEXT_TYPES) else Decimal(str(value))


def _arithmetic(node: exp.Expr, now: datetime) -> Constant:
    if isinstance(node, exp.Neg):
        return -_number(node.this, now)
    if isinstance(node, exp.Mul):
        return _number(node.this, now) * _number(node.expression, now)
    left, right, sign = _value(node.this, now), node.expression, 1 if isinstance(node, exp.Add) else -1
    if isinstance(right, exp.Interval):
        return _shifted(left, sign * _number(right.this, now), right.text("unit"))
    step = sign * _number(right, now)
    return left + step if isinstance(left, Decimal) else _shifted(left, step, "day")


def _time_function(node: exp.Expr, now: datetime) -> datetime:
    match node:
        case exp.DateAdd() | exp.TsOrDsAdd() | exp.TimestampAdd() | exp.DateSub():
            step = _number(node.expression, now) * (-1 if isinstance(node, exp.DateSub) else 1)
            return _shifted(_value(node.this, now), step, node.text("unit") or "day")
        case exp.AddMonths():
            return _shifted(_value(node.this, now), _number(node.expression, now), "month")
        case exp.DateTrunc() | exp.TimestampTrunc():
            return _truncated(_as_time(_value(node.this, now)), node.text("unit"))
    if not isinstance(node, (*_TO_DATE, *_TO_TIME)):
        raise ValueError("not a constant")
    value, is_date = _value(node.this, now), isinstance(node, _TO_DATE)
    if pattern := node.text("format"):
        pattern = pattern.replace("strict", "").replace("%-", "%").replace("%T", "%H:%M:%S")
        value, is_date = datetime.strptime(str(value), pattern), is_date or isinstance(node, exp.StrToDate)
    return _midnight(_as_time(value)) if is_date else _as_time(value)


def _truncated(moment: datetime, unit: str) -> datetime:
    kept = ("year", "month", "day", "hour").index(unit.lower()) + 1
    year, month, day, hour = *moment.timetuple()[:kept], *(1, 1, 1, 0)[kept:]
    return datetime(year, month, day, hour)


def _shifted(value: Constant, amount: Decimal, unit: str) -> datetime:
    name = _UNITS[_UNITS.index(unit.lower().removesuffix("s"))]
    return _as_time(value) + relativedelta(**{f"{name}s": int(amount)})  # type: ignore[arg-type]
