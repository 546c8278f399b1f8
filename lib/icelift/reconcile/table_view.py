"""An Iceberg table at one metadata file, as Iceberg's own Spark reader sees it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icelift.core.columns import Column
from icelift.core.errors import DataDiffersError, RetryableError
from icelift.core.findings import Code, fault
from icelift.engine import failures
from icelift.engine.session import Engine
from icelift.planning.arrangement import Arrangement
from icelift.storage import Stores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class TableView:
    engine: Engine
    stores: Stores
    metadata_location: str
    columns: tuple[Column, ...]
    arrangement: Arrangement

    def rows(self) -> DataFrame:
        return self.engine.spark.read.format("iceberg").load(self.metadata_location)

    def files(self) -> DataFrame:
        return self.engine.spark.read.format("iceberg").load(f"{self.metadata_location}#files")

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not failures.is_spark_failure(error):
                raise
            cause = failures.root_cause(error)
            if failures.may_pass(error):
                raise RetryableError(
                    f"Spark failed while reading the table: {cause}. Run the command again."
                ) from error
            message = f"Iceberg's reader cannot read the table: {cause}. Check its properties and its files."
            raise DataDiffersError(message, [fault(Code.TABLE_UNREADABLE, message)]) from error
