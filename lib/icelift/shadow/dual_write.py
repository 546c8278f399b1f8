"""One batch of a dual writer: to the system of record, and then, if that is the source, a sync."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.target import Target
from icelift.core.columns import fold
from icelift.core.errors import CallersError, IceliftError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code, fault, note, warning
from icelift.core.options import Options
from icelift.core.partition_filter import Condition
from icelift.core.redaction import redact
from icelift.core.results.shadow import Batch, SyncFailure
from icelift.core.type_syntax import parse_schema
from icelift.migration.pipeline import replanning
from icelift.migration.schema_drift import char_widths
from icelift.planning.table_schema import GivenSchema
from icelift.shadow import leases
from icelift.shadow.catch_up import drop_old_ledgers, follow
from icelift.sources.source import Source
from icelift.spark import failures, sql
from icelift.state.context import Context
from icelift.state.locate import LocatedTable, require_table
from icelift.state.model import now, read_state
from icelift.state.shadow_records import ShadowRecords, Signpost, shadow_of
from icelift.writers.align_schema import Materialized, align, materialize
from icelift.writers.batch import Write, refuse_batch
from icelift.writers.journal import Journal
from icelift.writers.new_folder import filling
from icelift.writers.own_writer import own_writer
from icelift.writers.to_files import file_table, place_files, stage_files
from icelift.writers.to_iceberg import IcebergDestination, write_to_iceberg

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

BATCH_MARK = "icelift.batch"  # in a snapshot's summary
_LOG = logging.getLogger("icelift")


@dataclass(frozen=True)
class WriterSettings:
    """What a dual writer was told, for all of its batches."""

    raises: bool  # when the Iceberg side fails
    patience: float
    write_source: Callable[[DataFrame], object] | None


class DualWrite:
    """The writing of one batch, which `run` carries out."""

    def __init__(
        self, context: Context, target: Target, write: Write, options: Options, settings: WriterSettings
    ) -> None:
        self._context, self._target, self._write = context, target, write
        self._options, self._settings, self._name = options, settings, write.id.new_name()
        self._touched: tuple[Condition, ...] = ()
        context.admit([target.state_folder], {})
        self._journal, self._records = (
            Journal(context, target.state_folder),
            ShadowRecords(context, target.state_folder),
        )

    def run(self) -> None:
        context = self._context
        with leases.writing(context.stores, self._target.state_folder, self._settings.patience) as lease:
            found, signpost, failure = self._locate()
            is_record = bool(found and found.is_record)
            if not is_record:
                self._journal.finish_all()
            batch = self._write_once(found, signpost, lease)
            context.reporter.show(batch)
            self._remember()
        if is_record:
            return
        if leases.is_being_repaired(context.stores, self._target.state_folder):
            context.reporter.show(replace(batch, in_iceberg=False))
            context.reporter.add(
                note(Code.SOURCE_LAG, f"{self._target} is being repaired, and gets the batch after that.")
            )
        else:
            self._sync(batch, found, failure)

    def _write_once(self, found: LocatedTable | None, signpost: Signpost, lease: leases.Lease) -> Batch:
        """To the system of record, unless it is empty or has been written before."""
        mode, given = self._write.mode, self._write.id.given
        if self._was_written(found, signpost):
            self._context.reporter.add(note(Code.REPLAYED, f"Batch {given} has been written before, and is skipped."))
            return Batch(mode, None, id=given, replayed=True)
        is_record = bool(found and found.is_record)
        is_ours_to_write = is_record or not self._settings.write_source
        if is_ours_to_write and not self._batch.count:
            return Batch(mode, None, id=given)
        is_first = self._to_iceberg() if is_record else self._to_source(found, signpost, lease)
        route: Literal["iceberg", "source"] = "iceberg" if is_record else "source"
        rows = self._batch.count if is_ours_to_write else None
        return Batch(mode, route if is_first else None, rows, given, replayed=not is_first)

    @cached_property
    def _batch(self) -> Materialized:
        return materialize(self._context, self._write)

    def _locate(self) -> tuple[LocatedTable | None, Signpost, Exception | None]:
        """Without the table, the signpost says whether the source can safely be written."""
        try:
            found = require_table(self._context, self._target)
        except (IceliftError, OSError) as error:
            if (signpost := self._records.signpost()) is None:
                raise
            return None, signpost, error
        if not shadow_of(found).sync:
            raise UsageError(
                f"{found.target} was started with --sync false, for pipelines that write both copies themselves."
            )
        return found, Signpost.of(found.state), None

    def _was_written(self, found: LocatedTable | None, signpost: Signpost) -> bool:
        """A replay may meet another phase than the first attempt did, so both copies are asked."""
        if self._write.id.given is None:
            return False
        if self._journal.is_done(self._name) or (found and self._is_marked(found.table.metadata)):
            return True
        if found and not found.state.sources[0].kind.has_commits:
            return False
        if found and found.is_record and not self._journal.is_done(self._begun):
            return False
        source = self._context.find_source(signpost.source)
        if not (source and (writer := own_writer(source.kind))):
            return False
        self._context.admit([source.folder], source.access)
        return writer.has_batch(self._context, source.folder, self._write.id)

    @property
    def _begun(self) -> str:
        """Recorded before a commit to the source, which then need not be asked about batches that never went there."""
        return f"{self._name}-begun"

    def _is_marked(self, metadata: TableMetadata) -> bool:
        return any(snapshot.summary and snapshot.summary[BATCH_MARK] == self._name for snapshot in metadata.snapshots)

    def _remember(self) -> None:
        if self._write.id.given is None:
            self._journal.forget(self._name)
        elif not self._journal.is_done(self._name):
            self._journal.mark_done(self._name)
        for name in filter(None, (self._begun, self._write.id.outdated)):
            self._journal.forget(name)

    def _to_source(self, found: LocatedTable | None, signpost: Signpost, lease: leases.Lease) -> bool:
        context, write, own_write = self._context, self._write, self._settings.write_source
        source, is_first = context.require_source(signpost.source), True
        if own_write:
            try:
                with context.engine.on_callers_session(write.rows.sparkSession):
                    own_write(write.rows)
            except Exception as error:
                raise CallersError(error) from None
            self._journal.mark_unsynced(self._name)
        elif writer := own_writer(source.kind):
            context.admit([source.folder], source.access)
            batch = self._batch
            self._journal.mark_done(self._begun)
            lease.check()
            writer.write_batch(context, source.folder, write, batch)
            self._journal.mark_unsynced(self._name)
        else:
            is_first = self._to_files(found, source, signpost, lease)
        if lease.has_lapsed and require_table(context, self._target).is_record:
            message = (
                f"{self._target} became the only copy during the batch. icelift status shows if it lacks the rows."
            )
            raise RefusedError.because(fault(Code.STRAY_WRITE, message))
        return is_first

    def _to_files(self, found: LocatedTable | None, source: Source, signpost: Signpost, lease: leases.Lease) -> bool:
        context, write = self._context, self._write
        table = file_table(stores := source.reachable(context.stores), source, signpost)
        if found and table.columns is None:  # a folder would take any columns, and then stop every later sync
            tracked = found.state.sources[0]
            given = GivenSchema.of_table(found.table.metadata, inferred=tracked.infers_schema, users_types=True)
            align(context, self._batch, replace(given, rebuilds=True), tracked.recorded)
        folder = stage_files(context, table, write, self._batch)
        with ExitStack() as held:
            with filling(context, source.name, folder):
                turn = held.enter_context(
                    leases.changing_files(context.stores, self._target.state_folder, self._settings.patience)
                )
                self._journal.finish_all()
                if table.slots is not None:  # another writer may have added partitions meanwhile
                    table = file_table(stores, source, signpost)
                placement, self._touched = place_files(context, table, folder, overwrites=write.mode == "overwrite")
                lease.check()
                turn.check()
            return self._journal.publish(self._name, placement)

    def _to_iceberg(self) -> bool:
        def check(metadata: TableMetadata) -> None:
            state = read_state(metadata.properties, str(self._target))
            if self._is_marked(metadata):
                raise _WrittenError("")
            if not (state and state.is_record(str(self._target))):
                raise RefusedError(
                    f"{self._target} was reverted during the batch. Write it again, with the same batch id."
                )

        def attempt() -> None:
            found = require_table(self._context, self._target)
            shadow, marks = shadow_of(found), {BATCH_MARK: self._name}
            keys = [(key.name,) for key in parse_schema(shadow.keys)] if shadow.keys else []
            tracked = found.state.sources[0]
            destination = IcebergDestination(
                found.target, found.table, "main", tracked.recorded, keys, marks, check, char_widths(tracked.declared)
            )
            given = list(map(fold, self._batch.rows.columns))
            write = replace(self._write, inserted_only=tuple(n for n in shadow.defaulted if fold(n) not in given))
            write_to_iceberg(self._context, destination, write, _filled(self._batch, shadow.filled))

        try:
            replanning(self._context, attempt)
        except _WrittenError:
            return False
        return True

    def _sync(self, batch: Batch, found: LocatedTable | None, failure: Exception | None) -> None:
        context = self._context
        earlier = self._records.failure(past_damage=True)  # a refusal would have the caller write the batch again
        earlier = None if earlier and earlier.caught_up_at else earlier
        head = found.table.metadata.current_snapshot_id if found else None
        try:
            if failure or found is None:
                raise failure or RetryableError("")
            if earlier and head and earlier.refused_snapshot == head:  # asking again would read the whole table
                raise RefusedError(earlier.error, [fault(Code.FOREIGN_WRITE, earlier.error)])
            follow(context, self._target, self._options, own=(self._name, self._touched))
            drop_old_ledgers(context, found)
        except Exception as error:
            if self._has_moved_on():  # the change of phase has synced it
                return
            failed = _sync_failure(error, earlier, head)
            self._records.record_failure(failed)
            context.reporter.show(replace(batch, in_iceberg=False))
            message = (
                f"The source has the batch and {self._target} does not yet. A later batch catches up. {failed.error}"
            )
            context.reporter.add(warning(Code.SYNC_FAILED, message, count=failed.count))
            if self._settings.raises:
                raise
            _LOG.warning(message)

    def _has_moved_on(self) -> bool:
        try:
            return require_table(self._context, self._target).is_record and self._name not in self._journal.unsynced()
        except (IceliftError, OSError):
            return False


class _WrittenError(RefusedError):
    """Another attempt at the same batch has committed first."""


def _sync_failure(error: Exception, earlier: SyncFailure | None, head: int | None) -> SyncFailure:
    """`earlier` is the one before it, unless the table has caught up since."""
    text = (
        str(error)
        if isinstance(error, IceliftError)
        else redact(f"{type(error).__name__}: {failures.root_cause(error)}")
    )
    is_foreign = isinstance(error, RefusedError) and any(one.code is Code.FOREIGN_WRITE for one in error.findings)
    since, count = (earlier.since, earlier.count + 1) if earlier else (now(), 1)
    return SyncFailure(since, now(), count, text, head if is_foreign else None)


def _filled(batch: Materialized, filled: dict[str, str | None]) -> Materialized:
    """Delta would have filled these columns in."""
    lacking = {name: text for name, text in filled.items() if fold(name) not in map(fold, batch.rows.columns)}
    if name := next((name for name, text in lacking.items() if text is None), None):
        raise refuse_batch(f"Delta used to number {name!r}, and Iceberg cannot. Give it values in the pipeline.", name)
    return replace(
        batch, rows=batch.rows.selectExpr("*", *(f"({text}\n) as {sql.name(name)}" for name, text in lacking.items()))
    )
