"""Replacing a Delta table's changed partitions in one commit, by Delta's own writer."""

from __future__ import annotations

from collections.abc import Callable

from icelift.core.errors import LostRaceError
from icelift.engine import sql
from icelift.lifecycle.write_back.baseline import delta_mark
from icelift.lifecycle.write_back.load import Load
from icelift.lifecycle.write_back.source_form import explaining_writes
from icelift.rows.partitions import condition_for


def write(load: Load, check_table: Callable[[], None]) -> None:
    """Delta has no private commit, so the rows are verified in it, while Iceberg is still the table of record."""
    comparer, inventory = load.comparer, load.inventory
    context, types = comparer.context, comparer.view.arrangement.partition_types
    check_table()
    if context.list_source(inventory.source).delta_version != inventory.delta_version:
        raise LostRaceError(f"{inventory.source} was written to during the rollback. Stop that job, and run again.")
    options = {"userMetadata": delta_mark(comparer.found), "partitionOverwriteMode": "static"}
    options["mergeSchema"] = str(bool(load.added)).lower()
    if types and load.scope:
        options["replaceWhere"] = condition_for(
            load.scope, [sql.name(c.name) for c in inventory.partition_columns], types
        )
    with context.step("stage", "Writing the rows back"), context.engine.on_delta() as session, explaining_writes():
        schema = session.read.format("delta").load(inventory.root).schema
        rows = session.read.format("iceberg").load(comparer.view.metadata_location)
        rows = load.in_source_form(rows, {field.name: field.dataType for field in schema.fields})
        rows.write.format("delta").mode("overwrite").options(**options).save(inventory.root)
    load.prove(context.list_source(inventory.source))
