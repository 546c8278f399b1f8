"""Where the hybrid Julian calendar of older writers departs from the Gregorian one that Iceberg uses."""

from icelift.core.columns import INT96S, Column, Kind, Stored
from icelift.formats.footer import Layout

# From these values on the two agree: 1582-10-15 in days, and 1900-01-01 in microseconds.
JULIAN_LIMITS = {Kind.DATE: -141_427, Kind.TIMESTAMPTZ: -2_208_988_800_000_000}


def in_julian_calendar(column: Column, layout: Layout) -> bool:
    if column.kind not in JULIAN_LIMITS or column.stored in (Stored.NANOS, Stored.WALL_CLOCK):
        return False
    return layout.julian_int96 if column.stored in INT96S else layout.julian_dates
