"""The value of a SQL expression that names no column."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

from dateutil.relativedelta import relativedelta
from sqlglot import exp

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
TO_DATE = (exp.Date, exp.TsOrDsToDate, exp.DateStrToDate)


def constant_of(node: exp.Expr, now: datetime) -> Constant | None:
    """None where it cannot be worked out."""
    with suppress(ValueError, ArithmeticError, TypeError):
        return _value(node, now)
    return None


def as_time(value: Constant | None) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip().removesuffix(" UTC"))
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def midnight(moment: date) -> datetime:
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
            return midnight(now)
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
        return midnight(as_time(value))
    if to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return as_time(value)
    return value if to.is_type(*exp.DataType.TEXT_TYPES) else Decimal(str(value))


def _arithmetic(node: exp.Expr, now: datetime) -> Constant:
    if isinstance(node, exp.Neg):
        return -_number(node.this, now)
    if isinstance(node, exp.Mul):
        return _number(node.this, now) * _number(node.expression, now)
    left, right, sign = _value(node.this, now), node.expression, 1 if isinstance(node, exp.Add) else -1
    if isinstance(right, exp.Interval):
        return shifted(left, sign * _number(right.this, now), right.text("unit"))
    step = sign * _number(right, now)
    return left + step if isinstance(left, Decimal) else shifted(left, step, "day")


def _time_function(node: exp.Expr, now: datetime) -> datetime:
    match node:
        case exp.DateAdd() | exp.TsOrDsAdd() | exp.TimestampAdd() | exp.DateSub():
            step = _number(node.expression, now) * (-1 if isinstance(node, exp.DateSub) else 1)
            return shifted(_value(node.this, now), step, node.text("unit") or "day")
        case exp.AddMonths():
            return shifted(_value(node.this, now), _number(node.expression, now), "month")
        case exp.DateTrunc() | exp.TimestampTrunc():
            return _truncated(as_time(_value(node.this, now)), node.text("unit"))
    if not isinstance(node, (*TO_DATE, *_TO_TIME)):
        raise ValueError("not a constant")
    value, is_date = _value(node.this, now), isinstance(node, TO_DATE)
    if pattern := node.text("format"):
        pattern = pattern.replace("strict", "").replace("%-", "%").replace("%T", "%H:%M:%S")
        value, is_date = datetime.strptime(str(value), pattern), is_date or isinstance(node, exp.StrToDate)
    return midnight(as_time(value)) if is_date else as_time(value)


def _truncated(moment: datetime, unit: str) -> datetime:
    kept = ("year", "month", "day", "hour").index(unit.lower()) + 1
    year, month, day, hour = *moment.timetuple()[:kept], *(1, 1, 1, 0)[kept:]
    return datetime(year, month, day, hour)


def shifted(value: Constant, amount: Decimal, unit: str) -> datetime:
    name = _UNITS[_UNITS.index(unit.lower().removesuffix("s"))]
    return as_time(value) + relativedelta(**{f"{name}s": int(amount)})  # type: ignore[arg-type]
