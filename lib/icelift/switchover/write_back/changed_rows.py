"""The rows that a source must get back: the table's, grouped as the source partitions them, in the groups it lacks.

Former CHAR(n) and VARCHAR(n) columns need care, since their strings in Iceberg have any length and any padding.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from icelift.catalogs.manifests import held_files
from icelift.core.columns import NOT_IN_FILES, Column, Kind, Path, dotted, fold, leaves, map_leaves
from icelift.core.errors import DataDiffersError
from icelift.core.file_tables import excluding
from icelift.core.inventory import FolderValues, Inventory, decode_folder
from icelift.core.options import Options
from icelift.core.units import counted
from icelift.core.values import encode_value
from icelift.migration.ledger_comparison import as_rows, view_of
from icelift.planning.partitioning import arrange_new
from icelift.readers.partitions import Key, condition_for, key_of
from icelift.readers.row_schema import Shape
from icelift.spark import sql
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.model import TrackedSource
from icelift.verification.comparison import WrittenBack, compare
from icelift.verification.full import checksums, source_checksums
from icelift.verification.scan import Checksums
from icelift.verification.table_view import TableView
from icelift.writers.limits import no_write_back
from icelift.writers.source_schema import in_source_form, source_values

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType


Scope = Collection[Key] | None  # some of the source's partitions, or all

Spelling = Callable[[str, Column], str]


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
        rows = respelled(rows, self.shape.columns, _as_migrated)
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
            touched.add(key_of((_text_as_migrated(plain[c.field_id or 0], c) for c in types), types))
        return touched

    def _keyed(self, sums: Checksums) -> Checksums:
        return {key_of(values, self.view.arrangement.partition_types): sum_ for values, sum_ in sums.items()}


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
            return _padded(x, column)
        return f"if(rtrim({x}) in ({', '.join(map(sql.text, bare))}), rtrim({x}), {_padded(x, column)})"

    def scope_condition(self) -> str | None:
        """SQL over the source's own keys, whatever padding its partitions have."""
        types = self.comparer.view.arrangement.partition_types
        if not (types and self.scope):
            return None
        names = (sql.name(key.name) for key in self.inventory.partition_columns)
        keys = [_as_migrated(name, kind) if _is_char(kind) else name for name, kind in zip(names, types, strict=True)]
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
        _require_fit(comparer.table_rows(scope), shape.columns)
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


class _Misfit(NamedTuple):
    path: Path
    condition: str
    what: str


def _is_char(column: Column) -> bool:
    return column.kind is Kind.STRING and bool(column.width)


def _padded(x: str, column: Column) -> str:
    """As the source holds the value. One that is too long stays as it is."""
    return f"if(length(rtrim({x})) <= {column.width}, rpad({x}, {column.width}, ' '), {x})"


def _as_migrated(x: str, column: Column) -> str:
    """As the value would come back from the source."""
    return f"rtrim({x})" if column.trimmed else _padded(x, column)


def _text_as_migrated(text: str | None, column: Column) -> str | None:
    """`_as_migrated`, for a partition's value."""
    if text is None or not _is_char(column):
        return text
    bare = text.rstrip(" ")
    return bare if column.trimmed else bare.ljust(column.width) if len(bare) <= column.width else text


def respelled(rows: DataFrame, columns: Sequence[Column], spell: Spelling) -> DataFrame:
    values = {c.name: _respelled(sql.name(c.name), c, spell, 0) for c in columns if _has_char(c)}
    if not values:
        return rows
    return rows.selectExpr(*(f"{values.get(name, sql.name(name))} as {sql.name(name)}" for name in rows.columns))


def _has_char(column: Column) -> bool:
    return any(map(_is_char, leaves([column])))


def _respelled(x: str, column: Column, spell: Spelling, depth: int) -> str:
    if not column.nested or not _has_char(column):
        return spell(x, column) if _is_char(column) else x
    if column.kind is Kind.STRUCT:
        fields = (
            f"{sql.text(child.name)}, {_respelled(f'{x}.{sql.name(child.name)}', child, spell, depth)}"
            for child in column.children
        )
        return f"if({x} is null, null, named_struct({', '.join(fields)}))"
    item = f"__text{depth}"
    keys, *values = (
        f"transform({array}, {item} -> {_respelled(item, child, spell, depth + 1)})"
        for array, child in _parts(x, column)
    )
    if column.kind is Kind.LIST:
        return keys
    if not _has_char(column.children[0]):
        return f"map_from_arrays({keys}, {values[0]})"
    return f"if({_repeats(keys)}, {x}, map_from_arrays({keys}, {values[0]}))"  # `_require_fit` refuses those


def _parts(x: str, column: Column) -> Iterator[tuple[str, Column]]:
    arrays = (x,) if column.kind is Kind.LIST else (f"map_keys({x})", f"map_values({x})")
    return zip(arrays, column.children, strict=True)


def _repeats(array: str) -> str:
    return f"size(array_distinct({array})) < size({array})"


def _require_fit(rows: DataFrame, columns: Sequence[Column]) -> None:
    """Hive would cut a value that is too long, and Delta would fail on it halfway through the rollback."""
    misfits = [misfit for column in columns for misfit in _misfits(sql.name(column.name), column, (column.name,))]
    counts = rows.selectExpr(*(f"count_if({misfit.condition})" for misfit in misfits)).collect()[0] if misfits else ()
    found = [
        f"column {dotted(misfit.path)!r} has {misfit.what} in {counted(count, 'row')}"
        for misfit, count in zip(misfits, counts, strict=True)
        if count
    ]
    if found:
        raise no_write_back(", and ".join(found), "Update or delete those rows in the table")


def _misfits(x: str, column: Column, path: Path) -> Iterator[_Misfit]:
    if _is_char(column):
        yield _Misfit(path, f"length(rtrim({x})) > {column.width}", f"a value too long for CHAR({column.width})")
    elif column.kind is Kind.STRING and (limit := column.max_length):
        yield _Misfit(path, f"length({x}) > {limit}", f"a value too long for VARCHAR({limit})")
    elif column.kind is Kind.STRUCT:
        for child in column.children:
            yield from _misfits(f"{x}.{sql.name(child.name)}", child, (*path, child.name))
    elif column.nested:
        item = f"__item{len(path)}"
        for array, child in _parts(x, column):
            for misfit in _misfits(item, child, (*path, child.name)):
                yield misfit._replace(condition=f"exists({array}, {item} -> {misfit.condition})")
        if column.kind is Kind.MAP and _has_char(key := column.children[0]):
            keys = f"transform(map_keys({x}), {item} -> {_respelled(item, key, _padded, 0)})"
            yield _Misfit(path, _repeats(keys), "CHAR keys that differ only in trailing spaces")
