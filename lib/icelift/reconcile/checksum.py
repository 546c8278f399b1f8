"""A keyless, order-free checksum of rows.

Spark's own `xxhash64` skips nulls, flattens arrays, refuses maps and takes -0.0 for 0.0. Here every value is
hashed behind a marker for its state, and every element on its own. Hashes are summed, as XOR would cancel doubles.
"""

from __future__ import annotations

from collections.abc import Sequence

from icelift.core.columns import FLOATS, Column, Kind
from icelift.engine import sql

HASH = "__icelift_hash"
# Each half is signed, so the sums stay far from overflow, whatever the ANSI mode.
SUMS = {
    "rows": "count(1)",
    "high": f"sum(shiftright({HASH}, 32))",
    "low": f"sum(shiftright(shiftleft({HASH}, 32), 32))",
}


def row_hash(columns: Sequence[Column]) -> str:
    return f"{_hash([part for column in columns for part in _parts(sql.name(column.name), column, 0)])} as {HASH}"


def _hash(parts: list[str]) -> str:
    return f"xxhash64({', '.join(parts)})"


def _parts(value: str, column: Column, depth: int) -> list[str]:
    if column.kind in FLOATS:
        negative_zero = f"{value} = 0 and startswith(cast({value} as string), '-')"
        return [f"case when {value} is null then 0 when {negative_zero} then 2 else 1 end", value]
    marker, item = f"{value} is null", f"__item{depth}"
    if column.kind is Kind.STRUCT:
        return [marker, *(part for c in column.children for part in _parts(f"{value}.{sql.name(c.name)}", c, depth))]
    if column.kind is Kind.LIST:
        hashes = f"transform({value}, {item} -> {_hash(_parts(item, column.children[0], depth + 1))})"
    elif column.kind is Kind.MAP:
        entry = [part for child in column.children for part in _parts(f"{item}.{child.name}", child, depth + 1)]
        hashes = f"sort_array(transform(map_entries({value}), {item} -> {_hash(entry)}))"
    else:
        return [marker, value]
    return [marker, f"size({value})", hashes]
