"""List and plan: all that comes before the first write. `plan` stops here, and a migration goes on from here."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pyarrow as pa
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import only_compacted_since, rolled_back_past
from icelift.catalogs.target import Target
from icelift.core.columns import NOT_IN_FILES, Column, Kind, fold
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import amount_of
from icelift.core.findings import Code, fault, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.locations import contains, resolve
from icelift.core.options import Options, Strategy
from icelift.core.report import Amount, ColumnSummary, PlanSummary, Report
from icelift.lifecycle.comparison import compare_with_ledger
from icelift.lifecycle.context import Context
from icelift.lifecycle.ledger import LEDGER, read_ledger
from icelift.lifecycle.pending import changes_since, find_pending
from icelift.lifecycle.rerun import options_for
from icelift.lifecycle.state import Feed, State, read_state
from icelift.planning.arrangement import Arrangement, arrangement_of
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.planning.planner import ExistingTable, Planner
from icelift.planning.reasons import is_reason
from icelift.planning.recommend import Choice, choose_by_files, choose_by_options
from icelift.planning.survey import survey
from icelift.sources.folder_values import parse_folder_name
from icelift.staging.definition import FORMAT_VERSION, data_folder, metadata_folder


@dataclass(frozen=True)
class Prepared:
    plan: Plan | None  # None when there is nothing new
    options: Options
    feed: Feed
    table: Table | None
    state: State | None
    ledger: pa.Table
    has_own_rows: bool


def prepare(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options
) -> Prepared:
    """With no strategy, the best one is picked."""
    report, table = context.report, target.load() if target else None
    metadata = table.metadata if table else None
    state = read_state(metadata.properties, str(target)) if metadata else None
    choice = (
        Choice(strategy, "it was asked for") if strategy else _choice_without_files(source, options, metadata, state)
    )
    if table and choice:
        report.metadata_location, report.snapshot_id = table.metadata_location, table.metadata.current_snapshot_id
        options = options_for(choice.strategy, source, options, str(target), table.metadata, state)
    if options.partition_filter and strategy not in (None, "add-files"):
        raise UsageError(f"--partition-filter adds a part of a table, so it needs add-files and not {strategy}.")

    with context.step("list", "Listing the source"):
        inventory = context.list_source(source, options.partition_filter)
    report.add(*inventory.findings)
    if target:
        _check_locations(target, metadata, inventory, options)
    _check_not_empty(inventory, options)
    ledger = read_ledger(context.stores, state.ledger) if state else LEDGER.empty_table()
    feed = state.feed_of(source) if state else None
    ours = bool(metadata and state and not state.has_own_rows and only_compacted_since(metadata, state.snapshot_id))
    if table and state and choice and not ours:
        ours = _check_foreign_writes(context, choice.strategy, table, state, ledger)
    if state and not feed:
        message = f"The table also holds {state.feeds[0].source}. A file copied from there would double its rows."
        report.add(warning(Code.ANOTHER_SOURCE, message))

    changes = changes_since(ledger, inventory, options.partition_filter)
    untouched = bool(metadata and state and ours and metadata.current_snapshot_id == state.snapshot_id)
    pending = find_pending(
        context.stores,
        choice.strategy if choice else "snapshot",
        changes,
        metadata,
        others_wrote=not untouched,
        keep_removed=options.keep_removed,
    )
    report.add(*pending.findings)
    skipped = inventory.skipped + amount_of(inventory.files) - amount_of(pending.files)
    location = metadata.location if metadata else target.new_location if target else None
    has_own_rows = not ours and bool(metadata and metadata.current_snapshot())
    if metadata and choice and not pending.files.num_rows:
        columns = from_schema(metadata.schema())
        _drop_outdated_advice(report, columns)
        report.plan = _summary(choice, columns, arrangement_of(metadata, columns, options), location, skipped)
        return Prepared(None, options, feed or Feed(source, choice.strategy), table, state, ledger, has_own_rows)

    with context.step("plan", "Reading footers"):
        existing = ExistingTable(metadata, bool(feed and feed.infers_schema), pending.used_before) if metadata else None
        surveyed = survey(context.engine, context.stores, pending.files)
        planner = Planner(
            context.engine,
            context.stores,
            surveyed,
            inventory.partition_columns,
            options,
            existing,
            feed.source_schema if feed else None,
        )
        plan = planner.plan(choice.strategy if choice else "snapshot")
        choice = choice or choose_by_files(plan.amount_to(Action.REGISTER), plan.amount_to(Action.REWRITE), options)
        if choice.strategy == "ctas" != plan.strategy:
            report.add(*filter(is_reason, plan.findings))  # these are why ctas was picked
            plan = planner.plan("ctas")
        plan = replace(plan, strategy=choice.strategy)
        report.plan = replace(
            _summary(
                choice, plan.source.shape.columns, plan.arrangement, location, skipped + plan.amount_to(Action.SKIP)
            ),
            register=plan.amount_to(Action.REGISTER),
            rewrite=plan.amount_to(Action.REWRITE),
        )
    _check_whole_table(inventory, plan)
    _drop_outdated_advice(report, plan.source.shape.columns)
    report.add(*plan.findings)
    with context.step("plan", "Checking values"):
        plan = planner.approve(plan)
    report.add(*plan.findings)
    infers_schema = feed.infers_schema if feed else not (metadata or options.schema)
    allowed = (feed.allowed if feed else {}) | options.leniency()
    feed = Feed(source, choice.strategy, options.shaping(), allowed, infers_schema, plan.source_schema)
    return Prepared(plan, options, feed, table, state, ledger, has_own_rows)


def _choice_without_files(
    source: str, options: Options, table: TableMetadata | None, state: State | None
) -> Choice | None:
    if state and (feed := state.feed_of(source)):
        return Choice(feed.strategy, "the target was made that way, so this brings it up to date")
    return Choice("add-files", "the target exists") if table else choose_by_options(options)


def _summary(
    choice: Choice, columns: tuple[Column, ...], arrangement: Arrangement, location: str | None, skip: Amount
) -> PlanSummary:
    schema = tuple(ColumnSummary(column.name, column.type_name, column.required) for column in columns)
    return PlanSummary(
        *choice, schema, arrangement.partition_text, arrangement.sort_text, location, Amount(), Amount(), skip
    )


def _drop_outdated_advice(report: Report, columns: tuple[Column, ...]) -> None:
    """Listing says that a key stays text before the files, the options or the table give it a type."""
    texts = {column.key for column in columns if column.kind is Kind.STRING}
    report.findings[:] = [
        f for f in report.findings if f.code is not Code.PARTITION_AS_TEXT or fold(f.column or "") in texts
    ]


def _check_whole_table(inventory: Inventory, plan: Plan) -> None:
    """Folders above the source give no values, so a partition's own folder would add its rows under null."""
    absent = {fold(column.name) for column in plan.source.shape.columns if column.origin == NOT_IN_FILES}
    absent -= {fold(computed.result.name) for computed in plan.source.shape.computed}
    for name in inventory.root.split("/"):
        if (parsed := parse_folder_name(name)) and fold(parsed[0]) in absent:
            message = (
                f"The source is a single partition, {name}, so its rows would get null for {parsed[0]!r}. "
                f'Give the table\'s folder as --source, with --partition-filter "{name}".'
            )
            raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message, file=inventory.root, column=parsed[0]))


def _check_not_empty(inventory: Inventory, options: Options) -> None:
    if not inventory.files.num_rows:
        remedy = (
            " that match --partition-filter. Values match as text, so 1 is not 01"
            if options.partition_filter
            else ". Check the path"
        )
        raise RefusedError.because(fault(Code.NO_DATA, f"{inventory.source} holds no data files{remedy}."))


def _check_locations(target: Target, table: TableMetadata | None, inventory: Inventory, options: Options) -> None:
    if table and table.format_version > FORMAT_VERSION:
        message = f"{target} is in format version {table.format_version}, which icelift cannot write. Use another."
        raise RefusedError.because(fault(Code.TARGET_UNSUPPORTED, message))
    folders = [table.location, data_folder(table), metadata_folder(table)] if table else [target.new_location]
    folders += [value for key, value in options.properties if key in ("write.data.path", "write.metadata.path")]
    state = resolve(target.state_folder)
    for folder in (*map(resolve, folders), state):
        if contains(inventory.root, folder) or contains(folder, inventory.root):
            relation = "inside" if contains(inventory.root, folder) else "above"
            flag = "--state" if folder == state else "--warehouse"
            message = (
                f"The target would write to {folder}, which is {relation} the source {inventory.root}. A clean-up of "
                f"one would delete the other. Choose a {flag} apart from the source."
            )
            raise RefusedError.because(fault(Code.TARGET_OVERLAPS_SOURCE, message, file=folder))
    if any(contains(resolve(folder), state) for folder in folders):
        raise UsageError(f"--state {state} is inside the table, where orphan removal would delete it. Choose another.")


def _check_foreign_writes(context: Context, strategy: Strategy, table: Table, state: State, ledger: pa.Table) -> bool:
    """Whether main still holds exactly the ledger's rows, where the history alone does not show it."""
    name = context.report.target
    if strategy == "add-files":
        if rolled_back_past(table.metadata, state.snapshot_id):
            message = (
                f"{name} was rolled back to before icelift's snapshot {state.snapshot_id}, so the ledger lists files "
                "that the table lacks. Make that snapshot current again, or choose another --target."
            )
            raise RefusedError.because(fault(Code.FOREIGN_WRITE, message))
        return False
    with context.step("verify", "Checking what others wrote to the table"):
        verdict = compare_with_ledger(context, table, state, ledger, "full", allow_own_rows=False).verdict
    if verdict.differences:
        message = (
            f"{name} no longer holds the rows that icelift published: {verdict.differences[0].message} "
            f"Roll it back to snapshot {state.snapshot_id}, or choose another --target."
        )
        raise RefusedError.because(fault(Code.FOREIGN_WRITE, message))
    return True
