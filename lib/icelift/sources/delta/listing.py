"""The list stage for a Delta table."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.file_tables import first_path
from icelift.core.findings import Code, Finding, note
from icelift.core.inventory import FILES, Declaration, Inventory, Match, Reading, rows_of
from icelift.core.locations import join
from icelift.core.partition_filter import Condition
from icelift.core.progress import Progress
from icelift.core.units import counted
from icelift.sources.delta.declaration import (
    clustering_left_behind,
    clustering_paths,
    left_behind,
    properties_left_behind,
    sort_properties,
)
from icelift.sources.delta.partitions import check_filter_keys, folders_of, spelled_out_bytes
from icelift.sources.delta.paths import roots_outside
from icelift.sources.delta.replay import Replay
from icelift.sources.delta.schema import schema_of
from icelift.storage import Stores


def list_delta(
    stores: Stores, root: str, source: str, version: int | None, conditions: Sequence[Condition], progress: Progress
) -> Inventory:
    snapshot = Replay(stores, root, progress, row_counts=False).snapshot(version)
    schema = schema_of(snapshot)
    check_filter_keys(conditions, schema.partition_columns, source)
    files = _listed(snapshot.files, folders_of(snapshot, schema.partition_columns, conditions))
    outside = files.filter(pc.invert(pc.starts_with(files["path"], join(root, ""))))
    properties, withheld = sort_properties(snapshot)
    sort_by = clustering_paths(snapshot, schema.columns)

    findings = [*left_behind(snapshot, schema), *spelled_out_bytes(files, schema.partition_columns)]
    if withheld:
        findings.append(properties_left_behind(withheld))
    if sort_by is None:
        findings.append(clustering_left_behind())
    if outside.num_rows:
        findings.append(_outside_root(outside))
    return Inventory(
        source,
        root,
        files,
        schema.partition_columns,
        findings=tuple(findings),
        declared=Declaration(schema.columns, properties, sort_by or ()),
        readings=(Reading(schema.data_columns, Match.FIELD_ID if snapshot.column_mapping == "id" else Match.NAME),),
        other_roots=roots_outside(root, (path for (path,) in rows_of(outside, "path"))),
        version=snapshot.version,
    )


def _listed(live: pa.Table, folders: pa.ChunkedArray) -> pa.Table:
    """Delta never writes a path twice, so the token has no time in it, and survives a copy of the table."""
    columns = {
        "path": live["path"],
        "size": live["size"],
        "token": pc.binary_join_element_wise(live["size"].cast(pa.string()), live["vector_id"], ":"),
        "format": pa.repeat("parquet", live.num_rows),
        "folder": folders,
        "reading": pa.repeat(pa.scalar(0, pa.int32()), live.num_rows),
        "deletes": live["deletes"],
    }
    files = pa.table(columns, schema=FILES)
    return files.filter(pc.is_valid(folders)) if folders.null_count else files


def _outside_root(outside: pa.Table) -> Finding:
    example = first_path(outside)
    message = (
        f"Included {counted(outside.num_rows, 'file')} from outside the table's folder, such as {example}. "
        "A shallow clone has such files, and a VACUUM of the table that owns them can remove them."
    )
    return note(Code.OUTSIDE_ROOT, message, file=example, count=outside.num_rows)
