"""Where the hybrid Julian calendar of older writers departs from the Gregorian one that Iceberg uses."""

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import INT96S, Column, Kind, Stored
from icelift.formats.footer import Layout, Statistics
from icelift.formats.writer_signs import FIRST_GREGORIAN_DAY

# From these values on the two agree: 1582-10-15 in days, and 1900-01-01 in microseconds.
JULIAN_LIMITS = {Kind.DATE: FIRST_GREGORIAN_DAY, Kind.TIMESTAMPTZ: -2_208_988_800_000_000}
_JULIAN_MARCH_OF_YEAR_0 = -719_470
_MICROS_PER_DAY = 86_400_000_000


def in_julian_calendar(column: Column, layout: Layout) -> bool:
    if column.kind not in JULIAN_LIMITS or column.stored in (Stored.NANOS, Stored.WALL_CLOCK):
        return False
    if column.stored in INT96S:
        return layout.julian_int96
    return layout.julian_dates and (column.kind is Kind.DATE or not layout.rebases_by_day)


def may_be_julian(column: Column, layout: Layout, statistics: Statistics) -> bool:
    """Whether it may hold a value on which the two calendars differ."""
    if not in_julian_calendar(column, layout) or statistics.all_null:
        return False
    return not (isinstance(statistics.lower, int) and statistics.lower >= JULIAN_LIMITS[column.kind])


def in_gregorian_calendar(array: pa.Array, column: Column, layout: Layout) -> pa.Array:
    """Dates or instants, with the year, month and day that their writer meant. Raises ValueError if Arrow cannot."""
    if not in_julian_calendar(column, layout):
        return array
    is_date = column.kind is Kind.DATE
    bare_type = pa.int32() if is_date else pa.int64()
    numbers = array.cast(bare_type).cast(pa.int64())
    if (lowest := pc.min(numbers).as_py()) is None or lowest >= JULIAN_LIMITS[column.kind]:
        return array
    if not (layout.rebases_by_day or (is_date and layout.format == "parquet")):
        raise ValueError(
            f"{column.name!r} holds old dates in the Julian calendar, which only Spark can convert, and Spark cannot "
            "safely read the rest of it. Its own engine can write it again with default settings"
        )
    per_day = 1 if is_date else _MICROS_PER_DAY
    shifts = _days_ahead(_floor(numbers, per_day))
    return pc.subtract(numbers, pc.multiply(shifts, per_day)).cast(bare_type).cast(array.type)


def _days_ahead(days: pa.Array) -> pa.Array:
    """By how much a Julian date falls later than its Gregorian namesake. Years start in March, after the leap day."""
    years = _floor(pc.add(pc.multiply(pc.subtract(days, _JULIAN_MARCH_OF_YEAR_0), 4), 3), 1461)
    ahead = pc.subtract(pc.subtract(_floor(years, 100), _floor(years, 400)), 2)
    return pc.if_else(pc.less(days, JULIAN_LIMITS[Kind.DATE]), ahead, 0)


def _floor(numbers: pa.Array, divisor: int) -> pa.Array:
    return pc.divide(pc.subtract(numbers, pc.if_else(pc.less(numbers, 0), divisor - 1, 0)), divisor)
