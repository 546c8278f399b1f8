"""A table's figures, from its metadata."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.file_tables import histogram, total, where
from icelift.core.results.maintenance import Measures
from icelift.maintenance.entries import EQUALITIES, POSITIONS, data_files, delete_files
from icelift.maintenance.file_selection import CompactionGoal
from icelift.maintenance.steps.manifests import manifests_of
from icelift.maintenance.table import MaintainedTable
from icelift.migration.borrowed_files import damaged
from icelift.spark.shards import shard

_DRIVER_FILES = 20_000


def measure(subject: MaintainedTable, goal: CompactionGoal) -> Measures:
    metadata, policy, entries = subject.metadata, subject.policy, subject.entries
    files, oldest = data_files(entries), min((s.timestamp_ms for s in metadata.snapshots), default=None)
    sizes = files["size"]
    median, p95 = (round(size or 0) for size in pc.quantile(sizes, q=[0.5, 0.95], interpolation="higher").to_pylist())

    def count(mask: pa.ChunkedArray) -> int:
        return int(pc.sum(mask).as_py() or 0)

    return Measures(
        data_files=files.num_rows,
        bytes=total(files, "size"),
        rows=total(files, "rows"),
        mean_size=total(files, "size") // max(1, files.num_rows),
        median_size=median,
        p95_size=p95,
        small_files=count(pc.less(sizes, int(policy.target_file_size * policy.small_file))),
        large_files=count(pc.greater(sizes, int(policy.target_file_size * policy.large_file))),
        size_histogram=histogram(files),
        partitions=files.group_by(["spec_id", "partition"]).aggregate([]).num_rows,
        borrowed_files=subject.ownership.borrowed(files).num_rows,
        position_delete_files=where(entries, "content", POSITIONS).num_rows,
        equality_delete_files=where(entries, "content", EQUALITIES).num_rows,
        delete_rows=total(delete_files(entries), "rows"),
        snapshots=len(metadata.snapshots),
        oldest_snapshot=datetime.fromtimestamp(oldest / 1000, UTC).isoformat(timespec="seconds") if oldest else None,
        manifests=len(manifests_of(subject)),
        files_without_bounds=count(files["lacks_bounds"]),
        old_spec_files=count(pc.not_equal(files["spec_id"], goal.spec_id)),
        unsorted_files=count(pc.invert(goal.is_ordered(files))),
        has_statistics=bool(metadata.statistics),
    )


def missing_files(subject: MaintainedTable) -> pa.Table:
    """Those of main that have gone, or have another size."""
    files = subject.entries.select(["path", "size"]).append_column("token", pa.repeat("", subject.entries.num_rows))
    look = partial(damaged, subject.context.stores, by_token=False)
    if files.num_rows <= _DRIVER_FILES:
        return look(files)
    return pa.concat_tables(shard(subject.context.engine, files).collect(look))
