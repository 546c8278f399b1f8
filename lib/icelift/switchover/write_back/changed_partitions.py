"""The table's rows, grouped as the source partitions them, and which of those groups the source lacks."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from icelift.catalogs.live_files import held_files
from icelift.core.errors import DataDiffersError
from icelift.core.file_tables import excluding
from icelift.core.inventory import FolderValues, Inventory, decode_folder
from icelift.core.options import Options
from icelift.core.values import encode_value
from icelift.migration.ledger_comparison import as_rows
from icelift.readers.partitions import Key, key_of
from icelift.readers.row_schema import Shape
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.model import TrackedSource
from icelift.switchover.write_back.text_widths import as_migrated, respelled, text_as_migrated
from icelift.verification.comparison import WrittenBack, compare
from icelift.verification.full import checksums, source_checksums
from icelift.verification.scan import Checksums
from icelift.verification.table_view import TableView

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Scope = Collection[Key] | None  # some of the source's partitions, or all


@dataclass(frozen=True)
class Comparer:
    context: Context
    found: LocatedTable
    view: TableView  # arranged by the source's keys
    shape: Shape  # how the source's files become the table's rows
    options: Options
    tracked: TrackedSource | None

    def key_of(self, values: FolderValues) -> Key:
        columns = self.view.arrangement.partition_types
        return key_of((encode_value(self.shape.folder_value(values.get(c.key), c)) for c in columns), columns)

    def files_in(self, files: pa.Table, scope: Scope) -> pa.Table:
        if scope is None:
            return files
        folders = [f for f in files["folder"].unique().to_pylist() if self.key_of(decode_folder(f)) in scope]
        return files.filter(pc.is_in(files["folder"], pa.array(folders, pa.string())))

    def table_rows(self, scope: Scope) -> DataFrame:
        return self.select(self.view.rows(), scope)

    def select(self, rows: DataFrame, scope: Scope) -> DataFrame:
        """With each CHAR's padding as a migration would give it, since the source keeps no other."""
        rows = respelled(rows, self.shape.columns, as_migrated)
        return rows if scope is None else self.view.arrangement.only(scope).select(rows)

    def of_table(self, scope: Scope) -> Checksums:
        with self.view.explaining_failures():
            return self._keyed(checksums(self.view, self.table_rows(scope)))

    def of_source(self, inventory: Inventory, scope: Scope) -> Checksums:
        files = self.files_in(inventory.files, scope)
        if not files.num_rows:
            return {}
        rows, _ = as_rows(self.context, self.found.table, replace(inventory, files=files), self.options, self.tracked)
        return self._keyed(source_checksums(self.view, [rows]).checksums)

    def prove(self, written: Inventory, scope: Scope, expected: Checksums) -> None:
        """Reads what was written as a migration would, so every conversion on the way back is checked too."""
        with self.context.step("verify", "Verifying what was written back"):
            files = self.files_in(written.files, scope).num_rows
            verification, differences, *_ = compare(
                self.view, WrittenBack(self.of_source(written, scope), expected, files)
            )
        self.context.reporter.show(verification)
        if differences:
            message = (
                f"What was written back does not read as the table's rows. {differences[0].message} The table stays "
                "the table of record. Mend the values that the source cannot hold, and run this again."
            )
            raise DataDiffersError(message, differences)

    def touched(self) -> Scope:
        """The source partitions in which files have come or gone since the cutover, if the metadata can say."""
        context, metadata, cutover = self.context, self.found.table.metadata, self.found.state.cutover
        then = metadata.snapshot_by_id(cutover.snapshot_id) if cutover else None
        types = self.view.arrangement.partition_types
        # What a sync has appended since may have been deleted again, and then neither snapshot shows it.
        since = takewhile(lambda step: step.command != "switch", reversed(self.found.state.history))
        appended = any(step.command == "sync" for step in since)
        if then is None or appended or not types or then.schema_id != metadata.current_schema_id:
            return None
        before, after = (held_files(context.engine, context.stores, s) for s in (then, metadata.current_snapshot()))
        moved = pa.concat_tables([excluding(before, after["path"]), excluding(after, before["path"])])
        touched = set()
        for spec_id, values in set(
            zip(moved["spec_id"].to_pylist(), map(tuple, moved["partition"].to_pylist()), strict=True)
        ):
            fields = metadata.specs()[spec_id].fields
            plain = {
                f.source_id: value for f, value in zip(fields, values, strict=True) if str(f.transform) == "identity"
            }
            if any(column.field_id not in plain for column in types):
                return None
            touched.add(key_of((text_as_migrated(plain[c.field_id or 0], c) for c in types), types))
        return touched

    def _keyed(self, sums: Checksums) -> Checksums:
        return {key_of(values, self.view.arrangement.partition_types): sum_ for values, sum_ in sums.items()}
