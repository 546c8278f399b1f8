"""What a pipeline hands to a writer, checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from icelift.core.errors import UsageError
from icelift.core.results.shadow import Mode
from icelift.core.syntax import Scanner

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from icelift.writers.batch import Write


def write_of(
    rows: DataFrame,
    mode: Mode,
    writer: str = "",
    batch_id: int | str | None = None,
    key: str | Sequence[str] = (),
    delete: str | None = None,
) -> Write:
    from icelift.core.option_types import listed
    from icelift.spark.frames import is_classic
    from icelift.writers.batch import BatchId, Write

    if not is_classic(rows):
        raise UsageError("A batch must be a DataFrame of a classic Spark session. Spark Connect is not supported.")
    if rows.isStreaming:
        raise UsageError(
            "This is a stream, and not a batch of one. Write: stream.writeStream.foreachBatch(writer.append)"
        )
    if batch_id is not None and not str(batch_id).strip():  # an unset variable must not make every batch a replay
        raise UsageError("batch_id is empty. Give each batch an id of its own, or None.")
    paths = listed(key, "key", Scanner.path)
    if mode == "merge" and not paths:
        raise UsageError("A merge needs a key: the columns that identify a row.")
    query = (
        rows.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId") if isinstance(batch_id, int) else None
    )
    return Write(rows, mode, BatchId(writer, None if batch_id is None else str(batch_id), query), paths, delete)
