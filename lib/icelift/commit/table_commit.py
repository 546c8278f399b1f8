"""Commits that carry our state, and finding out whether one has landed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import only_compacted_since
from icelift.catalogs.target import Target
from icelift.core.errors import IceliftError, LostRaceError, OutcomeUnknownError, UsageError
from icelift.core.options import Level
from icelift.core.report import Step
from icelift.staging.definition import Definition
from icelift.staging.snapshots import SnapshotWriter, with_snapshot
from icelift.state.context import Context
from icelift.state.cutover_backup import tagging
from icelift.state.locate import safeguard
from icelift.state.model import Phase, State, now, read_state, who
from icelift.state.transitions import require_legal


class Committed(NamedTuple):
    """A change of state that has landed."""

    state: State
    metadata_location: str


def commit_state(
    context: Context,
    target: Target,
    table: Table,
    state: State,
    command: str,
    *,
    verification: Level | None = None,
    properties: Mapping[str, str] | None = None,
) -> Committed:
    """With an empty snapshot, since a commit can assert main and no property. `state` is the new one but for that."""
    metadata = table.metadata
    require_legal(str(target), read_state(metadata.properties, str(target)), state, command)
    writer = SnapshotWriter(context.stores, metadata, metadata.new_snapshot_id())
    written_to = verification is None and not only_compacted_since(metadata, state.snapshot_id)
    before, state = state, state.after(Step(command, now(), who(), writer.snapshot_id, verification, 0, 0))
    if written_to and state.shadow and state.phase is Phase.SYNCED:  # a divergence, which stays one for repair to mend
        state = replace(state, snapshot_id=before.snapshot_id)
    else:
        state = replace(state, has_own_rows=state.has_own_rows or written_to)
    if state.cutover and not state.cutover.snapshot_id:
        state = replace(state, cutover=replace(state.cutover, snapshot_id=writer.snapshot_id))
    definition = with_snapshot(Definition(metadata, ()), writer.unchanged())
    if "icelift.shadow" in metadata.properties and not state.shadow:
        definition = definition.then(update.RemovePropertiesUpdate(removals=["icelift.shadow"]))
    setting = update.SetPropertiesUpdate(updates={**(properties or {}), **state.properties()})
    definition = definition.then(setting, *tagging(target, definition.metadata(), state))
    try:
        location = commit(context, target, definition, writer.snapshot_id)
    except (LostRaceError, UsageError):
        with suppress(OSError):
            context.stores.at(writer.manifest_list).delete([writer.manifest_list])
        raise
    safeguard(context, definition.metadata(), state)
    return Committed(state, location)


def commit(
    context: Context,
    target: Target,
    definition: Definition,
    snapshot_id: int | None,
    landed: Callable[[TableMetadata], bool] | None = None,
) -> str:
    """Gives the new metadata file. Only a LostRaceError or a UsageError is a certain "no", which allows a clean-up.

    A commit that adds no snapshot says with `landed` how it shows in the table.
    """
    try:
        location = target.commit(definition.metadata(), definition.requirements, definition.updates)
    except (LostRaceError, OutcomeUnknownError, UsageError) as error:
        try:
            table = target.load()  # a client's own retry can report a conflict with the very commit that it made
        except (IceliftError, OSError):
            raise OutcomeUnknownError(f"{error} {target} could not be read to see whether it happened.") from error
        if table is None and definition.base:  # a cutover may have taken our commit to another name
            raise OutcomeUnknownError(f"{target} was dropped or cut over during the commit. Run again.") from error
        if table is None or not (landed(table.metadata) if landed else table.metadata.snapshot_by_id(snapshot_id or 0)):
            raise
        location = table.metadata_location
    context.report.metadata_location, context.report.snapshot_id = location, snapshot_id
    context.report.committed = True
    return location
