"""What the table that is already at the target, if any, settles about a run."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pyiceberg.table import Table

from icelift.catalogs.capabilities import Capabilities
from icelift.catalogs.placeholder import is_placeholder
from icelift.catalogs.target import Target
from icelift.core.errors import LostRaceError, UsageError
from icelift.core.findings import Code, warning
from icelift.core.options import Options, Strategy, parse_options
from icelift.migration.rerun import options_for
from icelift.migration.target_state import TargetState, examine
from icelift.planning.strategy import Choice, choose_by_catalog, choose_by_options
from icelift.state.context import Context
from icelift.state.model import State, TrackedSource, read_state
from icelift.state.source_identity import recorded_name
from icelift.state.transitions import Trigger, refuse_shadow, require_phase


class TargetCheck(NamedTuple):
    """What the target settles about a run, before the source is listed."""

    source: str  # as the table knows it
    choice: Choice | None  # None where only the files can decide the strategy
    options: Options
    standing: TargetState
    follows: bool = False  # changed and removed files too


def check_target(
    context: Context, strategy: Strategy | None, source: str, target: Target | None, options: Options, *, syncing: bool
) -> TargetCheck:
    if options.partition_filter and strategy not in (None, "add-files"):
        raise UsageError(f"--partition-filter adds a part of a table, so it needs add-files and not {strategy}.")
    asked = Choice(strategy, "it was asked for") if strategy else None
    table = target.load() if target else None
    if target:
        context.admit([target.state_folder], {})
    if target and table and not is_placeholder(table):
        return _check_existing(context, asked, source, target, table, options, syncing=syncing)
    if syncing:
        raise LostRaceError(f"{target} was dropped or cut over meanwhile. Run the command again.")
    if target and strategy != "ctas":
        target.learn_capabilities()
    forced = choose_by_options(options) or choose_by_catalog(target.capabilities if target else Capabilities(), options)
    return TargetCheck(source, asked or forced, options, TargetState())


def _check_existing(
    context: Context,
    asked: Choice | None,
    source: str,
    target: Target,
    table: Table,
    options: Options,
    *,
    syncing: bool,
) -> TargetCheck:
    context.admit_table(target, table)
    reporter, name = context.reporter, str(target)
    reporter.table_at(table.metadata_location, table.metadata.current_snapshot_id)
    state = read_state(table.metadata.properties, name)
    source = recorded_name(state, source)
    tracked = state.tracked_source(source) if state else None
    if syncing and not tracked:
        raise LostRaceError(f"{target} was replaced meanwhile. Run the command again.")
    if state:
        context.recall(state)
        _require_takes_files(context, name, state, source, syncing=syncing)

    choice = asked or _usual_choice(tracked)
    if syncing and tracked:
        options = _as_recorded(tracked, options)
    else:
        options = options_for(choice.strategy, source, options, name, table.metadata, state)
    if state and not tracked:
        message = f"The table also holds {state.source}. A file copied from there would double its rows."
        reporter.add(warning(Code.ANOTHER_SOURCE, message))

    standing = examine(context, choice.strategy, name, table, state)
    asked_to_add = asked is not None and asked.strategy == "add-files"
    only_adds = asked_to_add or (options.partition_filter and not syncing) or options.keep_removed
    return TargetCheck(
        source, choice, options, standing, follows=bool(tracked and standing.mirrors_sources and not only_adds)
    )


def _require_takes_files(context: Context, name: str, state: State, source: str, *, syncing: bool) -> None:
    command = Trigger.SYNC if syncing else Trigger.MIGRATE
    require_phase(name, state, command, *([Trigger.REPAIR] if context.controls.repair else []))
    if not state.has_ledger:
        refuse_shadow(name, state, "Your own pipelines write it, so a sync would double rows. Run shadow repair.")
    if not state.tracked_source(source):
        refuse_shadow(name, state, "It can have no second source. Choose another --target.")


def _usual_choice(tracked: TrackedSource | None) -> Choice:
    if tracked:
        return Choice(tracked.strategy, "the target was made that way, so this brings it up to date")
    return Choice("add-files", "the target exists")


def _as_recorded(tracked: TrackedSource, given: Options) -> Options:
    """A sync is told only how to go about it, and what more it may lose."""
    recorded = parse_options(tracked.options | tracked.allowed | given.leniency())
    return replace(
        recorded,
        source_version=given.source_version,
        partition_filter=given.partition_filter,  # a dual writer's, for the partitions that it has touched
        max_rewrite=given.max_rewrite,
        batch_size=given.batch_size,
        verify=given.verify,
        shows_values=given.shows_values,
    )
