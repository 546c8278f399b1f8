"""What every command runs with."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from icelift.catalogs.config import Config
from icelift.core.inventory import Inventory
from icelift.core.partition_filter import Condition
from icelift.core.report import Report
from icelift.engine.session import Engine
from icelift.sources.parquet_folder import list_parquet
from icelift.storage import Stores


@dataclass(frozen=True)
class Context:
    config: Config
    engine: Engine
    stores: Stores
    report: Report

    @contextmanager
    def step(self, stage: str, label: str) -> Iterator[None]:
        """Show the label as progress, and count the time under the stage's name in the report."""
        self.engine.announce(label)
        started = time.monotonic()
        try:
            yield
        finally:
            self.report.seconds[stage] = round(self.report.seconds.get(stage, 0) + time.monotonic() - started, 3)

    def list_source(self, source: str, conditions: Sequence[Condition] = ()) -> Inventory:
        return list_parquet(self.stores.at(source), source, conditions, self.engine.progress)

    def source_exists(self, source: str) -> bool:
        storage = self.stores.at(source)
        return storage.is_folder(source) or storage.stat(source) is not None
