"""How Trino and Spark use a table of each kind of source, where that differs from a Hive table."""

from __future__ import annotations

from dataclasses import dataclass, replace

from icelift.consumers.usage import Operation
from icelift.core.columns import Column, Kind
from icelift.core.source_kind import SourceKind

_MILLISECONDS = 3  # all that Trino reads of a Hive or Delta timestamp, unless it is told otherwise


@dataclass(frozen=True)
class Connector:
    """The habits of the engines' connectors for one table format. The defaults are Hive's."""

    timestamp_type: str = "timestamp(3)"  # Trino's, for Spark's timestamp
    timestamp_ntz_type: str = "timestamp(3)"
    reads_instants: bool = False  # Trino gives each timestamp a zone, and cuts the microseconds that a cast would round
    has_text_widths: bool = True  # Trino knows CHAR and VARCHAR, and otherwise reads them as strings
    has_catalog_partitions: bool = True  # which jobs add, drop and wait for
    own_statements: tuple[Operation, ...] = ()  # that Spark has for this format alone
    dangers: tuple[str, ...] = ()  # how those could change their meaning on an Iceberg table
    trino_dead_end: str | None = None  # what to say where no setting lets Trino's catalog reach an Iceberg table

    def in_trino(self, leaf: Column) -> Column:
        if leaf.kind is Kind.TIMESTAMPTZ:
            kind = leaf.kind if leaf.zoned or self.reads_instants else Kind.TIMESTAMP
            leaf = replace(leaf, kind=kind, precision=_MILLISECONDS)
        return leaf if self.has_text_widths else replace(leaf, max_length=0)


HIVE = Connector()
_CONNECTORS = {
    "delta": Connector(
        "timestamp(3) with time zone",
        "timestamp(6)",
        reads_instants=True,
        has_text_widths=False,
        has_catalog_partitions=False,
        own_statements=(Operation.REPLACE_WHERE, Operation.DELTA_UPKEEP),
        dangers=("a write with Delta's replaceWhere would replace the whole table",),
        trino_dead_end="Trino's Delta catalog fails on the table. Query it through an Iceberg catalog.",
    ),
}


def connector_for(kind: SourceKind) -> Connector:
    return _CONNECTORS.get(kind.name, HIVE)
