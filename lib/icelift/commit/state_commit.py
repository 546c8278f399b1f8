"""Commits that change nothing but our state."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from pyiceberg.table import Table, update

from icelift.catalogs.history import only_compacted_since
from icelift.catalogs.target import Target
from icelift.commit.producer import commit, produce_unchanged
from icelift.core.options import Level
from icelift.core.results.switchover import Step
from icelift.staging.definition import Definition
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
    new = produce_unchanged(context, Definition(metadata, ()))
    pending, snapshot_id = new.pending(), new.snapshot.snapshot_id
    written_to = verification is None and not only_compacted_since(metadata, state.snapshot_id)
    before, state = state, state.after(Step(command, now(), who(), snapshot_id, verification, 0, 0))
    if written_to and state.shadow and state.phase is Phase.SYNCED:  # a divergence, which stays one for repair to mend
        state = replace(state, snapshot_id=before.snapshot_id)
    else:
        state = replace(state, has_own_rows=state.has_own_rows or written_to)
    if state.cutover and not state.cutover.snapshot_id:
        state = replace(state, cutover=replace(state.cutover, snapshot_id=snapshot_id))
    if "icelift.shadow" in metadata.properties and not state.shadow:
        pending = pending.then(update.RemovePropertiesUpdate(removals=["icelift.shadow"]))
    setting = update.SetPropertiesUpdate(updates={**(properties or {}), **state.properties()})
    pending = pending.then(setting, *tagging(target, pending.definition.metadata(), state))
    location = commit(context, target, pending)
    safeguard(context, pending.definition.metadata(), state)
    return Committed(state, location)
