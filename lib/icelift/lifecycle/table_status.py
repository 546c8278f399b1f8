"""The `status` command. It reads metadata and lists the source, and needs no Spark."""

from __future__ import annotations

import pyarrow as pa

from icelift.catalogs.history import files_ever_held, only_compacted_since
from icelift.catalogs.target import Target
from icelift.core.errors import DataDiffersError, RefusedError
from icelift.core.file_tables import among, amount_of, first_path, where
from icelift.core.findings import Code, fault, warning
from icelift.core.report import Lag, TableStatus
from icelift.core.units import counted
from icelift.lifecycle.borrowed import broken_loans, lifecycle_warnings
from icelift.lifecycle.comparison import listing_or_nothing
from icelift.lifecycle.context import Context
from icelift.lifecycle.ledger import read_ledger
from icelift.lifecycle.pending import changes_since
from icelift.lifecycle.state import read_state
from icelift.planning.placement import Action


def status(context: Context, target: Target) -> None:
    table, report = target.require(), context.report
    report.metadata_location, report.snapshot_id = table.metadata_location, table.metadata.current_snapshot_id
    state = read_state(table.metadata.properties, str(target))
    if state is None:
        message = f"icelift did not make {target}, so it has no status. verify --source compares it with any source."
        raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
    context.admit_table(target, table)
    ledger = read_ledger(context.stores, state.ledger)
    report.source = state.feeds[0].source
    report.table = TableStatus(
        phase=state.phase,
        strategy=state.feeds[0].strategy,
        sources=tuple(feed.source for feed in state.feeds),
        location=table.metadata.location,
        ledger=state.ledger,
        registered=amount_of(where(ledger, "action", Action.REGISTER.value)),
        rewritten=amount_of(where(ledger, "action", Action.REWRITE.value)),
        fully_verified=state.fully_verified,
        history=state.history,
    )
    with context.step("list", "Listing the source"):
        changes = [changes_since(ledger, listing_or_nothing(context, feed)) for feed in state.feeds]
    report.lag = sum((change.lag for change in changes), Lag())
    if not only_compacted_since(table.metadata, state.snapshot_id):
        report.add(
            warning(Code.FOREIGN_WRITE, f"Another writer has changed the table since snapshot {state.snapshot_id}.")
        )

    report.add(*lifecycle_warnings(context.stores, where(ledger, "action", Action.REGISTER.value)))
    broken = pa.concat_tables(
        broken_loans(context.stores, feed, ledger, change) for feed, change in zip(state.feeds, changes, strict=True)
    )
    if broken.num_rows and table.metadata.current_snapshot_id != state.snapshot_id:
        broken = among(broken, where(files_ever_held(table.metadata, context.stores.file_io()), "live", True)["path"])
    if broken.num_rows:
        message = (
            f"The table borrows {counted(broken.num_rows, 'file')} that the source has changed or removed, such as "
            f"{first_path(broken)}. Queries will fail or be wrong. Restore them, or migrate to a new --target."
        )
        raise DataDiffersError(
            message, [fault(Code.SOURCE_CHANGED, message, file=first_path(broken), count=broken.num_rows)]
        )
