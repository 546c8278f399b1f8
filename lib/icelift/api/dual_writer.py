"""The writer that a pipeline adopts for a shadow migration."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Unpack

from icelift.api.arguments import WriterArguments
from icelift.api.batches import write_of
from icelift.api.running import check_names, run
from icelift.core.controls import Duration
from icelift.core.options import Items, Options, choose
from icelift.core.report import Report
from icelift.core.units import parse_duration

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from icelift.catalogs.target import Target
    from icelift.state.context import Context
    from icelift.writers.batch import Write


class DualWriter:
    """Writes each batch to the table's system of record, which it looks up every time, and keeps Iceberg in step.

    Each method fits `foreachBatch`. A batch with an id is written once, however often it is replayed. Two writes
    that share ids, such as two in one `foreachBatch`, need a writer each, with its own `name`.

    A failed sync is recorded and caught up by a later batch, unless `on_failure` is "raise". A batch waits up to
    `max_wait` for a change of phase. `write_source` is your own write, where icelift cannot write the source.
    """

    def __init__(
        self,
        target: str,
        *,
        name: str = "",
        on_failure: Literal["record", "raise"] = "record",
        max_wait: Duration = "1h",
        write_source: Callable[[DataFrame], object] | None = None,
        **arguments: Unpack[WriterArguments],
    ) -> None:
        check_names("DualWriter", arguments, WriterArguments)
        self._target, self._name, self._write_source, self._arguments = target, name, write_source, arguments
        self._raises = choose(on_failure, "on_failure", ("record", "raise")) == "raise"
        self._patience = parse_duration(max_wait, "max_wait", bare_seconds=not isinstance(max_wait, str))

    def append(self, rows: DataFrame, batch_id: int | str | None = None) -> Report:
        return self._write(write_of(rows, "append", self._name, batch_id))

    def overwrite_partitions(self, rows: DataFrame, batch_id: int | str | None = None) -> Report:
        """Replace the source's partitions in which the batch has rows, however the Iceberg table is partitioned."""
        return self._write(write_of(rows, "overwrite", self._name, batch_id))

    def merge(
        self, rows: DataFrame, batch_id: int | str | None = None, *, key: Items, delete: str | None = None
    ) -> Report:
        """Update the rows whose key is there, and insert the others. `delete` is a boolean column of the batch."""
        return self._write(write_of(rows, "merge", self._name, batch_id, key, delete))

    def _write(self, write: Write) -> Report:
        from icelift.shadow.dual_write import DualWrite, WriterSettings

        def work(context: Context, table: Target, options: Options) -> None:
            settings = WriterSettings(self._raises, self._patience, self._write_source)
            DualWrite(context, table, write, options, settings).run()

        return run("write", None, self._target, self._arguments, work, WriterArguments)
