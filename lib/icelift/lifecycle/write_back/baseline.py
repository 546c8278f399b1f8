"""The source's files as the cutover left them, apart from what others have written there since."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, excluding, first_path, paths_of
from icelift.core.findings import Code, fault, warning
from icelift.core.inventory import Inventory
from icelift.core.locations import join
from icelift.core.units import counted
from icelift.lifecycle.comparison import listing_or_nothing
from icelift.lifecycle.context import Context
from icelift.lifecycle.ledger import read_ledger
from icelift.lifecycle.pending import changes_since
from icelift.lifecycle.state import Phase
from icelift.lifecycle.whereabouts import Found
from icelift.sources.delta.log_folder import LOG_FOLDER


@dataclass(frozen=True)
class Baseline:
    inventory: Inventory
    strays: pa.Table  # listed files whose rows the Iceberg table never had
    is_as_cut_over: bool = True

    @property
    def files(self) -> pa.Table:
        return excluding(self.inventory.files, self.strays["path"])


def delta_mark(found: Found) -> str:
    """Our commits to a Delta table carry this as their user metadata."""
    return f"icelift rollback of {found.table.metadata.table_uuid}"


def read_baseline(context: Context, found: Found) -> Baseline:
    with context.step("list", "Listing the source"):
        inventory = listing_or_nothing(context, found.state.feeds[0])
    untracked = Baseline(inventory, inventory.files.slice(0, 0), is_as_cut_over=False)
    if _only_we_wrote(context, found, inventory):
        return untracked
    try:
        changes = changes_since(read_ledger(context.stores, found.state.ledger), inventory)
    except RefusedError:
        if context.controls.accept_stray:
            return untracked
        raise
    context.report.lag = changes.lag
    if (stale := changes.stale).num_rows and found.state.mirrors_sources:
        file = first_path(stale)
        found_out = (
            f"The source has changed or lost {counted(stale.num_rows, 'file')} since the cutover, such as {file}"
        )
        if not context.controls.accept_stray:
            message = f"{found_out}, so it may lack rows. Restore them, or pass --stray-writes accept to go back to it."
            raise RefusedError.because(fault(Code.STRAY_WRITE, message, file=file, count=stale.num_rows))
        context.report.add(warning(Code.STRAY_WRITE, f"{found_out}.", file=file, count=stale.num_rows))
    strays = among(inventory.files, paths_of(changes.new, changes.changed))
    return Baseline(inventory, strays)


def check_strays_survive(context: Context, overwritten: pa.Table) -> None:
    """`overwritten` are the stray files in what is about to be replaced."""
    if overwritten.num_rows:
        file, count = first_path(overwritten), overwritten.num_rows
        loss = f"The write-back leaves out {counted(count, 'file')} new at the old path, such as {file}"
        if not context.controls.accept_stray:
            message = f"{loss}. Append them with sync --yes first, or pass --stray-writes accept."
            raise RefusedError.because(fault(Code.STRAY_WRITE, message, file=file, count=count))
        context.report.add(warning(Code.STRAY_WRITE, f"{loss}.", file=file, count=count))


def _only_we_wrote(context: Context, found: Found, inventory: Inventory) -> bool:
    """Whether a Delta table has moved, and by nothing but an earlier attempt at this rollback."""
    then, latest = found.state.feeds[0].version, inventory.delta_version
    if then is None or latest is None or found.state.phase is not Phase.ROLLING_BACK:
        return False
    ours = False
    for version in range(then + 1, latest + 1):
        path = join(inventory.root, LOG_FOLDER, f"{version:020}.json")
        try:
            commit = context.stores.at(path).read(path)
        except FileNotFoundError:
            return False
        is_ours = delta_mark(found).encode() in commit
        if not is_ours and (b'{"add"' in commit or b'{"remove"' in commit):
            return False
        ours = ours or is_ours
    return ours
