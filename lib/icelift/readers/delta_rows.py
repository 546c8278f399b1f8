"""A Delta table as Delta's own reader gives it: a witness that shares nothing with our replay of its log."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icelift.core.columns import Column, optional
from icelift.core.inventory import Inventory
from icelift.core.locations import canonical
from icelift.formats.footer import Layout
from icelift.spark import frames, sql
from icelift.spark.session import Engine

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class DeltaReader:
    """The `OwnReader` of one version of a Delta table."""

    root: str
    version: int
    columns: tuple[Column, ...]
    title = "Delta's own reader"

    @classmethod
    def of(cls, inventory: Inventory) -> DeltaReader:
        assert inventory.version is not None
        assert inventory.declared
        return cls(inventory.root, inventory.version, inventory.declared.columns)

    @property
    def layout(self) -> Layout:
        return Layout("delta", tuple(map(optional, self.columns)))

    def session(self, engine: Engine) -> AbstractContextManager[object]:
        return engine.on_delta()

    def paths(self, engine: Engine) -> list[str]:
        """Delta gives paths as they are, where Spark's own listing escapes them."""
        return list(map(canonical, frames.input_files(self._table(engine))))

    def _table(self, engine: Engine) -> DataFrame:
        return engine.delta_spark.read.format("delta").option("versionAsOf", self.version).load(self.root)

    def rows(self, engine: Engine) -> DataFrame:
        """In the types that the layout names, where Spark has narrower integers."""
        table = self._table(engine)
        return table.selectExpr(*(sql.widened(column) for column in self.columns if column.name in table.columns))
