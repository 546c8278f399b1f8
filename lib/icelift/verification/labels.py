"""Values and partitions as a report shows them."""

from __future__ import annotations

from collections.abc import Sequence

from icelift.core.columns import BYTES, Column
from icelift.core.values import show_value
from icelift.planning.partitioning import Arrangement

_MAX_LENGTH = 500
SHOWN_BYTES = 4 * (_MAX_LENGTH + 1)  # of which `shown` needs no more


def shown(value: str, column: Column) -> str:
    """SQL for bytes, since a string need not hold UTF-8. `as_text` reads them."""
    text = f"concat('0x', hex({value}))" if column.kind in BYTES else f"cast({value} as string)"
    return f"cast(substring({text}, 1, {_MAX_LENGTH + 1}) as binary)"


def as_text(value: bytes | None) -> str | None:
    text = None if value is None else bytes(value).decode(errors="backslashreplace")
    return f"{text[:_MAX_LENGTH]}..." if text and len(text) > _MAX_LENGTH else text


def partition_label(arrangement: Arrangement, values: Sequence[str | None]) -> str:
    pairs = zip(arrangement.partition, values, strict=True)
    return ", ".join(f"{bound.term} = {show_value(value, bound.result)}" for bound, value in pairs)
