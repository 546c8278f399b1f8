"""Writing a batch for a Hive or raw Parquet source in private, and working out where each file is to go."""

from __future__ import annotations

import uuid
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from icelift.core.columns import Kind, fold
from icelift.core.locations import join, parent
from icelift.core.options import Options
from icelift.core.partition_filter import Condition
from icelift.planning.table_schema import GivenSchema
from icelift.sources.folder_values import NULL_FOLDER
from icelift.spark import sql
from icelift.state.context import Context
from icelift.state.rollback_folders import STAGING
from icelift.writers.align_schema import Materialized, align
from icelift.writers.batch import Write, refuse_batch
from icelift.writers.journal import PendingBatch
from icelift.writers.new_folder import filling
from icelift.writers.partition_locations import FileTable, PartitionFolder, Texts, files_in
from icelift.writers.source_schema import in_source_form, save_files
from icelift.writers.to_iceberg import explaining_batch

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PREFIX = "icelift-"


class PlacedBatch(NamedTuple):
    """A staged batch whose files have each been given a place."""

    pending: PendingBatch
    touched: tuple[Condition, ...]  # every partition that it changes meets these


def stage_files(context: Context, table: FileTable, write: Write, batch: Materialized) -> str:
    """Gives the private folder that holds them."""
    if write.mode == "merge":
        raise refuse_batch(
            f"Only a Delta table can merge, and {table.source.name} is none. Overwrite its partitions instead."
        )
    context.admit([table.root], table.source.access)
    rows, folder = _in_source_form(context, table, batch), join(table.root, STAGING, uuid.uuid4().hex)
    with filling(context, table.source.name, folder), context.step("stage", "Writing the source"), explaining_batch():
        save_files(rows, folder, table.format, [key.name for key in table.keys], for_hive=table.for_hive)
    return folder


def _in_source_form(context: Context, table: FileTable, batch: Materialized) -> DataFrame:
    names = {fold(name) for name in batch.rows.columns}
    if key := next((key for key in table.keys if fold(key.name) not in names), None):
        raise refuse_batch(
            f"{table.source.name} is partitioned by {key.name!r}, and the batch has no such column.", key.name
        )
    if table.columns is None:
        spelled = {fold(key.name): key.name for key in table.keys}  # as the folders spell them
        return batch.rows.toDF(*(spelled.get(fold(name), name) for name in batch.rows.columns))
    rows = align(context, batch, GivenSchema(table.columns), Options()).rows
    return in_source_form(rows, {column.name: sql.name(column.name) for column in table.columns}, table.types)


def place_files(context: Context, table: FileTable, folder: str, *, overwrites: bool) -> PlacedBatch:
    written: dict[Texts, list[str]] = defaultdict(list)
    for path in files_in(context.stores, folder):
        written[table.texts_of(parent(path), folder)].append(path)
    partitions = table.partition_folders(context.stores, set(map(table.typed, written)), with_files=overwrites)
    by_value = {table.typed(known.texts): known for known in partitions}
    by_text = {known.texts: known for known in partitions}
    moves = []
    for texts, paths in written.items():
        partition = by_text.get(texts) or by_value.get(table.typed(texts))
        if partition is None:
            location = table.root + parent(paths[0])[len(folder) :]
            partition = PartitionFolder(texts, location, _left_behind(context, table, location, overwrites=overwrites))
            partitions.append(partition)
        moves += [(path, join(partition.location, _PREFIX + path.rpartition("/")[2])) for path in paths]
    deletes = [path for one in partitions for path in one.files] if overwrites else []
    registered = [_for_catalog(one) for one in partitions] if table.slots is not None else []
    return PlacedBatch(PendingBatch(table.source.name, folder, moves, deletes, registered), _touched(table, partitions))


def _for_catalog(partition: PartitionFolder) -> tuple[list[str], str]:
    return [NULL_FOLDER if text is None else text for text in partition.texts], partition.location


def _touched(table: FileTable, partitions: list[PartitionFolder]) -> tuple[Condition, ...]:
    values = [{partition.texts[index] for partition in partitions} for index in range(len(table.keys))]
    return tuple(
        Condition(key.key, "in", tuple(map(str, texts)))
        for key, texts in zip(table.keys, values, strict=True)
        if None not in texts and not key.width and key.kind is not Kind.BINARY
    )


def _left_behind(context: Context, table: FileTable, location: str, *, overwrites: bool) -> list[str]:
    """The files that a dropped partition has left in the folder, which a new one would bring back."""
    others = {slot.location for slot in table.slots or ()}
    if location in others:
        raise refuse_batch(
            f"A new partition belongs in {location}, where another one of {table.source.name} lies. Move that."
        )
    files = files_in(context.stores, location, others) if table.slots is not None else []
    if files and not overwrites:
        raise refuse_batch(
            f"{location} is no partition of {table.source.name}, yet holds {files[0]}, whose rows an append would "
            "bring in. Register the folder or empty it. If another writer was at work there, write the batch again."
        )
    return files
