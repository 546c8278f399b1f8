"""What has happened at the old path since the ledger was written, and to the files that the table borrows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from icelift.catalogs.history import files_ever_held
from icelift.core.file_tables import among, first_path, where
from icelift.core.findings import Code, Finding, fault
from icelift.core.inventory import Inventory
from icelift.core.results.migration import Lag
from icelift.core.units import counted
from icelift.migration.borrowed_files import broken_loans
from icelift.migration.ledger_comparison import present_listing
from icelift.migration.new_files import changes_since
from icelift.state.context import Context
from icelift.state.ledger import Changes
from icelift.state.locate import LocatedTable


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
    drift = Drift(inventories, [changes_since(ledger, inventory) for inventory in inventories])
    context.reporter.show(drift.lag)
    return drift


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
