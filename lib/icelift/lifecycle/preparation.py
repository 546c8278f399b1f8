"""List and plan: all that comes before the first write. `plan` stops here, and a migration goes on from here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from icelift.catalogs.abilities import Abilities
from icelift.catalogs.target import Target, is_placeholder
from icelift.core.columns import Column, Kind, fold
from icelift.core.errors import UsageError
from icelift.core.file_tables import amount_of, where
from icelift.core.findings import Code, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.options import Options, Strategy
from icelift.core.report import Amount, ColumnSummary, PlanSummary, Report
from icelift.lifecycle import guards, replacements
from icelift.lifecycle.borrowed import lifecycle_warnings
from icelift.lifecycle.context import Context
from icelift.lifecycle.declared_changes import check_declared, record_of
from icelift.lifecycle.pending import Pending, changes_since, find_pending
from icelift.lifecycle.rerun import options_for
from icelift.lifecycle.standing import Standing, examine
from icelift.lifecycle.state import Feed, read_state
from icelift.planning.arrangement import Arrangement, arrangement_of
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.planning.planner import ExistingTable, Planner
from icelift.planning.reasons import is_reason
from icelift.planning.recommend import Choice, choose_by_catalog, choose_by_files, choose_by_options
from icelift.planning.survey import survey


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    options: Options
    feed: Feed
    standing: Standing
    inventory: Inventory


def prepare(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options
) -> Prepared | None:
    """None when there is nothing new. With no strategy, the best one is picked."""
    report = context.report
    choice, options, standing = _meet_target(context, strategy, source, target, options)
    metadata, feed = standing.metadata, standing.feed_of(source)
    with context.step("list", "Listing the source"):
        inventory = context.list_source(source, options.partition_filter, options.source_version)
    report.add(*inventory.findings)
    location = metadata.location if metadata else target.new_location if target else None
    if target:
        guards.check_locations(target, metadata, location, inventory, options)
    guards.check_not_empty(inventory, options)
    guards.check_one_name(inventory, standing.state)

    @cache
    def unfiltered() -> Inventory:
        return context.list_source(source, version=inventory.delta_version) if options.partition_filter else inventory

    pending = _pending(context, choice.strategy if choice else "snapshot", inventory, unfiltered, options, standing)
    report.add(*pending.findings)
    skipped = inventory.skipped + amount_of(inventory.files) - amount_of(pending.files)
    redeclared = bool(feed and check_declared(context, inventory, unfiltered, feed, standing.ledger))
    if metadata and choice and not (pending.files.num_rows or redeclared):
        columns = from_schema(metadata.schema())
        _drop_outdated_advice(report, columns)
        report.plan = _summary(
            choice, columns, arrangement_of(metadata, columns, options), location, skipped, inventory
        )
        return None

    with context.step("plan", "Reading footers"):
        planner = _planner(context, inventory, pending, options, standing, _abilities(target))
        choice, plan = _plan(report, planner, choice)
    guards.check_whole_table(inventory, plan)
    columns = plan.source.shape.columns
    summary = _summary(choice, columns, plan.arrangement, location, skipped + plan.amount_to(Action.SKIP), inventory)
    report.plan = replace(summary, register=plan.amount_to(Action.REGISTER), rewrite=plan.amount_to(Action.REWRITE))
    _drop_outdated_advice(report, columns)
    with context.step("plan", "Checking values"):
        plan = planner.approve(plan)
    report.add(*plan.findings, *lifecycle_warnings(context.stores, plan.files_to(Action.REGISTER)))
    infers_schema = feed.infers_schema if feed else not (metadata or options.schema)
    allowed = (feed.allowed if feed else {}) | options.leniency()
    feed = Feed(source, choice.strategy, options.shaping(), allowed, infers_schema, plan.source_schema)
    feed = replace(feed, declared=record_of(inventory.declared), version=inventory.delta_version, root=inventory.root)
    return Prepared(plan, options, feed, standing, inventory)


def _meet_target(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options
) -> tuple[Choice | None, Options, Standing]:
    """The strategy, unless only the files can decide it, and the options as an existing table settles them."""
    if options.partition_filter and strategy not in (None, "add-files"):
        raise UsageError(f"--partition-filter adds a part of a table, so it needs add-files and not {strategy}.")
    asked = Choice(strategy, "it was asked for") if strategy else None
    table, report = target.load() if target else None, context.report
    if target:
        context.admit([target.state_folder], {})
    if target is None or table is None or is_placeholder(table):
        forced = choose_by_options(options) or choose_by_catalog(_abilities(target), options)
        return asked or forced, options, Standing()

    context.admit_table(target, table)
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


def _pending(
    context: Context,
    strategy: Strategy,
    inventory: Inventory,
    unfiltered: Callable[[], Inventory],
    options: Options,
    standing: Standing,
) -> Pending:
    changes, is_delta = (
        changes_since(standing.ledger, inventory, options.partition_filter),
        inventory.delta_version is not None,
    )
    pending = find_pending(
        context.stores, strategy, changes, standing.metadata, others_wrote=standing.others_wrote, is_delta=is_delta
    )
    if standing.ledger.num_rows and not options.keep_removed:
        replacements.refuse_overwrites(pending.files, changes.removed)
        replacements.refuse_moves(context.stores, pending.files, where(standing.ledger, "source", inventory.source))
        if is_delta:
            everywhere = changes_since(standing.ledger, unfiltered())
            replacements.refuse_updates(pending.files, pa.concat_tables([everywhere.removed, everywhere.changed]))
    return pending


def _abilities(target: Target | None) -> Abilities:
    return target.abilities if target else Abilities()


def _planner(
    context: Context, inventory: Inventory, pending: Pending, options: Options, standing: Standing, abilities: Abilities
) -> Planner:
    feed, metadata = standing.feed_of(inventory.source), standing.metadata
    return Planner(
        engine=context.engine,
        stores=context.stores,
        survey=survey(context.engine, context.stores, replace(inventory, files=pending.files)),
        inventory=inventory,
        options=options,
        table=ExistingTable(metadata, bool(feed and feed.infers_schema), pending.used_before) if metadata else None,
        earlier_schema=feed.source_schema if feed else None,
        abilities=abilities,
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
    choice: Choice,
    columns: tuple[Column, ...],
    arrangement: Arrangement,
    location: str | None,
    skip: Amount,
    inventory: Inventory,
) -> PlanSummary:
    schema = tuple(ColumnSummary(column.name, column.type_name, column.required) for column in columns)
    layout = arrangement.partition_text, arrangement.sort_text
    return PlanSummary(*choice, schema, *layout, location, Amount(), Amount(), skip, inventory.delta_version)


def _drop_outdated_advice(report: Report, columns: tuple[Column, ...]) -> None:
    """Listing says that a key stays text before the files, the options or the table give it a type."""
    texts = {column.key for column in columns if column.kind is Kind.STRING}
    report.findings[:] = [
        f for f in report.findings if f.code is not Code.PARTITION_AS_TEXT or fold(f.column or "") in texts
    ]
