"""A Delta table as Delta's own reader gives it: a witness that shares nothing with our replay of its log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from icelift.core.columns import Column, Kind, optional, walk
from icelift.core.inventory import Inventory
from icelift.formats.footer import Layout
from icelift.spark import sql
from icelift.spark.session import Engine

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class DeltaVersion:
    root: str
    version: int
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, inventory: Inventory) -> DeltaVersion | None:
        if inventory.delta_version is None or inventory.declared is None:
            return None
        return cls(inventory.root, inventory.delta_version, inventory.declared.columns)

    @property
    def layout(self) -> Layout:
        return Layout("delta", tuple(map(optional, self.columns)))

    def table(self, engine: Engine) -> DataFrame:
        return engine.delta_spark.read.format("delta").option("versionAsOf", self.version).load(self.root)

    def rows(self, engine: Engine) -> DataFrame:
        """In the types that the layout names, where Spark has narrower integers."""
        table = self.table(engine)
        return table.selectExpr(*(widened(column) for column in self.columns if column.name in table.columns))


def widened(column: Column) -> str:
    name = sql.name(column.name)
    castable = all(part.kind not in (Kind.UNSUPPORTED, Kind.INTERVAL, Kind.VOID) for _, part in walk([column]))
    return f"cast({name} as {sql.type_of(column)}) as {name}" if castable else name
