"""What the table that is already at the target, if any, settles about a run."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from icelift.catalogs.capabilities import Abilities
from icelift.catalogs.placeholder import is_placeholder
from icelift.catalogs.target import Target
from icelift.core.errors import LostRaceError, UsageError
from icelift.core.findings import Code, warning
from icelift.core.options import Options, Strategy, parse_options
from icelift.migration.rerun import options_for
from icelift.migration.target_state import Standing, examine
from icelift.planning.strategy import Choice, choose_by_catalog, choose_by_options
from icelift.state.context import Context
from icelift.state.model import Feed, read_state
from icelift.state.source_identity import recorded_name
from icelift.state.transitions import Trigger, refuse_shadow, require_phase


class Meeting(NamedTuple):
    source: str  # as the table knows it
    choice: Choice | None  # None where only the files can decide the strategy
    options: Options
    standing: Standing
    follows: bool = False  # changed and removed files too


def meet_target(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options, *, syncing: bool
) -> Meeting:
    if options.partition_filter and strategy not in (None, "add-files"):
        raise UsageError(f"--partition-filter adds a part of a table, so it needs add-files and not {strategy}.")
    asked = Choice(strategy, "it was asked for") if strategy else None
    table, report = target.load() if target else None, context.report
    if target:
        context.admit([target.state_folder], {})
    if target is None or table is None or is_placeholder(table):
        if syncing:
            raise LostRaceError(f"{target} was dropped or cut over meanwhile. Run the command again.")
        if target and strategy != "ctas":
            target.learn_abilities()
        forced = choose_by_options(options) or choose_by_catalog(target.abilities if target else Abilities(), options)
        return Meeting(source, asked or forced, options, Standing())

    context.admit_table(target, table)
    report.metadata_location, report.snapshot_id = table.metadata_location, table.metadata.current_snapshot_id
    name, state = str(target), read_state(table.metadata.properties, str(target))
    source = recorded_name(state, source)
    feed = state.feed_of(source) if state else None
    if syncing and not feed:
        raise LostRaceError(f"{target} was replaced meanwhile. Run the command again.")
    if state:
        context.recall(state)
        command = Trigger.SYNC if syncing else Trigger.MIGRATE
        require_phase(name, state, command, *([Trigger.REPAIR] if context.controls.repair else []))
        if not state.has_ledger:
            refuse_shadow(name, state, "Your own pipelines write it, so a sync would double rows. Run shadow repair.")
        if not feed:
            refuse_shadow(name, state, "It can have no second source. Choose another --target.")
    same_again = Choice(feed.strategy, "the target was made that way, so this brings it up to date") if feed else None
    choice = asked or same_again or Choice("add-files", "the target exists")
    if syncing and feed:
        options = _as_recorded(feed, options)
    else:
        options = options_for(choice.strategy, source, options, name, table.metadata, state)
    if state and not feed:
        message = f"The table also holds {state.feeds[0].source}. A file copied from there would double its rows."
        report.add(warning(Code.ANOTHER_SOURCE, message))
    standing = examine(context, choice.strategy, name, table, state)
    only_adds = strategy == "add-files" or (options.partition_filter and not syncing) or options.keep_removed
    return Meeting(source, choice, options, standing, bool(feed and standing.mirrors_sources and not only_adds))


def _as_recorded(feed: Feed, given: Options) -> Options:
    """A sync is told only how to go about it, and what more it may lose."""
    recorded = parse_options(feed.options | feed.allowed | given.leniency())
    return replace(
        recorded,
        source_version=given.source_version,
        partition_filter=given.partition_filter,  # a dual writer's, for the partitions that it has touched
        max_rewrite=given.max_rewrite,
        batch_size=given.batch_size,
        verify=given.verify,
        shows_values=given.shows_values,
    )
