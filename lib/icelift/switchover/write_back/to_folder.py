"""Writing back to a folder of files, which has no entry to point at single partitions.

So the whole table goes to a new folder. Only a shadow's source gets its changed partitions back where they lie, as its
writers will go on there.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from icelift.core.columns import Column, Kind, walk
from icelift.core.findings import Code, warning
from icelift.core.inventory import Inventory, rows_of
from icelift.core.locations import join
from icelift.core.options import Options
from icelift.migration.ledger_comparison import source_columns
from icelift.planning.footer_survey import survey
from icelift.sources.folder_format import USUAL
from icelift.spark import optional_jars, sql
from icelift.spark.launch import is_in_utc
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.model import TrackedSource
from icelift.state.rollback_folders import STAGING, WRITTEN_BACK
from icelift.switchover.write_back.changed_rows import Comparer, Load
from icelift.verification.scan import Checksums
from icelift.writers.journal import Journal, PendingBatch
from icelift.writers.new_folder import filling
from icelift.writers.source_schema import write_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def format_for(context: Context, tracked: TrackedSource, columns: Sequence[Column]) -> str:
    """That of the source, unless only Parquet can hold the rows. There must always be a way back."""
    parts = [column for _, column in walk(columns)]
    kinds, why = {column.kind for column in parts}, None
    if tracked.format == "avro" and not all(map(_fits_avro, parts)):
        why = "Avro takes only plain names, and only text as a map's key"
    elif tracked.format == "orc" and Kind.TIMESTAMP in kinds and tracked.recorded.local_timestamps:
        why = "Spark would write a timestamp without a zone as a bare number"
    elif tracked.format == "orc" and Kind.TIMESTAMPTZ in kinds and not is_in_utc(context.engine.spark):
        why = "Spark would write its timestamps in the zone of the JVM"
    if why:
        message = f"The rows go back as Parquet, and not in the source's format, because {why}. Change its readers."
        context.reporter.add(warning(Code.REPOINT, message))
    return USUAL if why else tracked.format or USUAL


def _fits_avro(column: Column) -> bool:
    has_odd_keys = column.kind is Kind.MAP and column.children[0].kind is not Kind.STRING
    return column.name.isascii() and column.name.isidentifier() and not has_odd_keys


def write(comparer: Comparer, expected: Checksums, folder: str, stored: str) -> None:
    context = comparer.context
    with filling(context, comparer.found.state.source, folder):
        keys = [column.name for column in comparer.view.arrangement.partition_types]
        with context.step("stage", "Writing the rows back"):
            _write_as(context, stored, comparer.table_rows(None), folder, keys)
        comparer.prove(context.list_source(folder), None, expected)


def _write_as(context: Context, stored: str, rows: DataFrame, folder: str, keys: Sequence[str]) -> None:
    if stored == "avro":
        context.engine.need(optional_jars.AVRO)
    write_files(rows, folder, stored, keys, for_hive=False)


def columns_of(context: Context, found: LocatedTable, inventory: Inventory) -> tuple[Column, ...]:
    tracked, surveyed = found.state.sources[0], survey(context.engine, context.stores, inventory)
    return source_columns(
        context, surveyed, inventory, Options(partition_types=tracked.recorded.partition_types), tracked
    )


def write_in_place(load: Load, columns: Sequence[Column], check_table: Callable[[], None]) -> None:
    """The table borrows none of the source's files, and the new ones are verified before an old one goes."""
    comparer, inventory, token = load.comparer, load.inventory, uuid.uuid4().hex
    context, folder = comparer.context, join(inventory.root, STAGING, token)
    with filling(context, inventory.source, folder):
        with context.step("stage", "Writing the rows back"):
            rows = load.in_source_form(comparer.view.rows(), {column.name: sql.type_of(column) for column in columns})
            stored = comparer.found.state.sources[0].format or USUAL
            _write_as(context, stored, rows, folder, [key.name for key in inventory.partition_columns])
        staged = context.list_source(folder)
        comparer.prove(replace(staged, partition_columns=inventory.partition_columns), load.scope, load.expected)
        check_table()

    def final(path: str) -> str:
        *folders, name = path[len(folder) + 1 :].split("/")
        return join(inventory.root, *folders, WRITTEN_BACK + name)

    moves = [(path, final(path)) for (path,) in rows_of(staged.files, "path")]
    deletes = comparer.files_in(inventory.files, load.scope)["path"].to_pylist()
    Journal(context, comparer.found.target.state_folder).publish(
        token, PendingBatch(inventory.source, folder, moves, deletes)
    )
