"""Reading with Arrow, for the files that Spark cannot read or would read with a silent loss."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from icelift.core.columns import BYTES, INT96S, Column, Kind, Stored, by_key, leaves
from icelift.core.units import KB, MB
from icelift.formats import text
from icelift.formats.footer import Digits, Layout
from icelift.formats.parquet_for_arrow import arrow_metadata
from icelift.readers.calendar import JULIAN_LIMITS, in_gregorian_calendar, in_julian_calendar
from icelift.readers.carrier_types import carrier, is_too_wide
from icelift.storage.base import Readable, Storage

_BATCH_BYTES = 16 * 1024 * 1024
_FIRST_BATCH_ROWS = 256
_WORST_BATCH_BYTES = 512 * MB
_MAX_BATCH_ROWS = 65_536
_BUFFERS_BYTES = 32 * MB  # for all columns, which would otherwise be read a whole row group at a time
_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.INT: pa.int32(),
    Kind.LONG: pa.int64(),
    Kind.FLOAT: pa.float32(),
    Kind.DOUBLE: pa.float64(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Kind.STRING: pa.string(),
    Kind.FIXED: pa.binary(),
    Kind.BINARY: pa.binary(),
}
_NANOSECOND_RANGE = 2**63 // 1000


class _Values(NamedTuple):
    """One column's values. INT96 fits neither 64-bit unit, so it is read twice: for its range, and its last digits."""

    array: pa.Array
    as_nanos: pa.Array


class Part(NamedTuple):
    """One of several even shares of a Parquet file's row groups."""

    number: int
    shares: int

    def of(self, groups: int) -> range:
        return range(groups * self.number // self.shares, groups * (self.number + 1) // self.shares)


WHOLE = Part(0, 1)


class _Selection(NamedTuple):
    """Where some columns lie in the files of one layout. To work that out takes as long as to decode a small file."""

    plain_types: list[pa.DataType | None]
    leaves: dict[str, list[int]]  # by the unit in which INT96 is read
    int96: set[str]
    of_bytes: list[int] | None  # the leaves with values of any length. None if there is a nested column


@lru_cache(maxsize=64)
def _selection(layout: Layout, wanted: tuple[Column, ...]) -> _Selection:
    names = {column.name for column in wanted}
    int96 = {column.name for column in wanted if any(leaf.stored in INT96S for leaf in leaves([column]))}
    owners = enumerate(column for column in layout.columns for _ in leaves([column]))
    chosen = {index: owner for index, owner in owners if owner.name in names}
    of_bytes = [index for index, owner in chosen.items() if owner.kind in (Kind.STRING, *BYTES)]
    return _Selection(
        [type_if_plain(column, layout) for column in wanted],
        {"us": list(chosen), "ns": [index for index, owner in chosen.items() if owner.name in int96]},
        int96,
        None if any(owner.nested for owner in chosen.values()) else of_bytes,
    )


def read_parquet(
    storage: Readable, path: str, size: int, layout: Layout, wanted: Sequence[Column], part: Part = WHOLE
) -> Iterator[tuple[int, list[pa.Array]]]:
    """Each batch's row count, and columns that the file has, in their carrier types."""
    types = _selection(layout, tuple(wanted)).plain_types
    for rows, columns in _read(storage, path, size, layout, wanted, part):
        yield (
            rows,
            [
                values.array if plain and values.array.type == plain else _carry(values, column, layout)
                for values, column, plain in zip(columns, wanted, types, strict=True)
            ],
        )


def type_if_plain(column: Column, layout: Layout) -> pa.DataType | None:
    """In which its values need nothing done to them. A small file's would cost more to carry than to decode."""
    is_plain = column.kind in (*_TYPES, Kind.DECIMAL) and carrier(column) is column
    return arrow_type(column) if is_plain and not in_julian_calendar(column, layout) else None


def read_batches(
    storage: Readable, path: str, size: int, layout: Layout, wanted: Sequence[Column]
) -> Iterator[tuple[int, list[pa.Array]]]:
    """Each batch's row count, and the wanted columns in their carrier types: null where the file lacks one."""
    keys = by_key(wanted)
    present = [column for column in layout.columns if column.key in keys]
    read = text.read_batches if layout.format in text.FORMATS else _read_orc if layout.format == "orc" else read_parquet
    for rows, arrays in read(storage, path, size, layout, present):
        found = {column.key: array for column, array in zip(present, arrays, strict=True)}
        yield rows, [found[c.key] if c.key in found else pa.nulls(rows, arrow_type(carrier(c))) for c in wanted]


def _read_orc(
    storage: Readable, path: str, size: int, layout: Layout, wanted: Sequence[Column]
) -> Iterator[tuple[int, list[pa.Array]]]:
    for rows, arrays in read_stripes(storage, path, layout, wanted):
        yield rows, [_carry(_Values(a, a), column, layout) for a, column in zip(arrays, wanted, strict=True)]


def has_other_padding(storage: Storage, path: str, size: int, layout: Layout, chars: Mapping[Column, Column]) -> bool:
    """Whether a value of these top-level CHAR columns is not padded, or not trimmed, as the table's column is."""
    wanted = [column for column in layout.columns if column in chars]
    for _, columns in _read(storage, path, size, layout, wanted):
        for values, column in zip(columns, wanted, strict=True):
            array, target = values.array, chars[column]
            differs = pc.ends_with(array, " ") if target.trimmed else pc.less(pc.utf8_length(array), target.width)
            if pc.any(differs).as_py():
                return True
    return False


def needed_digits(storage: Storage, path: str, size: int, layout: Layout) -> tuple[tuple[int, Digits], ...]:
    """By leaf, for the decimals that are declared wider than any table's, as BigQuery's BIGNUMERIC is."""
    found = {index: Digits() for index, leaf in enumerate(leaves(layout.columns)) if is_too_wide(leaf)}
    if not found:
        return ()
    with storage.open(path) as file:
        reader = pq.ParquetFile(file, metadata=arrow_metadata(storage, path, size, layout)).reader
        for index in found:
            for batch in reader.iter_batches(_MAX_BATCH_ROWS, range(reader.num_row_groups), [index], False):
                found[index] |= _digits(innermost(batch.column(0)))
    return tuple(found.items())


def innermost(values: pa.Array) -> pa.Array:
    """The one leaf of a column that was read by that leaf's index."""
    while values.type.num_fields:
        flat = values.values if pa.types.is_map(values.type) else values.flatten()
        values = flat[0] if isinstance(flat, list) else flat
    return values


def _digits(values: pa.Array) -> Digits:
    unscaled = pc.utf8_ltrim(values.view(pa.decimal256(values.type.precision, 0)).cast(pa.string()), "-0")
    unscaled = unscaled.filter(pc.not_equal(unscaled, ""))
    if not len(unscaled):
        return Digits()
    lengths, scale = pc.utf8_length(unscaled), values.type.scale
    zeros = pc.subtract(lengths, pc.utf8_length(pc.utf8_rtrim(unscaled, "0")))
    return Digits() | Digits(pc.max(lengths).as_py() - scale, scale - pc.min(zeros).as_py())


def arrow_type(column: Column) -> pa.DataType:
    children = [arrow_type(child) for child in column.children]
    if column.kind is Kind.STRUCT:
        return pa.struct(zip((child.name for child in column.children), children, strict=True))
    if column.nested:
        return pa.list_(*children) if column.kind is Kind.LIST else pa.map_(*children)
    return pa.decimal128(column.precision, column.scale) if column.kind is Kind.DECIMAL else _TYPES[column.kind]


def int96_is_portable(storage: Storage, path: str, size: int, layout: Layout) -> bool:
    """Whether every INT96 value is whole microseconds, and in the range of readers that use nanoseconds."""
    wanted = [column for column in layout.columns if any(leaf.stored in INT96S for leaf in leaves([column]))]
    earliest = JULIAN_LIMITS[Kind.TIMESTAMPTZ] if layout.julian_int96 else -_NANOSECOND_RANGE
    for _, columns in _read(storage, path, size, layout, wanted):
        for values, column in zip(columns, wanted, strict=True):
            for leaf in _int96_leaves(values, column):
                low, high = pc.min_max(leaf.array.cast(pa.int64())).as_py().values()
                if low is not None and (low < earliest or high >= _NANOSECOND_RANGE or pc.max(_nanos(leaf)).as_py()):
                    return False
    return True


def _read(
    storage: Readable, path: str, size: int, layout: Layout, wanted: Sequence[Column], part: Part = WHOLE
) -> Iterator[tuple[int, list[_Values]]]:
    metadata = arrow_metadata(storage, path, size, layout)
    _, selections, int96, of_bytes = _selection(layout, tuple(wanted))
    indices = selections["us"]
    groups = {number: metadata.row_group(number) for number in part.of(metadata.num_row_groups)}
    if not indices:
        yield from ((group.num_rows, []) for group in groups.values())
        return
    options = {"metadata": metadata, "page_checksum_verification": True, "pre_buffer": False}
    options["buffer_size"] = max(16 * KB, min(8 * MB, _BUFFERS_BYTES // len(indices))) if size > _BUFFERS_BYTES else 0

    with storage.open(path) as file:
        readers = {unit: pq.ParquetReader() for unit, selected in selections.items() if selected}
        for unit, reader in readers.items():
            reader.open(file, coerce_int96_timestamp_unit=unit, **options)
        rows = 0
        for number, group in groups.items():
            if not group.num_rows:
                continue
            rows = rows or _first_rows(group, of_bytes, len(indices))
            rows = max(1, min(rows, _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)))
            # By index, since a selection by name takes a dot for nesting.
            streams = [r.iter_batches(rows, [number], selections[unit], False) for unit, r in readers.items()]
            left = group.num_rows
            for batch, *twins in zip(*streams, strict=True):
                left -= batch.num_rows
                arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
                as_nanos = arrays | {name: twin[name] for twin in twins for name in int96}
                yield batch.num_rows, [_Values(arrays[column.name], as_nanos[column.name]) for column in wanted]
                # A footer does not show how large dictionary-encoded values are, so batches start small and adapt.
                fitting = _BATCH_BYTES * batch.num_rows // max(1, batch.get_total_buffer_size())
                rows = max(1, min(_MAX_BATCH_ROWS, 16 * rows, fitting))
                for reader in readers.values():
                    reader.set_batch_size(rows)
            if left:
                raise ValueError(
                    f"a row group holds {group.num_rows - left} rows, and the footer says {group.num_rows}"
                )


def _first_rows(group: pq.RowGroupMetaData, of_bytes: Sequence[int] | None, leaves: int) -> int:
    """As many as would fit if each had a value as large as its whole chunk. A list can be larger still."""
    if of_bytes is None:
        return _FIRST_BATCH_ROWS
    worst = sum(group.column(index).total_uncompressed_size for index in of_bytes) + 16 * leaves
    return max(_FIRST_BATCH_ROWS, min(16 * _FIRST_BATCH_ROWS, _WORST_BATCH_BYTES // worst))


def _children(values: _Values, column: Column) -> Iterator[tuple[_Values, Column]]:
    def parts(array: pa.Array) -> list[pa.Array]:
        if column.kind is Kind.STRUCT:
            return list(array.flatten())
        return [array.values] if column.kind is Kind.LIST else list(array.values.flatten())

    for array, as_nanos, child in zip(parts(values.array), parts(values.as_nanos), column.children, strict=True):
        if child.kind not in (Kind.UNSUPPORTED, Kind.VARIANT):
            yield _Values(array, as_nanos), child


def _int96_leaves(values: _Values, column: Column) -> Iterator[_Values]:
    if column.stored in INT96S:
        yield values
    for child in _children(values, column) if column.nested else ():
        yield from _int96_leaves(*child)


def _nanos(values: _Values) -> pa.Array:
    """The digits below a microsecond. Both sides wrap alike on overflow, so the difference is right in any year."""
    return pc.subtract(values.as_nanos.cast(pa.int64()), pc.multiply(values.array.cast(pa.int64()), 1000))


def _as_struct(union: pa.UnionArray, column: Column) -> pa.StructArray:
    """From ORC, which Arrow reads as a sparse union."""
    rows = pa.array(range(len(union)), pa.int64())
    chosen = (pc.if_else(pc.equal(union.type_codes, code), rows, None) for code in union.type.type_codes)
    members = [union.field(index).take(own) for index, own in enumerate(chosen)]
    return pa.StructArray.from_arrays(members, [child.name for child in column.children], mask=union.is_null())


def _carry(values: _Values, column: Column, layout: Layout) -> pa.Array:
    if pa.types.is_union(values.array.type):
        values = _Values(*[_as_struct(values.array, column)] * 2)
    if values.array.offset:  # Arrow cannot rebuild a nested array from a slice
        values = _Values(*(pa.concat_arrays([array]) for array in values))
    array = values.array
    if not column.nested:
        return _carry_scalar(values, column, layout)
    children = {child.name: _carry(part, child, layout) for part, child in _children(values, column)}
    if column.kind is Kind.STRUCT:
        return pa.StructArray.from_arrays(list(children.values()), list(children), mask=array.is_null())
    if column.kind is Kind.MAP and array.values.field(0).null_count:
        raise ValueError(f"the map {column.name!r} has a null key, which no engine's map can hold")
    builder = pa.ListArray if column.kind is Kind.LIST else pa.MapArray
    return builder.from_arrays(array.offsets, *children.values(), mask=array.is_null())


def _carry_scalar(values: _Values, column: Column, layout: Layout) -> pa.Array:
    array = values.array.storage if isinstance(values.array, pa.ExtensionArray) else values.array
    if column.stored is Stored.INT96_NANOS:
        parts = [in_gregorian_calendar(array.cast(_TYPES[Kind.TIMESTAMPTZ]), column, layout), _nanos(values)]
        return pa.StructArray.from_arrays(parts, [part.name for part in carrier(column).children], mask=array.is_null())
    if pa.types.is_time32(array.type):
        array = array.cast(pa.int32())
    return in_gregorian_calendar(array.cast(arrow_type(carrier(column))), column, layout)


# Reading ORC with Arrow, for the files whose types or names Spark cannot parse.


def read_stripes(
    storage: Readable, path: str, layout: Layout, wanted: Sequence[Column]
) -> Iterator[tuple[int, list[pa.Array]]]:
    from pyarrow.orc import ORCFile

    # By index, since a selection by name takes a dot for nesting. Without any column, no rows would be counted.
    indices = [index for index, column in enumerate(layout.columns) if column in wanted] or [0]
    with storage.open(path) as file:
        orc = ORCFile(file)
        for number in range(orc.nstripes):
            stripe = orc.read_stripe(number, ["row"] if layout.holds_events else indices)
            stripe = pa.RecordBatch.from_struct_array(stripe["row"]) if layout.holds_events else stripe
            yield stripe.num_rows, [stripe[column.name] for column in wanted]
