"""A Parquet column's statistics over all row groups, with bounds only where they can be trusted."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from icelift.core.columns import FLOATS, Column, Kind, Stored
from icelift.core.values import Value
from icelift.formats.footer import Statistics
from icelift.formats.parquet_schema import BOOLEAN, BYTE_ARRAY, DOUBLE, FIXED, FLOAT, INT32, INT64
from icelift.formats.writer_signs import Habits

Decoder = Callable[[bytes], Value]

_FORMATS = {BOOLEAN: "<?", INT32: "<i", INT64: "<q", FLOAT: "<f", DOUBLE: "<d"}
_MICROS_PER_UNIT = {Stored.MILLIS: 1000, Stored.PLAIN: 1}


def decoder_for(column: Column, physical: int, writer: Habits) -> Decoder | None:
    """How to read this column's bounds as Iceberg values, or None if they are of no use."""
    if column.stored not in _MICROS_PER_UNIT or column.kind in (Kind.VOID, Kind.UNSUPPORTED, Kind.TIME, Kind.INTERVAL):
        return None
    if physical in (BYTE_ARRAY, FIXED):
        if column.kind is not Kind.DECIMAL:
            return bytes  # text stays bytes until it is cut to length, since a writer may cut inside a character
        if not writer.sorts_decimal_bytes:
            return None
        return lambda raw: Decimal(f"{int.from_bytes(raw, 'big', signed=True)}e-{column.scale}")
    unpack = struct.Struct(_FORMATS[physical]).unpack
    if column.kind is Kind.DECIMAL:
        return lambda raw: Decimal(f"{unpack(raw)[0]}e-{column.scale}")
    if column.stored is Stored.MILLIS:
        return lambda raw: unpack(raw)[0] * _MICROS_PER_UNIT[Stored.MILLIS]
    return lambda raw: unpack(raw)[0]


class Leaf(NamedTuple):
    """A leaf column, with what it takes to read and to trust its statistics."""

    column: Column
    physical: int
    never_null: bool
    decode: Decoder | None
    suspect: bool = False  # its writer is known to get such a column's statistics wrong


def merge_statistics(leaf: Leaf, chunks: Sequence[Any], ordered: bool, writer: Habits) -> Statistics:
    """`ordered` says that the footer declares the sort order behind the newer minimum and maximum fields."""
    size = values = 0
    nulls: int | None = 0
    nans: int | None = 0
    bounds: list[Any] | None = [] if leaf.decode else None
    floating = leaf.column.kind in FLOATS
    for chunk in chunks:
        size += chunk.size
        values += chunk.values
        stats = chunk.statistics
        chunk_nulls = 0 if leaf.never_null else stats.nulls if stats else None
        known = chunk_nulls is not None and 0 <= chunk_nulls <= chunk.values
        nulls = nulls + chunk_nulls if nulls is not None and known else None  # type: ignore[operator]
        if chunk_nulls == chunk.values:
            continue
        pair = _chunk_bounds(leaf, stats, ordered) if stats else None
        if floating:
            chunk_nans = stats.nans if stats and stats.nans is not None else 0 if pair and writer.shows_nan else None
            nans = None if nans is None or chunk_nans is None else nans + chunk_nans
        if pair and bounds is not None:
            bounds += pair
        else:
            bounds = None
    if leaf.suspect:
        counts_nulls = leaf.never_null or not writer.stale_categorical_statistics
        return Statistics(size, values, nulls if counts_nulls else None, None, None, None)
    # Engines disagree on where NaN sorts, so a column that may hold one gets no bounds.
    if not bounds or (floating and nans != 0):
        return Statistics(size, values, nulls, nans if floating else None, None, None)
    lower, upper = min(bounds), max(bounds)
    if floating:
        lower, upper = lower or -0.0, upper or 0.0
    return Statistics(size, values, nulls, nans if floating else None, lower, upper)


def doubtful_claims(
    leaf: Leaf, chunk: Any, ordered: bool, writer: Habits
) -> tuple[Value | None, Value | None, int | None] | None:
    """Bounds and a null count that may be wrong. DuckDB and Arrow skip row groups by them, whatever a manifest says."""
    if (stats := chunk.statistics) is None:
        return None
    low, high = stats.min, stats.max
    if low is None or high is None:
        low, high, ordered = stats.signed_min, stats.signed_max, False
    sound = ordered and (writer.sorts_decimal_bytes or leaf.column.kind is not Kind.DECIMAL)
    if not leaf.suspect and (sound or low is None or high is None or low == high):
        return None
    decode = decoder_for(leaf.column, leaf.physical, Habits())
    with suppress(struct.error):
        if decode and low is not None and high is not None:
            return decode(low), decode(high), stats.nulls
    return None, None, stats.nulls


def _chunk_bounds(leaf: Leaf, stats: Any, ordered: bool) -> tuple[Value, Value] | None:
    if leaf.decode is None:
        return None
    # Without a declared order, bytes were compared as signed: right only where both ends are equal.
    numeric = leaf.physical not in (BYTE_ARRAY, FIXED)
    low, high = stats.min, stats.max
    if low is None or high is None:
        low, high, ordered = stats.signed_min, stats.signed_max, False
    if low is None or high is None or not (numeric or ordered or low == high):
        return None
    try:
        pair: tuple[Any, Any] = leaf.decode(low), leaf.decode(high)
    except struct.error:
        return None
    if leaf.column.kind in FLOATS and any(map(math.isnan, pair)):
        return None
    return pair if pair[0] <= pair[1] else None
