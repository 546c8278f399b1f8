"""Stage, verify and publish: the second half of every strategy."""

from __future__ import annotations

import getpass
import socket
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
from pyiceberg.table import Table

from icelift.catalogs.target import Target
from icelift.core.errors import DataDiffersError, LostRaceError, OutcomeUnknownError, RefusedError, UsageError
from icelift.core.file_tables import excluding, first_path, total, unlike
from icelift.core.findings import Code, note
from icelift.core.iceberg_types import to_schema
from icelift.core.locations import canonical, join
from icelift.core.options import Options, Strategy
from icelift.core.redaction import redact
from icelift.core.report import Step
from icelift.core.units import counted
from icelift.lifecycle import guards, ledger
from icelift.lifecycle.comparison import accept
from icelift.lifecycle.context import Context
from icelift.lifecycle.cross_check import cross_check
from icelift.lifecycle.declared_changes import record_of
from icelift.lifecycle.preflight import check_access
from icelift.lifecycle.preparation import Prepared, prepare
from icelift.lifecycle.state import SYNCED, State
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.reconcile.table_view import TableView
from icelift.reconcile.verifier import verify_table
from icelift.staging.attempt import Attempt, Candidate
from icelift.staging.definition import Definition, data_folder, define_addition, define_new

_TRIES = 3


def migrate(context: Context, strategy: Strategy, source: str, target: Target, options: Options) -> None:
    """Plans afresh when another writer, or the source, moves first."""
    for tries_left in reversed(range(_TRIES)):
        try:
            if prepared := prepare(context, strategy, source, target, options):
                _carry_out(context, target, prepared)
            return
        except LostRaceError:
            if not tries_left:
                raise
            context.report.findings.clear()
            context.report.verification = None


def _carry_out(context: Context, target: Target, prepared: Prepared) -> None:
    plan, table, properties = prepared.plan, prepared.standing.table, dict(prepared.options.properties)
    if table:
        _publish(context, target, prepared, table, define_addition(plan, table.metadata, properties))
        return
    start = target.begin(to_schema(plan.source.shape.columns), plan.arrangement.spec, plan.arrangement.order)
    try:
        location = canonical(start.location)
        context.admit([location], start.grants, narrow=True)
        guards.check_locations(target, None, location, prepared.inventory, prepared.options)
        if context.report.plan:
            context.report.plan = replace(context.report.plan, location=location)
        declared = prepared.inventory.declared
        carried = {key: redact(value) for key, value in declared.properties} if declared else {}
        _publish(context, target, prepared, start.table, define_new(plan, start, carried | properties))
    except (DataDiffersError, RefusedError, UsageError):  # after any other failure a rerun takes up the work
        target.discard(start)
        raise


def _publish(context: Context, target: Target, prepared: Prepared, table: Table | None, definition: Definition) -> None:
    """`table` is the one that the commit builds on."""
    plan, options, state = prepared.plan, prepared.options, prepared.standing.state
    check_access(context, plan, [data_folder(definition.metadata()), target.state_folder])
    delta = cross_check(context, prepared.inventory, options.partition_filter)
    whole = plan.source.files.num_rows == prepared.inventory.files.num_rows
    plan = replace(plan, source=replace(plan.source, stores=context.stores, delta=delta if whole else None))
    epoch = str(state.snapshot_id if state else table and table.metadata.table_uuid)
    attempt = Attempt(plan, definition, target.state_folder, epoch, options.batch_size)
    ledger_path = join(target.state_folder, "ledgers", f"{attempt.snapshot_id}-{uuid.uuid4().hex[:8]}.parquet")
    try:
        candidate = _stage(context, plan, attempt)
        try:
            _verify(context, plan, candidate, options)
        except DataDiffersError:
            _check_source_unchanged(context, prepared)  # a file that moved meanwhile is no difference
            raise
        with context.step("publish", "Publishing"):
            _check_source_unchanged(context, prepared)
            context.stores.write_table(ledger_path, _next_ledger(prepared, attempt))
            commit = candidate.committing(_next_state(prepared, attempt.snapshot_id, ledger_path).properties())
            _check_table_unchanged(target, table)
    except BaseException as error:
        _abandon(context, attempt, ledger_path, keep_batches=not isinstance(error, DataDiffersError))
        raise

    # From here on the commit may have happened, so only a certain "no" allows a clean-up.
    with context.step("publish", "Publishing"):
        try:
            location = target.commit(commit.metadata(), commit.requirements, commit.updates)
        except (LostRaceError, OutcomeUnknownError, UsageError) as error:
            table = target.load()  # a client's own retry can report a conflict with the very commit that it made
            if table is None or table.metadata.snapshot_by_id(attempt.snapshot_id) is None:
                if not isinstance(error, OutcomeUnknownError):
                    _abandon(context, attempt, ledger_path, keep_batches=True)
                raise
            location = table.metadata_location
        report = context.report
        report.metadata_location, report.snapshot_id, report.committed = location, attempt.snapshot_id, True
        with suppress(OSError):
            attempt.finish()


def _stage(context: Context, plan: Plan, attempt: Attempt) -> Candidate:
    if files := plan.amount_to(Action.REGISTER).files:
        with context.step("stage", f"Registering {counted(files, 'file')}"):
            attempt.register()
    if files := plan.amount_to(Action.REWRITE).files:
        with context.step("stage", f"Rewriting {counted(files, 'file')}"):
            attempt.rewrite()
    if count := attempt.adopted_batches:
        context.report.add(note(Code.BATCHES_ADOPTED, f"Took over {count:,} of an earlier run's batches.", count=count))
    return attempt.candidate()


def _verify(context: Context, plan: Plan, candidate: Candidate, options: Options) -> None:
    source = plan.source.only(excluding(plan.source.files, plan.files_to(Action.SKIP)["path"]))
    view = TableView(context.engine, context.stores, candidate.added_location, source.shape.columns, plan.arrangement)
    with context.step("verify", f"Verifying ({options.verify})"):
        if candidate.location != candidate.added_location:
            with view.explaining_failures():
                replace(view, metadata_location=candidate.location).rows().limit(1).count()
        verdict = verify_table(view, [source], options.verify, expected_rows=total(source.files, "rows"))
    shared = set(verdict.verification.source_readers) - {"delta"}
    if shared and (rewritten := plan.files_to(Action.REWRITE)).num_rows:
        readers = " and ".join(sorted(reader.title() for reader in plan.source.only(rewritten).readers))
        message = (
            f"{readers} read {counted(rewritten.num_rows, 'source file')} both to rewrite and to verify, "
            "so a misreading of the source would not show."
        )
        context.report.add(note(Code.SHARED_READER, message, count=rewritten.num_rows))
    accept(context, verdict, " Nothing was published.")


def _check_source_unchanged(context: Context, prepared: Prepared) -> None:
    if prepared.inventory.delta_version is not None:  # a version never changes
        return
    listed, planned = (
        context.list_source(prepared.feed.source, prepared.options.partition_filter),
        prepared.plan.source.files,
    )
    if record_of(listed.declared) != prepared.feed.declared:
        raise LostRaceError(f"The schema of {listed.source} changed during the run. Run the command again.")
    changed = (unlike(planned, listed.files, column) for column in ("token", "folder"))
    if (moved := pa.concat_tables([excluding(planned, listed.files["path"]), *changed])).num_rows:
        raise LostRaceError(f"{first_path(moved)} changed during the run. Pause jobs that overwrite it, and run again.")


def _check_table_unchanged(target: Target, base: Table | None) -> None:
    """A commit cannot assert the name mapping or the sequence number, so any change at all means a new plan."""
    before, now = (table.metadata_location if table else None for table in (base, target.load()))
    if before != now:
        raise LostRaceError(f"Another writer changed {target} first. Run the command again.")


def _abandon(context: Context, attempt: Attempt, ledger_path: str, *, keep_batches: bool) -> None:
    with suppress(OSError):  # the error that brought us here matters more
        attempt.abandon(keep_batches=keep_batches)
        context.stores.at(ledger_path).delete([ledger_path])


def _next_ledger(prepared: Prepared, attempt: Attempt) -> pa.Table:
    return ledger.extended(
        prepared.standing.ledger,
        prepared.plan.source.files,
        attempt.fed_partitions,
        spec_id=prepared.plan.arrangement.spec.spec_id,
        snapshot_id=attempt.snapshot_id,
        source=prepared.feed.source,
    )


def _next_state(prepared: Prepared, snapshot_id: int, ledger_path: str) -> State:
    plan, before, level = prepared.plan, prepared.standing.state, prepared.options.verify
    added = plan.amount_to(Action.REGISTER) + plan.amount_to(Action.REWRITE)
    step = Step(
        plan.strategy,
        datetime.now(UTC).isoformat(timespec="seconds"),
        _who(),
        snapshot_id,
        level,
        added.files,
        added.rows,
    )
    feeds = {feed.source: feed for feed in (*(before.feeds if before else ()), prepared.feed)}
    return State(
        phase=SYNCED,
        feeds=tuple(feeds.values()),
        snapshot_id=snapshot_id,
        ledger=ledger_path,
        has_own_rows=prepared.standing.has_own_rows,
        fully_verified=level == "full" and (before is None or before.fully_verified),
        history=(*(before.history if before else ()), step),
    )


def _who() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()
