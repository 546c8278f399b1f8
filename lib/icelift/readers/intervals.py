"""SQL that turns an interval or a duration into what a table can hold: a count of one unit, or text."""

from __future__ import annotations

from typing import NamedTuple

from icelift.core.columns import Column, Kind, Unit

_NANOS = {Unit.SECONDS: 10**9, Unit.MILLIS: 10**6, Unit.MICROS: 10**3, Unit.NANOS: 1}
_COUNT, _TEXT = Column("", Kind.LONG), Column("", Kind.STRING)


class Counted(NamedTuple):
    value: str  # null where the unit cannot hold it
    column: Column
    has_nanoseconds: str | None = None  # true where `value` had to drop digits


def counted_for(x: str, source: Column, target: Column) -> Counted | None:
    """A target without a unit takes the number as it is. None between months and the units of a clock."""
    unit = source.unit
    if source.kind is Kind.INTERVAL and target.kind is Kind.STRING:
        return Counted(_iso_8601(x, unit), _TEXT)
    if unit is Unit.MIXED:  # a month has no length
        months, days, millis = _parts(x)
        x, unit = f"if({months} = 0, try_multiply({days} * 86400000 + {millis}, 1000), null)", Unit.MICROS
    if target.unit in (None, unit):
        return Counted(f"cast({x} as bigint)", _COUNT)
    if unit not in _NANOS or target.unit not in _NANOS:
        return None
    if _NANOS[unit] > _NANOS[target.unit]:
        return Counted(f"try_multiply({x}, {_NANOS[unit] // _NANOS[target.unit]}L)", _COUNT)
    divisor = _NANOS[target.unit] // _NANOS[unit]
    if target.unit is Unit.MICROS:
        return Counted(f"({x} div {divisor})", _COUNT, f"{x} % {divisor} != 0")
    return Counted(f"if({x} % {divisor} = 0, {x} div {divisor}, null)", _COUNT)


def _iso_8601(x: str, unit: Unit | None) -> str:
    if unit is Unit.MONTHS:
        return f"concat('P', {x}, 'M')"
    if unit is Unit.MIXED:
        months, days, millis = _parts(x)
        return f"concat('P', {months}, 'M', {days}, 'DT', {_seconds(millis, 3)}, 'S')"
    return f"concat('PT', {_seconds(x, 6)}, 'S')"


def _seconds(count: str, digits: int) -> str:
    return f"cast(cast({count} as decimal(19,0)) * {10**-digits:.{digits}f}BD as string)"


def _parts(x: str) -> list[str]:
    """Three little-endian numbers. Some writers sign them, and no unsigned one reaches that bit in earnest."""

    def number(start: int) -> str:
        digits = ", ".join(f"hex(substring({x}, {start + byte}, 1))" for byte in (4, 3, 2, 1))
        return f"shiftright(shiftleft(cast(conv(concat({digits}), 16, 10) as bigint), 32), 32)"

    return [number(start) for start in (0, 4, 8)]
