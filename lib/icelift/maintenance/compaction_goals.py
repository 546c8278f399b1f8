"""The layout that compaction works towards, and the files that it may touch."""

from __future__ import annotations

import hashlib

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.errors import UsageError
from icelift.core.iceberg_types import from_schema
from icelift.maintenance.entries import data_files
from icelift.maintenance.file_selection import Z_FOLDER, CompactionGoal
from icelift.maintenance.table import MaintainedTable
from icelift.planning.names import find_column
from icelift.state.ledger import read_ledger
from icelift.state.model import Phase


def goal_of(subject: MaintainedTable) -> CompactionGoal:
    metadata, policy = subject.metadata, subject.policy
    has_order = not metadata.sort_order().is_unsorted
    if policy.compaction == "sort" and not has_order:
        raise UsageError(f"Compaction is to sort, and {subject} has no sort order. Give it one with evolve --sort-by.")
    if policy.compaction == "z-order" and not policy.z_order_by:
        raise UsageError("Compaction is to z-order, and no columns are named. Give --z-order-by.")
    if policy.z_order_by and policy.compaction in ("auto", "z-order"):
        columns = from_schema(metadata.schema())
        ids = [find_column(columns, path, "z-order-by")[1].field_id for path in policy.z_order_by]
        return CompactionGoal(
            metadata.default_spec_id, z_folder=f"{Z_FOLDER}{hashlib.sha256(repr(ids).encode()).hexdigest()[:8]}"
        )
    sorts = has_order and policy.compaction != "binpack"
    return CompactionGoal(
        metadata.default_spec_id, metadata.default_sort_order_id if sorts else None, None, policy.compaction == "auto"
    )


def rewritable(subject: MaintainedTable) -> pa.Table:
    """Files that add-files put into an older table stay apart, as a rollback takes them out again."""
    files, state = data_files(subject.entries), subject.state
    if not state or state.created or state.phase is not Phase.SYNCED or not state.has_ledger:
        return files
    ours = read_ledger(subject.context.stores, state.ledger)["snapshot_id"].unique()
    return files.filter(pc.invert(pc.is_in(files["snapshot_id"], value_set=ours)))
