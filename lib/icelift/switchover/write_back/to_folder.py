"""Raw Parquet has no entry to point at single partitions, so the whole table goes to a new folder."""

from __future__ import annotations

from icelift.switchover.write_back.changed_partitions import Comparer
from icelift.verification.scan import Checksums
from icelift.writers.new_folder import filling
from icelift.writers.source_schema import write_files


def write(comparer: Comparer, expected: Checksums, folder: str) -> None:
    context = comparer.context
    with filling(context, comparer.found.state.source, folder):
        keys = [column.name for column in comparer.view.arrangement.partition_types]
        with context.step("stage", "Writing the rows back"):
            write_files(comparer.table_rows(None), folder, "parquet", keys, for_hive=False)
        comparer.prove(context.list_source(folder), None, expected)
