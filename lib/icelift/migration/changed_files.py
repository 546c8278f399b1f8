"""What a run must do for the table to follow a source that has also changed or lost files."""

from __future__ import annotations

import pyarrow as pa

from icelift.catalogs.manifests import held_files
from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, excluding, first_path, paths_of, total, where
from icelift.core.findings import Code, fault, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.migration.new_files import PendingFiles
from icelift.migration.target_state import TargetState
from icelift.planning.partitioning import arrangement_of
from icelift.planning.placement import Action
from icelift.planning.rebuild import Rebuild, everything, follow
from icelift.state.context import Context
from icelift.state.ledger import Changes
from icelift.state.source_identity import aliases


def check_not_emptied(context: Context, standing: TargetState, inventory: Inventory) -> None:
    """A lost mount or permission, or an overwrite half done, looks just like a source that was emptied."""
    rows = total(where(standing.ledger, "source", inventory.source), "rows")
    if not inventory.files.num_rows and (rows or context.controls.repair) and not context.controls.follow_empty:
        message = (
            f"{inventory.source} lists no files, and following it would empty the table. "
            "Check its location and your access. If it was emptied on purpose, run sync --empty-source follow. "
            "To make the table the table of record as it is, run cutover --switch mark --yes."
        )
        raise RefusedError.because(fault(Code.SOURCE_EMPTY, message))


def follow_changes(
    context: Context,
    standing: TargetState,
    inventory: Inventory,
    changes: Changes,
    outdated: pa.ChunkedArray,
    why_all: str | None = None,
) -> PendingFiles:
    """`outdated` files are unchanged, but read differently now. `why_all` makes that so of every file."""
    metadata, ledger = standing.metadata, standing.ledger
    assert metadata
    stale, rebuild = among(ledger, paths_of(changes.changed, changes.removed, outdated)), Rebuild()
    if stale.num_rows or why_all:
        held = held_files(context.engine, context.stores, metadata.current_snapshot())
        arrangement = arrangement_of(metadata, from_schema(metadata.schema()), Options(), with_order=False)
        rebuild = (
            everything(ledger, stale, held, why_all, keep_borrowed=False)
            if why_all
            else follow(ledger, stale, held, arrangement)
        )
    if (others := excluding(among(ledger, rebuild.reread), inventory.files["path"])).num_rows:
        message = (
            f"{first_path(stale if stale.num_rows else others)} has changed or gone, and its partitions also hold rows "
            f"of another source, from {first_path(others)}. Restore it, or migrate to a new --target."
        )
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=first_path(others)))
    return rebuilding(standing, inventory, changes.new["path"], stale, rebuild)


def rebuilding(
    standing: TargetState, inventory: Inventory, new: pa.ChunkedArray, stale: pa.Table, rebuild: Rebuild
) -> PendingFiles:
    files = among(inventory.files, paths_of(new, stale, rebuild.reread))
    leaving = where(among(standing.ledger, paths_of(stale, rebuild.reread)), "action", Action.REGISTER.value)
    let_go = pa.concat_tables([standing.retired, leaving])  # expiry deletes them, whatever else they are called
    barred = among(files, paths_of(let_go, aliases(files, let_go), rebuild.in_part))["path"]
    findings = []
    if rebuild.why_all:
        findings.append(warning(Code.FULL_REBUILD, f"Every partition is rebuilt, because {rebuild.why_all}."))
    return PendingFiles(files, barred, tuple(findings), stale, rebuild)
