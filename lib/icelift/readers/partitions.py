"""Sets of partitions: one spelling for their values, and the rows that lie in them."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from icelift.core.columns import Column, Kind
from icelift.spark import frames, sql

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MAX_CONDITIONS = 500
Key = tuple[str | None, ...]  # a partition's values, as `encode_value` spells them


def key_of(values: Iterable[str | None], types: Sequence[Column]) -> Key:
    """Python and Spark print floats and decimals differently."""
    return tuple(map(_respelled, values, types))


def _respelled(text: str | None, column: Column) -> str | None:
    if text is None:
        return None
    if column.kind is Kind.FLOAT:
        return repr(struct.unpack("<f", struct.pack("<f", float(text)))[0])
    if column.kind is Kind.DOUBLE:
        return repr(float(text))
    return f"{Decimal(text):.{column.scale}f}" if column.kind is Kind.DECIMAL else text


def condition_for(keys: Iterable[Key], columns: Sequence[str], types: Sequence[Column]) -> str:
    def test(column: str, text: str | None, kind: Column) -> str:
        return f"{column} is null" if text is None else f"{column} <=> {sql.decoded(sql.text(text), kind)}"

    return sql.any_of([f"({' and '.join(map(test, columns, key, types))})" for key in keys])


@dataclass(frozen=True)
class PartitionSet:
    """Some partitions of a table, which can pick their rows from a frame."""

    keys: frozenset[Key]
    types: tuple[Column, ...]
    of_row: str  # SQL for a row's partition, as an array of encoded values
    inputs: frozenset[str]  # the top-level columns that this SQL reads
    plain: tuple[str, ...] = ()  # the columns themselves, if no value is transformed

    def select(self, rows: DataFrame) -> DataFrame:
        if not (self.keys and self.types):
            return rows if self.keys else rows.where("false")
        if self.plain and len(self.keys) <= _MAX_CONDITIONS:  # a reader can skip files by these
            return rows.where(condition_for(self.keys, self.plain, self.types))
        return self._joined(rows, "left_semi")

    def exclude(self, rows: DataFrame) -> DataFrame:
        if not (self.keys and self.types):
            return rows.where("false") if self.keys else rows
        return self._joined(rows, "left_anti")

    def _joined(self, rows: DataFrame, how: str) -> DataFrame:
        from pyspark.sql.functions import expr

        names = [f"value{index}" for index in range(len(self.types))]
        listed = frames.frame_of(
            rows.sparkSession,
            (dict(zip(names, key, strict=True)) for key in self.keys),
            ", ".join(f"{name} string" for name in names),
        )
        values = (sql.encoded(sql.decoded(name, kind), kind) for name, kind in zip(names, self.types, strict=True))
        wanted = listed.selectExpr(f"array({', '.join(values)}) as __icelift_wanted")
        return rows.join(wanted.hint("broadcast"), expr(f"{self.of_row} = __icelift_wanted"), how)
