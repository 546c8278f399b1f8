"""Replacing a Delta table's changed partitions in one commit, by Delta's own writer."""

from __future__ import annotations

from collections.abc import Callable

from icelift.core.errors import DataDiffersError, LostRaceError
from icelift.sources.source import Source
from icelift.spark import sql
from icelift.staging.attempt import attempt_folder
from icelift.switchover.write_back.baseline import delta_mark
from icelift.switchover.write_back.changed_rows import Load
from icelift.writers.source_schema import explaining_writes

_USER_METADATA = "spark.databricks.delta.commitInfo.userMetadata"


def write(load: Load, check_table: Callable[[], None]) -> None:
    """Delta has no private commit, so the write is first made and verified in a shallow clone."""
    inventory, context = load.inventory, load.comparer.context
    clone = attempt_folder(load.comparer.found.target.state_folder)
    try:
        with context.engine.on_delta() as session, explaining_writes():
            session.sql(f"create table {_table(clone)} shallow clone {_table(inventory.root)}")
        _overwrite(load, clone)
        load.prove(context.list_source(Source(inventory.source, delta_root=clone)))
    finally:
        context.stores.at(clone).delete_folder(clone)
    check_table()
    if context.list_source(inventory.source).delta_version != inventory.delta_version:
        raise LostRaceError(f"{inventory.source} was written to during the rollback. Stop that job, and run again.")
    _overwrite(load, inventory.root)
    written = context.list_source(inventory.source)
    try:
        load.prove(written)
    except DataDiffersError:
        _restore(load, written.delta_version)
        raise


def _overwrite(load: Load, root: str) -> None:
    comparer, context = load.comparer, load.comparer.context
    options = {"userMetadata": delta_mark(comparer.found), "partitionOverwriteMode": "static"}
    options["mergeSchema"] = str(bool(load.added)).lower()
    if condition := load.scope_condition():
        options["replaceWhere"] = condition
    with context.step("stage", "Writing the rows back"), context.engine.on_delta() as session, explaining_writes():
        schema = session.read.format("delta").load(root).schema
        rows = session.read.format("iceberg").load(comparer.view.metadata_location)
        rows = load.in_source_form(rows, {field.name: field.dataType for field in schema.fields})
        rows.write.format("delta").mode("overwrite").options(**options).save(root)


def _restore(load: Load, latest: int | None) -> None:
    """Unless another writer has committed too, whose rows would go with ours."""
    context, before = load.comparer.context, load.inventory.delta_version
    if before is not None and latest == before + 1 == context.list_source(load.inventory.source).delta_version:
        with context.engine.on_delta() as session, explaining_writes():
            session.conf.set(_USER_METADATA, delta_mark(load.comparer.found))
            try:
                session.sql(f"restore table {_table(load.inventory.root)} to version as of {before}").collect()
            finally:
                session.conf.unset(_USER_METADATA)


def _table(root: str) -> str:
    return f"delta.{sql.name(root)}"
