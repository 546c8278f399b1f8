"""The source's columns as each engine reads them, paired with the Iceberg table's. Views are made from these."""

from __future__ import annotations

from dataclasses import dataclass, replace

from icelift.consumers.connectors import Connector, connector_for
from icelift.consumers.consumer_view import ViewColumn
from icelift.core.columns import INT96S, Column, Kind, Path, Stored, by_key, map_leaves, optional, walk, walk_keys
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.results.shadow import Dialect
from icelift.formats.footer import Layout
from icelift.migration.ledger_comparison import as_rows, source_columns
from icelift.planning.footer_survey import survey
from icelift.state.context import Context
from icelift.state.locate import LocatedTable


@dataclass(frozen=True)
class PairedColumns:
    """The source's columns, each with the Iceberg table's that holds its values."""

    inventory: Inventory
    own: tuple[Column, ...]  # the source's
    twins: dict[str, Column]  # the table's, by their keys, less those that it computes or has dropped fields of
    zone: str  # --source-timezone
    layouts: tuple[Layout, ...]

    @property
    def left_out(self) -> list[Column]:
        return [column for column in self.own if column.key not in self.twins]

    @property
    def connector(self) -> Connector:
        return connector_for(self.inventory.kind)

    def of_source(self, dialect: Dialect) -> list[ViewColumn]:
        """Spark infers a raw source's types by its own rules, so those are always cast."""
        keys, is_inferred = by_key(self.inventory.partition_columns), not self.inventory.declared
        return [
            ViewColumn(
                column,
                column.name,
                not column.nested and (is_inferred or column.key in keys),
                connector=self.connector,
            )
            for column in self._as_read(dialect)
        ]

    def of_table(self, dialect: Dialect) -> list[ViewColumn]:
        instants = self._instants(dialect)
        return [
            ViewColumn(column, twin.name, _needs_cast(twin, column), twin, self.zone, instants, self.connector)
            for column in self._as_read(dialect)
            for twin in [self.twins[column.key]]
        ]

    def _as_read(self, dialect: Dialect) -> list[Column]:
        columns = [optional(column) for column in self.own if column.key in self.twins]
        if dialect == "trino":
            return list(map_leaves(columns, self.connector.in_trino))
        keys = by_key(self.inventory.partition_columns)  # Spark prunes no partition through a narrowing cast
        return [replace(column, narrow_bits=0) if column.key in keys else column for column in columns]

    def _instants(self, dialect: Dialect) -> frozenset[Path]:
        """Where the engine reads, from every file of the source, the instant that the migration did."""
        votes: dict[Path, bool] = {}
        for layout in self.layouts:
            for path, column in walk_keys(layout.columns):
                votes[path] = votes.get(path, True) and _is_instant(column, layout, dialect)
        own = dict(walk_keys(self.own))
        return frozenset(p for p, vote in votes.items() if vote and p in own and own[p].kind is Kind.TIMESTAMPTZ)


def pair_columns(context: Context, found: LocatedTable) -> PairedColumns:
    tracked = found.state.sources[0]
    inventory, zone = context.list_source(tracked.source), tracked.recorded.source_timezone
    if inventory.declared and zone == "UTC":  # only the files show which values another zone has shifted
        inventory = replace(inventory, files=inventory.files[:0])
    surveyed = survey(context.engine, context.stores, inventory)
    own = source_columns(
        context, surveyed, inventory, Options(partition_types=tracked.recorded.partition_types), tracked
    )
    kept = by_key(as_rows(context, found.table, inventory, tracked.recorded, tracked, surveyed)[0].shape.columns)
    twins = {c.key: kept[c.key] for c in own if c.key in kept and _size(c) == _size(kept[c.key])}
    return PairedColumns(inventory, own, twins, zone, surveyed.layouts)


def _size(column: Column) -> int:
    """A struct is cast field by field, so both sides need as many."""
    return len(list(walk([column])))


def _needs_cast(twin: Column, own: Column) -> bool:
    types = [[(path[1:], part.kind, part.precision, part.scale) for path, part in walk([one])] for one in (own, twin)]
    return types[0] != types[1] or any(part.narrow_bits for _, part in walk([own]))


def _is_instant(column: Column, layout: Layout, dialect: Dialect) -> bool:
    if column.stored in (Stored.WALL_CLOCK, Stored.TEXT):
        return dialect == "spark"  # which reads them in its JVM's zone, and that is taken to be the source's
    return column.kind is Kind.TIMESTAMPTZ and (column.stored not in INT96S or layout.int96_instants)
