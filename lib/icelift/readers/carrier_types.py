"""The types in which a file's values reach Spark unharmed, and the SQL that gives them their meaning back."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from icelift.core.columns import INT96S, MAX_PRECISION, TIMESTAMPS, Column, Kind, Stored, Unit
from icelift.spark import sql

_INT96_PARTS = (Column("at", Kind.TIMESTAMPTZ), Column("nanos", Kind.LONG))


class Decoded(NamedTuple):
    """SQL for a value in its logical type, from its carrier."""

    value: str
    column: Column
    has_nanoseconds: str | None = None  # true where `value` had to drop digits


def carrier(column: Column) -> Column:
    if column.nested:
        return column.with_children(carrier(child) for child in column.children if child.kind is not Kind.UNSUPPORTED)
    if column.stored is Stored.INT96_NANOS:
        return Column(column.name, Kind.STRUCT, _INT96_PARTS)
    if column.stored is Stored.NANOS or column.kind is Kind.TIME:
        return Column(column.name, Kind.INT if column.stored is Stored.MILLIS else Kind.LONG)
    if column.kind is Kind.UUID or column.unit is Unit.MIXED:
        return Column(column.name, Kind.BINARY)
    if column.kind is Kind.INTERVAL:
        return Column(column.name, Kind.INT if column.unit is Unit.MONTHS else Kind.LONG)
    if column.kind is Kind.VOID or is_too_wide(column) or column.stored is Stored.WALL_CLOCK:
        return Column(column.name, Kind.STRING)
    return column


def decode(value: str, column: Column, timezone: str) -> Decoded:
    """`value` is a scalar in its carrier type."""
    nanoseconds = None
    if column.stored is Stored.INT96_NANOS:
        value, nanoseconds = f"{value}.`at`", f"{value}.nanos != 0"
    elif column.stored is Stored.NANOS:
        value, nanoseconds = f"({value} div 1000 - if({value} % 1000 < 0, 1, 0))", f"{value} % 1000 != 0"
        if column.kind in TIMESTAMPS:
            value = sql.decoded(value, column)
    elif column.stored is Stored.WALL_CLOCK:
        value, nanoseconds = f"try_cast({value} as timestamp)", f"{value} rlike '[.][0-9]{{6}}0*[1-9]'"
    elif column.kind is Kind.TIME and column.stored is Stored.MILLIS:
        value = f"({value} * 1000L)"
    elif column.width and column.stored is Stored.ANNOTATED:  # ORC's CHAR, which Spark's reader trims
        value = padded(value, column.width)
    elif column.kind is Kind.UUID:
        value = uuid_text(value)
    elif is_too_wide(column):
        column = replace(column, kind=Kind.STRING, precision=0, scale=0, stored=Stored.TEXT)
    if column.stored in (*INT96S, Stored.WALL_CLOCK):
        value = from_local_time(value, timezone)
    return Decoded(value, column, nanoseconds)


def padded(text: str, width: int) -> str:
    return f"if(length({text}) < {width}, rpad({text}, {width}, ' '), {text})"


def uuid_text(raw: str) -> str:
    return f"regexp_replace(lower(hex({raw})), '^(.{{8}})(.{{4}})(.{{4}})(.{{4}})', '$1-$2-$3-$4-')"


def from_local_time(value: str, timezone: str) -> str:
    return value if timezone == "UTC" else f"to_utc_timestamp({value}, {sql.text(timezone)})"


def is_too_wide(column: Column) -> bool:
    return column.kind is Kind.DECIMAL and column.precision > MAX_PRECISION
