"""The rows that a Hive or Delta table must get back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from icelift.core.columns import NOT_IN_FILES, Column, Kind, fold, map_leaves
from icelift.core.file_tables import excluding
from icelift.core.inventory import Inventory, decode_folder
from icelift.core.options import Options
from icelift.migration.ledger_comparison import as_rows, view_of
from icelift.planning.partitioning import arrange_new
from icelift.readers.partitions import condition_for
from icelift.spark import sql
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.switchover.write_back.changed_partitions import Comparer, Scope
from icelift.switchover.write_back.text_widths import as_migrated, is_char, padded, require_fit, respelled
from icelift.verification.scan import Checksums
from icelift.writers.limits import no_write_back
from icelift.writers.source_schema import in_source_form, source_values

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType


@dataclass(frozen=True)
class Baseline:
    """The source's files as the cutover left them, apart from what others have written there since."""

    inventory: Inventory
    strays: pa.Table  # listed files whose rows the Iceberg table never had
    is_as_cut_over: bool = True

    @property
    def files(self) -> pa.Table:
        return excluding(self.inventory.files, self.strays["path"])


@dataclass(frozen=True)
class Load:
    comparer: Comparer
    inventory: Inventory
    values: Mapping[str, str]  # SQL for each column that the source has
    added: tuple[Column, ...]  # those that it must gain
    scope: Scope
    expected: Checksums

    def in_source_form(self, table: DataFrame, types: Mapping[str, DataType | str]) -> DataFrame:
        values = {**self.values, **{column.name: sql.name(column.name) for column in self.added}}
        types = {**types, **{column.name: sql.type_of(column) for column in self.added}}
        rows = respelled(self.comparer.select(table, self.scope), self.comparer.shape.columns, self._stored_char)
        return in_source_form(rows, values, types)

    def _stored_char(self, x: str, column: Column) -> str:
        """A partition keeps a name that lacks the padding: a metastore may take the padded one for its double."""
        texts: set[str | None] = set()
        if x == sql.name(column.name):
            texts = {decode_folder(f).get(column.key) for f in self.inventory.files["folder"].unique().to_pylist()}
        bare = sorted(text for text in texts if text and len(text) < column.width and not text.endswith(" "))
        if not bare:
            return padded(x, column)
        return f"if(rtrim({x}) in ({', '.join(map(sql.text, bare))}), rtrim({x}), {padded(x, column)})"

    def scope_condition(self) -> str | None:
        """SQL over the source's own keys, whatever padding its partitions have."""
        types = self.comparer.view.arrangement.partition_types
        if not (types and self.scope):
            return None
        names = (sql.name(key.name) for key in self.inventory.partition_columns)
        keys = [as_migrated(name, kind) if is_char(kind) else name for name, kind in zip(names, types, strict=True)]
        return condition_for(self.scope, keys, types)

    def prove(self, written: Inventory) -> None:
        """A new column can uncover values in files that were not written, so then every partition is compared."""
        if self.added and self.scope is not None:
            self.comparer.prove(written, None, self.comparer.of_table(None))
        else:
            self.comparer.prove(written, self.scope, self.expected)


def find_load(
    context: Context, found: LocatedTable, baseline: Baseline, columns: Sequence[Column], *, moves_whole: bool
) -> Load | None:
    """`columns` are the source's own. None if it holds the table's rows already."""
    inventory, tracked = baseline.inventory, found.state.sources[0]
    shaping = replace(inventory, files=inventory.files[:0]) if inventory.declared else inventory
    shape = as_rows(context, found.table, shaping, tracked.recorded, tracked)[0].shape
    values = source_values(columns, shape.columns)
    arrangement = arrange_new(shape.columns, inventory.partition_columns, Options())
    view = replace(view_of(context, found.table), arrangement=arrangement)
    comparer = Comparer(context, found, view, shape, tracked.recorded, tracked)

    candidates = comparer.touched() if baseline.is_as_cut_over and not moves_whole else None
    ours = comparer.of_table(candidates)
    theirs = comparer.of_source(replace(inventory, files=baseline.files), candidates)
    changed = {key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)}
    if not changed:
        return None
    scope = None if moves_whole else changed
    with view.explaining_failures():
        require_fit(comparer.table_rows(scope), shape.columns)
    added = _added_columns(comparer, scope)
    if tracked.recorded.local_timestamps and inventory.declared and not inventory.kind.has_zoned_timestamps:
        added = map_leaves(added, lambda c: replace(c, kind=Kind.TIMESTAMPTZ) if c.kind is Kind.TIMESTAMP else c)
    if clash := next((c for c in added if fold(c.name) in map(fold, values)), None):
        raise no_write_back(f"the source has another column called {clash.name!r}", "Rename the table's")
    expected = {key: sums for key, sums in ours.items() if moves_whole or key in changed}
    return Load(comparer, inventory, values, added, scope, expected)


def _added_columns(comparer: Comparer, scope: Scope) -> tuple[Column, ...]:
    """Those that have values."""
    computed = {fold(item.result.name) for item in comparer.shape.computed}
    new = [c for c in comparer.shape.columns if c.origin == NOT_IN_FILES and fold(c.name) not in computed]
    if not new:
        return ()
    with comparer.view.explaining_failures():
        counts = comparer.table_rows(scope).selectExpr(*(f"count({sql.name(c.name)})" for c in new)).collect()[0]
    return tuple(column for column, count in zip(new, counts, strict=True) if count)
