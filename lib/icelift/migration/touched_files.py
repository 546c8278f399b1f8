"""Files that were written to after they were verified, though their size and modification time do not show it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime

import pyarrow as pa
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.target import Target
from icelift.commit.state_commit import commit_state
from icelift.core.errors import LostRaceError
from icelift.core.file_tables import among, excluding, first_path, paths_of, where
from icelift.core.inventory import Inventory, rows_of
from icelift.core.locations import scheme_of
from icelift.migration.ledger_comparison import accept, compare_with_ledger
from icelift.migration.target_state import TargetState
from icelift.state.context import Context
from icelift.state.ledger import Changes
from icelift.state.model import State
from icelift.storage import Entry, Stores

_WHOLE = ("verify", "repair", "switch")


def touched(
    stores: Stores,
    metadata: TableMetadata,
    state: State,
    files: pa.Table,
    folders: Iterable[str],
) -> pa.Table:
    """Those touched after the snapshot that each names, and after the table was last verified whole.

    A change of owner counts too, so this is only a doubt. Remote files are looked for in `folders`.
    """
    published = {step.snapshot_id: datetime.fromisoformat(step.at).timestamp() for step in state.history}
    published |= {snapshot.snapshot_id: (snapshot.timestamp_ms + 1) / 1000 for snapshot in metadata.snapshots}
    whole = max((published[step.snapshot_id] for step in state.history if step.command in _WHOLE), default=0)
    listed = _listed(stores, folders)

    def is_touched(path: str, snapshot_id: int) -> bool:
        entry = stores.at(path).stat(path) if path.startswith("/") else listed.get(path)
        return bool(entry and (entry.touched or entry.modified or 0) > max(published.get(snapshot_id, 0), whole))

    return files.filter(pa.array([is_touched(*file) for file in rows_of(files, "path", "snapshot_id")], pa.bool_()))


def _listed(stores: Stores, folders: Iterable[str]) -> Mapping[str, Entry]:
    entries: dict[str, Entry] = {}
    for folder in folders:
        with suppress(PermissionError):  # some catalogs let their tables' files be read, and not listed
            if scheme_of(folder) != "file":
                entries |= {entry.path: entry for entry in stores.at(folder).walk(folder)}
    return entries


def touched_in_source(context: Context, standing: TargetState, inventory: Inventory, changes: Changes) -> pa.Table:
    """The ledger's files that a listing shows unchanged. An ETag shows every change, so this is for local disk."""
    table, state = standing.table, standing.state
    if not (table and state and standing.mirrors_sources and inventory.root.startswith("/")):
        return standing.ledger.slice(0, 0)
    same = among(where(standing.ledger, "source", inventory.source), inventory.files["path"])
    return touched(context.stores, table.metadata, state, excluding(same, paths_of(changes.changed, changes.new)), ())


def clear_doubt(context: Context, standing: TargetState, doubted: pa.Table, record_in: Target | None) -> None:
    """A difference may be damage, of which the table has the last good copy, so only a repair follows it."""
    table, state = standing.table, standing.state
    assert table
    assert state
    with context.step("verify", "Checking files that were touched"):
        verdict = compare_with_ledger(context, table, state, standing.ledger, "full", allow_own_rows=False).verdict
    way_on = f" {first_path(doubted)} was touched, at its old size and time. Restore it, or run sync --repair."
    accept(context, verdict, way_on)
    if record_in and not context.has_recorded_check:  # once, as the storage's clock may run ahead of ours
        commit_state(context, record_in, table, state, "verify", verification="full")
        context.has_recorded_check = True
        raise LostRaceError(f"{record_in} was verified whole just now. Run the command again.")
