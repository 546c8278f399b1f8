"""A table on both sides of its cutover, and what follows from that alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from icelift.consumers.connectors import HIVE, Connector
from icelift.consumers.sql_trees import Name
from icelift.core.columns import Column, Kind, fold, leaves
from icelift.core.results.impact import ColumnChange
from icelift.spark import sql

ENGINES = ("spark", "trino", "athena")
_TYPE_WORD = re.compile(r"`(?:[^`]|``)*`|[\w ]+:|timestamp with local time zone|\w+|[<>]")
_TRINO = {
    "string": "varchar",
    "int": "integer",
    "float": "real",
    "binary": "varbinary",
    "struct": "row",
    "<": "(",
    ">": ")",
    "timestamp with local time zone": "timestamp(3) with time zone",
}
_ICEBERG_TIMESTAMPS = {"timestamp": "timestamp(6) with time zone", "timestamp_ntz": "timestamp(6)"}


class Shift(Enum):
    """How a column's meaning moves."""

    PADDED = auto()  # a CHAR that keeps its padding, as a string
    TRIMMED = auto()
    GAINS_ZONE = auto()  # a Hive timestamp, which Trino reads without a zone and Spark as an instant
    LOSES_ZONE = auto()
    RETYPED = auto()
    GONE = auto()
    NEW = auto()


_EFFECTS = {
    Shift.PADDED: "Its values keep their padding, and new ones get none. A shorter constant no longer equals them.",
    Shift.TRIMMED: "Its values lose their padding. Comparisons hold; lengths and concatenations change.",
    Shift.GAINS_ZONE: "Trino's answers change in a session outside UTC. Spark's and Athena's stay.",
    Shift.LOSES_ZONE: "Spark's answers change in a session outside UTC. Trino's and Athena's stay.",
    Shift.RETYPED: "Its type changes for every engine.",
    Shift.GONE: "It is left out, or has another name.",
    Shift.NEW: "It is new, so SELECT * gives one more column.",
}


@dataclass(frozen=True)
class TableChange:
    """The source and the Iceberg table, as far as a job could tell them apart."""

    source: str
    name: Name  # its database and its own, or empty for a folder
    roots: tuple[str, ...]
    before: tuple[Column, ...]
    after: tuple[Column, ...]
    keys: tuple[str, ...] = ()  # the source's partition columns, folded
    partition_by: tuple[str, ...] = ()  # the Iceberg table's terms, folded
    connector: Connector = HIVE
    dynamic_overwrite: bool | None = None  # by the table's own rule, where that wins over a session's
    trims_char: bool = False
    takes_name: bool = True
    recreates_views: bool = False  # those of Trino
    catalog: str | None = None  # hive or glue
    declared: Mapping[str, str] = field(default_factory=dict)  # Hive's text for each type, which also knows a tinyint

    @property
    def is_repartitioned(self) -> bool:
        return set(self.keys) != set(self.partition_by)

    @cached_property
    def shifts(self) -> tuple[tuple[str, Shift], ...]:
        after = {fold(column.name): column for column in self.after}
        moved = [(fold(c.name), shift) for c in self.before for shift in self._shifts(c, after.pop(fold(c.name), None))]
        return (*dict.fromkeys(moved), *((name, Shift.NEW) for name in after))

    @cached_property
    def columns(self) -> tuple[ColumnChange, ...]:
        before, after = ({fold(column.name): column for column in side} for side in (self.before, self.after))
        changes = []
        for key, column in (before | after).items():
            old = self._types(self.declared.get(key) or _spark_type(before[key]), is_old=True) if key in before else {}
            new = self._types(_spark_type(after[key], as_string=True), is_old=False) if key in after else {}
            effects = [_EFFECTS[shift] for name, shift in self.shifts if name == key]
            if old != new and not effects:
                effects = ["Its values stay, under a wider type."]
            changes.append(ColumnChange(column.name, old, new, " ".join(effects) or None))
        return tuple(changes)

    def width_of(self, name: str) -> int:
        return max(leaf.width for leaf in leaves(c for c in self.before if fold(c.name) == name))

    def _shifts(self, old: Column, new: Column | None) -> Iterator[Shift]:
        if new is None:
            yield Shift.GONE
            return
        olds, news = list(leaves([old])), list(leaves([new]))
        if len(olds) != len(news):
            yield Shift.RETYPED
            return
        for one, other in zip(olds, news, strict=True):
            if one.kind is Kind.TIMESTAMPTZ and other.kind is Kind.TIMESTAMP:
                yield Shift.LOSES_ZONE
            elif not one.same_type(other) and one.kind is not Kind.VOID:
                yield Shift.RETYPED
            elif one.width:
                yield Shift.TRIMMED if self.trims_char else Shift.PADDED
            elif one.kind is Kind.TIMESTAMPTZ and self.name and not (self.connector.reads_instants or one.zoned):
                yield Shift.GAINS_ZONE

    def _types(self, spark: str, *, is_old: bool) -> dict[str, str]:
        old = {"timestamp": self.connector.timestamp_type, "timestamp_ntz": self.connector.timestamp_ntz_type}
        words = _TRINO | (old if is_old else _ICEBERG_TIMESTAMPS)
        spark = re.sub(r"(?<=[:,]) ", "", spark).replace("`", "")
        trino = _TYPE_WORD.sub(lambda found: words.get(found[0], found[0].replace(":", " ")), spark)
        return dict(zip(ENGINES, (spark, trino, trino), strict=True))


def dangers_of(change: TableChange) -> tuple[str, ...]:
    """How a job that goes by the table's name could change its meaning."""
    dangers = []
    if change.keys:
        dangers.append(
            f"an INSERT OVERWRITE with PARTITION ({', '.join(change.keys)}), which replaces some partitions today, "
            "would replace the whole table"
        )
    if change.is_repartitioned:
        dangers.append("a dynamic overwrite would replace other rows, since the partitions are others")
    dangers += change.connector.dangers
    texts = {
        Shift.PADDED: "a constant without the padding would no longer equal the CHAR {}",
        Shift.TRIMMED: "the length of the CHAR {} would change",
        Shift.GAINS_ZONE: "Trino would find other rows by the timestamp {} outside UTC",
        Shift.LOSES_ZONE: "Spark would find other rows by the timestamp {} outside UTC",
        Shift.RETYPED: "{} would have another type",
        Shift.GONE: "SELECT * would lack {}",
        Shift.NEW: "SELECT * would also give {}",
    }
    for kind, text in texts.items():
        if names := [name for name, shift in change.shifts if shift is kind]:
            dangers.append(text.format(", ".join(names)))
    return tuple(dangers)


def _spark_type(column: Column, *, as_string: bool = False) -> str:
    if column.kind is Kind.STRING and column.width and not as_string:
        return f"char({column.width})"
    try:
        return sql.type_of(column)
    except KeyError:  # a type that only the source can hold
        return column.type_name
