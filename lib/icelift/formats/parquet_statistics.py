"""A Parquet column's statistics over all row groups, with bounds only where they can be trusted."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from icelift.core.columns import FLOATS, Column, Kind, Stored
from icelift.core.values import Value
from icelift.formats.footer import Statistics
from icelift.formats.parquet_schema import BOOLEAN, BYTE_ARRAY, DOUBLE, FIXED, FLOAT, INT32, INT64

Decoder = Callable[[bytes], Value]

_FORMATS = {BOOLEAN: "<?", INT32: "<i", INT64: "<q", FLOAT: "<f", DOUBLE: "<d"}
_VERSION = re.compile(r"(parquet-mr|parquet-cpp(?:-arrow)?) version (\d+)\.(\d+)")
_MICROS_PER_UNIT = {Stored.MILLIS: 1000, Stored.PLAIN: 1}


class Writer(NamedTuple):
    """What the writer's version says about its statistics."""

    shows_nan: bool  # a NaN spoils or removes the bounds, so sound bounds prove that there is none
    sorts_decimal_bytes: bool


def writer_of(created_by: str) -> Writer:
    match = _VERSION.match(created_by)
    name, version = (match[1], (int(match[2]), int(match[3]))) if match else ("", (0, 0))
    return Writer(
        shows_nan=name == "parquet-mr" and version >= (1, 10),
        # Arrow compared the bytes of negative decimals wrongly until 4.0.
        sorts_decimal_bytes=not (name.startswith("parquet-cpp") and version < (4, 0)),
    )


def decoder_for(column: Column, physical: int, writer: Writer) -> Decoder | None:
    """How to read this column's bounds as Iceberg values, or None if they are of no use."""
    if column.stored not in _MICROS_PER_UNIT or column.kind in (Kind.VOID, Kind.UNSUPPORTED, Kind.TIME):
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
    column: Column
    physical: int
    never_null: bool
    decode: Decoder | None


def merge_statistics(leaf: Leaf, chunks: Sequence[Any], ordered: bool, writer: Writer) -> Statistics:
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
    # Engines disagree on where NaN sorts, so a column that may hold one gets no bounds.
    if not bounds or (floating and nans != 0):
        return Statistics(size, values, nulls, nans if floating else None, None, None)
    lower, upper = min(bounds), max(bounds)
    if floating:
        lower, upper = lower or -0.0, upper or 0.0
    return Statistics(size, values, nulls, nans if floating else None, lower, upper)


def doubtful_bounds(leaf: Leaf, chunk: Any, ordered: bool, writer: Writer) -> tuple[bytes, bytes] | None:
    """Bounds that may be in the wrong order. DuckDB and Arrow skip row groups by them, whatever a manifest says."""
    stats = chunk.statistics
    if leaf.physical not in (BYTE_ARRAY, FIXED) or stats is None:
        return None
    low, high = stats.min, stats.max
    if low is None or high is None:
        low, high, ordered = stats.signed_min, stats.signed_max, False
    sound = ordered and (writer.sorts_decimal_bytes or leaf.column.kind is not Kind.DECIMAL)
    return None if sound or low is None or high is None or low == high else (low, high)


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
