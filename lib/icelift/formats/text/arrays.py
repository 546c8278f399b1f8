"""Arrow steps that the dialects share. Usual values stay in Arrow, and only the odd ones pass through Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind

FIELDS = pa.list_(pa.binary())
NOT_UTF8 = (
    "holds bytes that are not UTF-8. Name the encoding in the SerDe property serialization.encoding, "
    "or in Spark's option encoding"
)


def positions(length: int) -> pa.Array:
    return pc.indices_nonzero(pa.repeat(True, length)).cast(pa.int64())


def literal(raw: bytes) -> str:
    """For a pattern over binary values, inside brackets or out."""
    return "".join(f"\\x{byte:02x}" for byte in raw)


def mismatches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.invert(pc.match_substring_regex(values, f"(?s)^(?:{pattern})$")).fill_null(False)


def null_where(values: pa.Array, marker: bytes) -> pa.Array:
    found = pc.equal(values, pa.scalar(marker, pa.binary()))
    return pc.if_else(found, None, values) if found.true_count else values


def mended(values: pa.Array, odd: pa.Array, mend: Callable[[bytes], bytes | str | None]) -> pa.Array:
    """With each odd value replaced. `mend` sees each distinct one once."""
    odd = odd.fill_null(False)
    if not odd.true_count:
        return values
    distinct = values.filter(odd).dictionary_encode()
    replacements = pa.array(map(mend, distinct.dictionary.to_pylist()), pa.binary())
    return pc.replace_with_mask(values, odd, replacements.take(distinct.indices))


def split_each(
    values: pa.Array, odd: pa.Array, quick: Callable[[pa.Array], pa.Array], careful: Callable[[bytes], Sequence[Any]]
) -> pa.Array:
    """A list of fields for each value: by `careful` for the odd ones, and by `quick` for the rest."""
    odd = odd.fill_null(False)
    if not odd.true_count:
        return quick(values)
    parts = [quick(values.filter(pc.invert(odd))), pa.array(map(careful, values.filter(odd).to_pylist()), FIELDS)]
    return pa.concat_arrays(parts).take(pc.sort_indices(pc.sort_indices(odd)))


def field_at(lists: pa.Array, index: int) -> pa.Array:
    """Null where a list is too short."""
    present = pc.greater(pc.list_value_length(lists), index)
    return lists.values.take(pc.if_else(present, pc.add(lists.offsets[:-1], index), None))


def as_strings(values: pa.Array, column: Column) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        raise ValueError(f"column {column.name!r} {NOT_UTF8}") from None


def nested(column: Column, children: Sequence[pa.Array], nulls: pa.Array, offsets: pa.Array = None) -> pa.Array:
    if column.kind is Kind.STRUCT:
        return pa.StructArray.from_arrays(children, [child.name for child in column.children], mask=nulls)
    if column.kind is Kind.LIST:
        return pa.ListArray.from_arrays(offsets, *children, mask=nulls)
    return _map(offsets, children[0], children[1], nulls)


def _map(offsets: pa.Array, keys: pa.Array, items: pa.Array, nulls: pa.Array) -> pa.Array:
    """As in Hive, an entry without a key is dropped, and the first of two with one key wins."""
    places = positions(len(keys))
    owners = pc.list_parent_indices(pa.ListArray.from_arrays(offsets, keys))
    entries = pa.table({"owner": owners, "key": keys, "place": places}).drop_null()
    firsts = entries.group_by(["owner", "key"], use_threads=False).aggregate([("place", "min")])["place_min"]
    if len(firsts) < len(keys):
        kept = pc.is_in(places, firsts.combine_chunks())
        kept_before = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(kept.cast(pa.int32()))])
        offsets, keys, items = kept_before.take(offsets), keys.filter(kept), items.filter(kept)
    return pa.MapArray.from_arrays(offsets, keys, items, mask=nulls)
