"""List and plan: all that comes before the first write. `plan` stops here, and a migration goes on from here."""

from __future__ import annotations

from dataclasses import dataclass, replace

from icelift.catalogs.target import Target
from icelift.core.columns import Column, Kind, fold
from icelift.core.errors import UsageError
from icelift.core.file_tables import amount_of
from icelift.core.findings import Code, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.options import Options, Strategy
from icelift.core.report import Amount, ColumnSummary, PlanSummary, Report
from icelift.lifecycle import guards
from icelift.lifecycle.context import Context
from icelift.lifecycle.pending import Pending, changes_since, find_pending
from icelift.lifecycle.rerun import options_for
from icelift.lifecycle.standing import Standing, examine
from icelift.lifecycle.state import Feed, read_state
from icelift.planning.arrangement import Arrangement, arrangement_of
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.planning.planner import ExistingTable, Planner
from icelift.planning.reasons import is_reason
from icelift.planning.recommend import Choice, choose_by_files, choose_by_options
from icelift.planning.survey import survey


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    options: Options
    feed: Feed
    standing: Standing


def prepare(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options
) -> Prepared | None:
    """None when there is nothing new. With no strategy, the best one is picked."""
    report = context.report
    choice, options, standing = _meet_target(context, strategy, source, target, options)
    metadata, feed = standing.metadata, standing.feed_of(source)
    with context.step("list", "Listing the source"):
        inventory = context.list_source(source, options.partition_filter)
    report.add(*inventory.findings)
    if target:
        guards.check_locations(target, metadata, inventory, options)
    guards.check_not_empty(inventory, options)

    pending = find_pending(
        context.stores,
        choice.strategy if choice else "snapshot",
        changes_since(standing.ledger, inventory, options.partition_filter),
        metadata,
        others_wrote=standing.others_wrote,
        keep_removed=options.keep_removed,
    )
    report.add(*pending.findings)
    skipped = inventory.skipped + amount_of(inventory.files) - amount_of(pending.files)
    location = metadata.location if metadata else target.new_location if target else None
    if metadata and choice and not pending.files.num_rows:
        columns = from_schema(metadata.schema())
        _drop_outdated_advice(report, columns)
        report.plan = _summary(choice, columns, arrangement_of(metadata, columns, options), location, skipped)
        return None

    with context.step("plan", "Reading footers"):
        planner = _planner(context, inventory, pending, options, standing)
        choice, plan = _plan(report, planner, choice)
    guards.check_whole_table(inventory, plan)
    columns = plan.source.shape.columns
    summary = _summary(choice, columns, plan.arrangement, location, skipped + plan.amount_to(Action.SKIP))
    report.plan = replace(summary, register=plan.amount_to(Action.REGISTER), rewrite=plan.amount_to(Action.REWRITE))
    _drop_outdated_advice(report, columns)
    with context.step("plan", "Checking values"):
        plan = planner.approve(plan)
    report.add(*plan.findings)
    infers_schema = feed.infers_schema if feed else not (metadata or options.schema)
    allowed = (feed.allowed if feed else {}) | options.leniency()
    feed = Feed(source, choice.strategy, options.shaping(), allowed, infers_schema, plan.source_schema)
    return Prepared(plan, options, feed, standing)


def _meet_target(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options
) -> tuple[Choice | None, Options, Standing]:
    """The strategy, unless only the files can decide it, and the options as an existing table settles them."""
    if options.partition_filter and strategy not in (None, "add-files"):
        raise UsageError(f"--partition-filter adds a part of a table, so it needs add-files and not {strategy}.")
    asked = Choice(strategy, "it was asked for") if strategy else None
    table, report = target.load() if target else None, context.report
    if table is None:
        return asked or choose_by_options(options), options, Standing()

    report.metadata_location, report.snapshot_id = table.metadata_location, table.metadata.current_snapshot_id
    state = read_state(table.metadata.properties, str(target))
    feed = state.feed_of(source) if state else None
    same_again = Choice(feed.strategy, "the target was made that way, so this brings it up to date") if feed else None
    choice = asked or same_again or Choice("add-files", "the target exists")
    options = options_for(choice.strategy, source, options, str(target), table.metadata, state)
    if state and not feed:
        message = f"The table also holds {state.feeds[0].source}. A file copied from there would double its rows."
        report.add(warning(Code.ANOTHER_SOURCE, message))
    return choice, options, examine(context, choice.strategy, table, state)


def _planner(context: Context, inventory: Inventory, pending: Pending, options: Options, standing: Standing) -> Planner:
    feed, metadata = standing.feed_of(inventory.source), standing.metadata
    return Planner(
        engine=context.engine,
        stores=context.stores,
        survey=survey(context.engine, context.stores, pending.files),
        partition_columns=inventory.partition_columns,
        options=options,
        table=ExistingTable(metadata, bool(feed and feed.infers_schema), pending.used_before) if metadata else None,
        earlier_schema=feed.source_schema if feed else None,
    )


def _plan(report: Report, planner: Planner, choice: Choice | None) -> tuple[Choice, Plan]:
    if choice:
        return choice, planner.plan(choice.strategy)
    in_place = planner.plan("snapshot")
    choice = choose_by_files(in_place.amount_to(Action.REGISTER), in_place.amount_to(Action.REWRITE), planner.options)
    if choice.strategy != "ctas":
        return choice, replace(in_place, strategy=choice.strategy)
    report.add(*filter(is_reason, in_place.findings))  # these are why ctas was picked
    return choice, planner.plan("ctas")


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
