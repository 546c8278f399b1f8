"""An Iceberg table at one metadata file, as Iceberg's own Spark reader sees it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from icelift.core.columns import Column
from icelift.core.errors import DataDiffersError, IceliftError, RetryableError
from icelift.core.file_tables import most
from icelift.core.findings import Code, fault
from icelift.core.results.migration import Amount
from icelift.planning.partitioning import Arrangement
from icelift.spark import failures, sql
from icelift.spark.session import OPEN_COST, Engine
from icelift.storage import Stores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BATCH_ROWS = 5000  # Iceberg's default


@dataclass(frozen=True)
class TableView:
    """Reads a table's rows and its list of files, at one metadata file."""

    engine: Engine
    stores: Stores
    metadata_location: str
    columns: tuple[Column, ...]
    arrangement: Arrangement
    size: Amount | None = None  # once its files have been counted
    has_orc: bool = False
    entries: pa.Table | None = None  # what `files` says of each, once they have been checked

    def rows(self, task_bytes: int | None = None) -> DataFrame:
        # At Iceberg's own cost of 4 MB a file, small files make many tasks, and each generates its code anew.
        reader = self.engine.spark.read.format("iceberg").option("file-open-cost", OPEN_COST)
        if self.entries is not None and 0 < (longest := most(self.entries, "rows")) < _BATCH_ROWS:
            reader = reader.option("batch-size", longest)  # it allocates a whole batch for each file
        if task_bytes:
            reader = reader.option("split-size", task_bytes)
        return reader.load(self.metadata_location)

    def files(self) -> DataFrame:
        return self.engine.spark.read.format("iceberg").load(f"{self.metadata_location}#files")

    @property
    def claimed_partition(self) -> str:
        """SQL over `files` for the partition of a file of the current spec."""
        values = [
            "null"
            if bound.term.transform == "void"
            else sql.encoded(f"`partition`.{sql.name(field.name)}", bound.result)
            for field, bound in zip(self.arrangement.spec.fields, self.arrangement.partition, strict=True)
        ]
        return f"cast(array({', '.join(values)}) as array<string>)"

    def explaining_failures(self) -> AbstractContextManager[None]:
        return failures.explained_by(_explain)


def _explain(error: Exception) -> IceliftError:
    cause = failures.root_cause(error)
    if failures.may_pass(error):
        return RetryableError(f"Spark failed while reading the table: {cause}. Run the command again.")
    message = f"Iceberg's reader cannot read the table: {cause}. Check its properties and its files."
    return DataDiffersError(message, [fault(Code.TABLE_UNREADABLE, message)])
