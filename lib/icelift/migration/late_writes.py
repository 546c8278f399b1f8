"""What has happened at the old path since the ledger was written, and to the files that the table borrows.

That includes files that were written to after they were verified, though their size and modification time do not show
it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import files_ever_held, is_brought
from icelift.catalogs.target import Target
from icelift.commit.state_commit import commit_state
from icelift.core.errors import LostRaceError
from icelift.core.file_tables import among, excluding, first_path, paths_of, unlike, where
from icelift.core.findings import Code, Finding, fault
from icelift.core.inventory import Inventory, rows_of
from icelift.core.locations import scheme_of
from icelift.core.results.migration import Lag
from icelift.core.units import counted
from icelift.migration.borrowed_files import broken_loans
from icelift.migration.ledger_comparison import accept, compare_with_ledger, present_listing
from icelift.migration.new_files import changes_since
from icelift.migration.target_state import TargetState
from icelift.state.context import Context
from icelift.state.ledger import Changes
from icelift.state.locate import LocatedTable
from icelift.state.model import State
from icelift.storage import Entry, Stores

_WHOLE = ("verify", "repair", "switch")


@dataclass(frozen=True)
class Drift:
    """One item for each source."""

    inventories: list[Inventory]
    changes: list[Changes]

    @property
    def lag(self) -> Lag:
        return sum((change.lag for change in self.changes), Lag())


def list_drift(context: Context, found: LocatedTable, ledger: pa.Table) -> Drift:
    with context.step("list", "Listing the source"):
        inventories = [present_listing(context, tracked) for tracked in found.state.sources]
    changes = [changes_since(ledger, inventory) for inventory in inventories]
    if not found.state.created and any(one.new.num_rows for one in changes):
        held = where(files_ever_held(found.table.metadata, context.stores.file_io()), "taken_back", False)
        changes = [replace(one, new=_not_added_by_others(one.new, held)) for one in changes]
    drift = Drift(inventories, changes)
    context.reporter.show(drift.lag)
    return drift


def _not_added_by_others(new: pa.Table, held: pa.Table) -> pa.Table:
    """`add-files` skips the files that another tool has registered, so only the ledger lacks them."""
    known = among(new, held["path"])
    return excluding(new, excluding(known, unlike(known, held, "size")["path"])["path"])


def unregistered(findings: Iterable[Finding]) -> int:
    return sum(finding.count or 0 for finding in findings if finding.code is Code.UNREGISTERED_FOLDER)


def stray_writes(found: LocatedTable, drift: Drift) -> Iterator[Finding]:
    """For a table that has taken its source's place."""
    for tracked, changes in zip(found.state.sources, drift.changes, strict=True):
        if (stale := changes.changed if "removed_files" in tracked.allowed else changes.stale).num_rows:
            message = (
                f"The old path has changed or lost {counted(stale.num_rows, 'file')} since the last sync, such as "
                f"{first_path(stale)}, and the table has not followed. Stop that job. Then restore the files, or run "
                "rollback --stray-writes accept --yes and migrate again."
            )
            yield fault(Code.STRAY_WRITE, message, file=first_path(stale), count=stale.num_rows)
        if (new := changes.new).num_rows:
            message = (
                f"The old path has {counted(new.num_rows, 'file')} that the table lacks, such as {first_path(new)}. "
                "Repoint the job that wrote there. If its rows are new, sync --yes appends them."
            )
            yield fault(Code.STRAY_WRITE, message, file=first_path(new), count=new.num_rows)
    before, findings = found.state.cutover.unregistered if found.state.cutover else 0, drift.inventories[0].findings
    if (more := unregistered(findings) - before) > 0:
        example = next(finding.file for finding in findings if finding.code is Code.UNREGISTERED_FOLDER)
        message = (
            f"The old path has {counted(more, 'more file')} outside the old table's partitions than at the cutover; "
            f"{example} lies there. Repoint the job that writes there, and load those rows into the table."
        )
        yield fault(Code.STRAY_WRITE, message, file=example, count=more)


def lost_loans(context: Context, found: LocatedTable, ledger: pa.Table, drift: Drift) -> Iterator[Finding]:
    pairs = zip(found.state.sources, drift.changes, strict=True)
    broken = pa.concat_tables(broken_loans(context.stores, tracked, ledger, changes) for tracked, changes in pairs)
    if broken.num_rows:
        held = files_ever_held(found.table.metadata, context.stores.file_io())
        broken = among(broken, where(held, "live", True)["path"])
    if broken.num_rows:
        message = (
            f"The table borrows {counted(broken.num_rows, 'file')} that the source has changed or removed, such as "
            f"{first_path(broken)}. Queries will fail or be wrong. "
            f"{'Restore them' if found.is_record else 'Run sync, or restore them'}."
        )
        yield fault(Code.SOURCE_CHANGED, message, file=first_path(broken), count=broken.num_rows)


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
    brought = (one.snapshot_id for one in metadata.snapshots if is_brought(one))
    published |= dict.fromkeys(brought, published[state.history[0].snapshot_id] if state.history else 0)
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
