"""The parts of a row that a difference can name, and SQL for whether two of them agree within a tolerance."""

from __future__ import annotations

from collections.abc import Sequence

from icelift.core.checks import Tolerance
from icelift.core.columns import FLOATS, Column, Kind, Path, walk
from icelift.spark import sql


def cells_of(columns: Sequence[Column]) -> list[tuple[Path, Column]]:
    """Structs are opened. A list or a map is one cell."""
    return [(path, c) for path, c in walk(columns, into_collections=False) if c.kind is not Kind.STRUCT]


def has_floats(column: Column) -> bool:
    return any(part.kind in FLOATS for _, part in walk([column]))


def floats_agree(one: str, other: str, column: Column, tolerance: Tolerance, depth: int = 0) -> str:
    """Only for values that are known to be equal in all but their floats."""
    if not has_floats(column):
        return "true"
    if column.kind in FLOATS:
        bound = f"greatest({tolerance.absolute!r}D, {tolerance.relative!r}D * abs({one}))"
        # Spark takes NaN for the largest number, so the second test leaves out NaN and the infinities.
        near = f"{gap(one, other)} <= {bound} and {gap(one, other)} < double('inf')"
        return f"coalesce({one} <=> {other} or ({near}), false)"
    if column.kind is Kind.STRUCT:
        fields = [(sql.name(child.name), child) for child in column.children if has_floats(child)]
        tests = (floats_agree(f"{one}.{name}", f"{other}.{name}", child, tolerance, depth) for name, child in fields)
        return f"({' and '.join(tests)})"
    left, right = f"__left{depth}", f"__right{depth}"
    inner = floats_agree(left, right, column.children[-1], tolerance, depth + 1)
    if column.kind is Kind.LIST:
        agreeing = f"zip_with({one}, {other}, ({left}, {right}) -> {inner})"
    else:
        agreeing = f"map_values(map_zip_with({one}, {other}, (__key{depth}, {left}, {right}) -> {inner}))"
    return f"coalesce(not array_contains({agreeing}, false), true)"


def gap(one: str, other: str) -> str:
    return f"abs(double({one}) - double({other}))"
