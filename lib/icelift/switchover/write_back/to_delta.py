"""Replacing a Delta table's changed partitions in one commit, by Delta's own writer."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote

from icelift.core.errors import DataDiffersError, LostRaceError
from icelift.core.inventory import Inventory
from icelift.core.locations import join
from icelift.core.syntax import show_name
from icelift.sources.delta.log_folder import LOG_FOLDER
from icelift.sources.delta.source import DeltaSource
from icelift.spark import sql
from icelift.staging.attempt import attempt_folder
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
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
        load.prove(context.list_source(DeltaSource(inventory.source, root=clone)))
    finally:
        context.stores.at(clone).delete_folder(clone)
    check_table()
    if context.list_source(inventory.source).version != inventory.version:
        raise LostRaceError(f"{inventory.source} was written to during the rollback. Stop that job, and run again.")
    _overwrite(load, inventory.root)
    written = context.list_source(inventory.source)
    try:
        load.prove(written)
    except DataDiffersError:
        _restore(load, written.version)
        raise


def files_touched(context: Context, found: LocatedTable, inventory: Inventory) -> set[str]:
    then, latest, names = found.state.sources[0].version, inventory.version, set[str]()
    if then is None or latest is None:
        return names
    for version in range(then + 1, latest + 1):
        path = join(inventory.root, LOG_FOLDER, f"{version:020}.json")
        with suppress(FileNotFoundError):
            actions = [json.loads(line) for line in context.stores.at(path).read(path).splitlines() if line.strip()]
            if any(action.get("commitInfo", {}).get("userMetadata") == _mark(found) for action in actions):
                files = (action[kind] for action in actions for kind in ("add", "remove") if kind in action)
                names.update(unquote(file["path"]).rpartition("/")[2] for file in files)
    return names


def restore_statement(root: str, version: int) -> str:
    return f"RESTORE TABLE delta.{show_name(root)} TO VERSION AS OF {version}"


def _mark(found: LocatedTable) -> str:
    """Our commits carry this as their user metadata."""
    return f"icelift rollback of {found.table.metadata.table_uuid}"


def _overwrite(load: Load, root: str) -> None:
    comparer, context = load.comparer, load.comparer.context
    options = {"userMetadata": _mark(comparer.found), "partitionOverwriteMode": "static"}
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
    context, before = load.comparer.context, load.inventory.version
    if before is not None and latest == before + 1 == context.list_source(load.inventory.source).version:
        with context.engine.on_delta() as session, explaining_writes():
            session.conf.set(_USER_METADATA, _mark(load.comparer.found))
            try:
                session.sql(f"restore table {_table(load.inventory.root)} to version as of {before}").collect()
            finally:
                session.conf.unset(_USER_METADATA)


def _table(root: str) -> str:
    return f"delta.{sql.name(root)}"
