"""Fewer rows at a time from wide files. At Spark's own batch size, 1,000 columns fill a small heap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from icelift.core.columns import Column, leaves

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FEWEST_ROWS = 64
_VALUES = 32 * 4096  # so up to 32 columns keep the default


def shrink_batches(spark: SparkSession, file_format: str, columns: Sequence[Column]) -> None:
    """Spark has no option for one read, so this lasts for the session. It never raises the number."""
    if file_format in ("parquet", "orc"):
        key = f"spark.sql.{file_format}.columnarReaderBatchSize"
        rows = max(_FEWEST_ROWS, _VALUES // max(1, sum(1 for _ in leaves(columns))))
        spark.conf.set(key, str(min(rows, int(spark.conf.get(key) or rows))))
