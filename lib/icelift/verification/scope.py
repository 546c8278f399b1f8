"""The part of a table that is compared, and reading no more of either side than that needs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.checks import Checks
from icelift.core.errors import UsageError
from icelift.core.inventory import decode_folder
from icelift.core.values import encode_value
from icelift.planning.partitioning import Arrangement
from icelift.readers.partitions import Key, PartitionSet
from icelift.readers.source_rows import SourceRows
from icelift.spark import catalyst, frames, sql
from icelift.verification import partition_predicates
from icelift.verification.table_view import TableView
from icelift.verification.user_sql import check_repeatable, filtered

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MAX_CONDITIONS = 500
_FOLDER = "__icelift_folder"


@dataclass(frozen=True)
class ComparedPart:
    """The rows that are compared: those that meet a condition, outside the partitions left out."""

    condition: str | None = None
    left_out: PartitionSet | None = None

    def __bool__(self) -> bool:
        return bool(self.condition or self.left_out)

    def of(self, rows: DataFrame) -> DataFrame:
        rows = filtered(rows, self.condition, "--where") if self.condition else rows
        return self.left_out.exclude(rows) if self.left_out else rows

    def files_of(self, source: SourceRows) -> SourceRows:
        """Without the folders whose values alone rule their rows out."""
        folders = {folder: decode_folder(folder) for folder in source.files["folder"].unique().to_pylist()}
        keys = {key for values in folders.values() for key in values}
        columns = [column for column in source.shape.columns if column.key in keys]
        known = {folder: values for folder, values in folders.items() if values.keys() == keys}
        if not (self.condition and columns and known):
            return source
        records = (
            {_FOLDER: folder}
            | {f"v{i}": encode_value(source.shape.folder_value(values[c.key], c)) for i, c in enumerate(columns)}
            for folder, values in known.items()
        )
        schema = ", ".join(f"{name} string" for name in (_FOLDER, *(f"v{i}" for i in range(len(columns)))))
        rows = frames.frame_of(source.engine.spark, records, schema).selectExpr(
            _FOLDER, *(f"{sql.decoded(f'v{i}', c)} as {sql.name(c.name)}" for i, c in enumerate(columns))
        )
        for part in catalyst.conjuncts(rows.sparkSession, self.condition):
            with suppress(UsageError):  # it reads other columns too
                rows = filtered(rows, part, "--where")
        ruled_out = known.keys() - {folder for (folder,) in rows.select(_FOLDER).collect()}
        is_out = pc.is_in(source.files["folder"], pa.array(ruled_out, pa.string()))
        return source.only(source.files.filter(pc.invert(is_out)))


def scope_of(view: TableView, checks: Checks, left_out: Collection[Key]) -> ComparedPart:
    conditions = []
    if checks.where:
        check_repeatable(filtered(view.rows(), checks.where, "--where"), "--where")
        conditions.append(checks.where)
    if checks.recent and (latest := partition_predicates.latest(view.arrangement, _partitions(view), checks.recent)):
        conditions.append(latest)
    condition = " and ".join(f"({part}\n)" for part in conditions) if len(conditions) > 1 else "".join(conditions)
    return ComparedPart(condition or None, view.arrangement.only(left_out) if left_out else None)


def in_partitions(rows: DataFrame, arrangement: Arrangement, partitions: Collection[Key]) -> DataFrame:
    """Iceberg's reader skips the files of all others, also where the partitioning is hidden."""
    chosen = arrangement.only(partitions)
    if arrangement.partition and not chosen.plain and 0 < len(partitions) <= _MAX_CONDITIONS:
        rows = rows.where(partition_predicates.holding(arrangement, partitions))
    return chosen.select(rows)


def _partitions(view: TableView) -> Sequence[Key]:
    with view.explaining_failures():
        files = view.files().where(f"content = 0 and spec_id = {view.arrangement.spec.spec_id}")
        return [tuple(values) for (values,) in files.selectExpr(view.claimed_partition).distinct().collect()]
