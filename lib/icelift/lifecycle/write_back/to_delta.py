"""Replacing a Delta table's changed partitions in one commit, by Delta's own writer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from icelift.core.errors import LostRaceError
from icelift.core.inventory import Inventory
from icelift.engine import sql
from icelift.lifecycle.write_back.baseline import delta_mark
from icelift.lifecycle.write_back.changes import Comparer
from icelift.lifecycle.write_back.source_form import explaining_writes, in_source_form
from icelift.reconcile.full import Checksums
from icelift.rows.partitions import Key, condition_for


def write(
    comparer: Comparer,
    inventory: Inventory,
    values: Mapping[str, str],
    changed: Collection[Key],
    expected: Checksums,
    check_table: Callable[[], None],
) -> None:
    """Delta has no private commit, so the rows are verified in it, while Iceberg is still the table of record."""
    context, types = comparer.context, comparer.view.arrangement.partition_types
    check_table()
    if context.list_source(inventory.source).delta_version != inventory.delta_version:
        raise LostRaceError(f"{inventory.source} was written to during the rollback. Stop that job, and run again.")
    options = {"userMetadata": delta_mark(comparer.found), "partitionOverwriteMode": "static"}
    if types:
        options["replaceWhere"] = condition_for(changed, [sql.name(c.name) for c in inventory.partition_columns], types)
    with context.step("stage", "Writing the rows back"), context.engine.on_delta() as session, explaining_writes():
        schema = session.read.format("delta").load(inventory.root).schema
        rows = comparer.select(session.read.format("iceberg").load(comparer.view.metadata_location), changed)
        rows = in_source_form(rows, values, {field.name: field.dataType for field in schema.fields})
        rows.write.format("delta").mode("overwrite").options(**options).save(inventory.root)
    comparer.prove(context.list_source(inventory.source), changed, expected)
