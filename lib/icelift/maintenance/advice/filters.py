"""The part of a SQL condition by which Iceberg can skip files."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple, cast

from pyiceberg import expressions as iceberg
from pyiceberg.expressions import BooleanExpression
from sqlglot import exp

from icelift.core.columns import BYTES, FLOATS, Column, Kind, Path, dotted
from icelift.core.iceberg_types import iceberg_type
from icelift.maintenance.advice.constants import TO_DATE, Constant, as_time, constant_of, midnight, shifted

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
        found, pattern = self.column_of(node.this), constant_of(node.expression, self.now)
        if not (found and found[1].kind is Kind.STRING and isinstance(pattern, str)):
            return EVERYTHING
        if not (prefix := pattern.rstrip("%")) or set(prefix) & set("%_\\"):
            return EVERYTHING
        starts_with: Any = iceberg.StartsWith
        return Filter(starts_with(dotted(found[0]), prefix), ranged=frozenset([found[0]]))

    def _test(self, term: exp.Expr, operator: str, other: exp.Expr) -> Filter:
        if (value := constant_of(other, self.now)) is None:
            return EVERYTHING
        term = term.unnest()
        with suppress(ValueError, ArithmeticError, TypeError):
            if found := self.column_of(term):
                return _compared(*found, operator, value)
            if self.unwraps_years and isinstance(term, exp.Year) and (found := self._time_in(term.this)):
                year = int(Decimal(str(value)))
                return _within(*found, operator, datetime(year, 1, 1), datetime(year + 1, 1, 1))
            if self.unwraps_years and isinstance(term, _TRUNCATIONS) and (found := self._time_in(term.this)):
                return _within(*found, operator, as_time(value), shifted(value, Decimal(1), term.text("unit")))
            if _is_to_date(term) and (found := self._time_in(term)):
                day = midnight(as_time(value))
                return _within(*found, operator, day, day + timedelta(days=1))
        return EVERYTHING

    def _time_in(self, term: exp.Expr) -> tuple[Path, Column] | None:
        found = self.column_of(term.this if _is_to_date(term) else term)
        return found if found and found[1].kind in TIMES else None


def _is_to_date(term: exp.Expr) -> bool:
    return isinstance(term, TO_DATE) or (isinstance(term, exp.Cast) and term.to.is_type("date"))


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
        moment = as_time(value)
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
