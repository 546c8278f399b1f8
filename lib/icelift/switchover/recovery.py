"""Putting back a table of record whose properties or catalog entry another engine has dropped."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

from pyiceberg.io import FileIO
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.metadata_parser import read_metadata
from icelift.catalogs.pointer_entries import Entries
from icelift.catalogs.target import Target
from icelift.commit.state_commit import commit_state
from icelift.core.errors import IceliftError, RefusedError
from icelift.core.findings import Code, Finding, fault, note, warning
from icelift.core.quoting import shell_word
from icelift.metastore.parameters import AGAINST_OLD_SPARK
from icelift.migration.folder_use import IcebergSearch, Use
from icelift.migration.table_search import find_neighbours
from icelift.state.context import Context
from icelift.state.cutover_backup import CutoverBackup, backup_path, has_way_back, read_backup, tagging
from icelift.state.locate import LocatedTable, enter, is_lost, load_if_iceberg, name_switch_of, named, read_entry
from icelift.state.model import State, read_state


class Lost(NamedTuple):
    target: Target  # under its name as the table of record
    backup: CutoverBackup
    state: State
    table: Table | None  # None if its metadata has gone too
    has_entry: bool
    is_displaced: bool = False  # another table has its name

    @property
    def finding(self) -> Finding:
        if self.is_displaced:
            message = (
                f"Another table has taken the name of {self.target} since its cutover. Rename or drop that one, "
                f"and run cutover or rollback. If it is to stay, delete {backup_path(self.target)}."
            )
        elif self.table is None:
            message = (
                f"{self.target} was dropped, and its metadata in {self.backup.metadata_folder} is gone. Restore "
                "that, or go back to the source as it was at the cutover with rollback --discard-changes --yes."
            )
        elif self.has_entry:
            message = (
                f"Another engine has replaced {self.target} and dropped its properties, so its clean-ups may delete "
                "the source's files. Run cutover again to put them back, or rollback --yes."
            )
        else:
            register = (
                f"register --source {shell_word(self.table.metadata_location)} --target {shell_word(str(self.target))}"
            )
            message = (
                f"The entry of {self.target} was dropped or renamed. Put it back with {register}, or rollback --yes."
            )
        return fault(Code.TABLE_LOST, message)

    def as_found(self, context: Context) -> LocatedTable:
        if self.table is None or self.is_displaced:
            raise RefusedError.because(self.finding)
        return enter(context, LocatedTable(self.target, self.table, self.state))


def find_lost(context: Context, asked: Target) -> Lost | None:
    """For a table that was not found under either of its names."""
    backup = read_backup(context, asked) if is_lost(context, asked) else None
    state = read_state(backup.properties, str(asked)) if backup else None
    if not (backup and state and state.cutover):
        return None
    target = named(context, state.cutover.name)
    context.reporter.name_target(str(target))
    context.reporter.name_source(state.source)
    if table := load_if_iceberg(target):
        return Lost(target, backup, state, table, True, str(table.metadata.table_uuid) != backup.table_uuid)
    if state.cutover.method != "mark" and name_switch_of(context, str(target)).holder().exists:
        return Lost(target, backup, state, None, True, True)
    context.admit([backup.metadata_folder], target.storage, narrow=True)
    latest = latest_metadata_file(context, backup.metadata_folder, backup.table_uuid)
    table = context.open_metadata(latest) if latest else None
    return Lost(target, backup, (table and read_state(table.properties, str(target))) or state, table, False)


def latest_metadata_file(context: Context, folder: str, table_uuid: str) -> str | None:
    """Of two with the highest number, the earlier won the race: the other's commit found the table changed."""
    numbered: dict[int, list[str]] = {}
    with suppress(PermissionError):
        for entry in context.stores.at(folder).walk(folder):
            number = entry.path.rpartition("/")[2].lstrip("v").partition("-")[0].partition(".")[0]
            if ".metadata.json" in entry.path and number.isdecimal():
                numbered.setdefault(int(number), []).append(entry.path)
    for _, paths in sorted(numbered.items(), reverse=True):
        found = []
        for path in paths:
            with suppress(IceliftError, OSError, ValueError):  # a writer died while it wrote that one
                if str((metadata := read_metadata(context.stores.file_io(), path)).table_uuid) == table_uuid:
                    found.append((metadata.last_updated_ms, path))
        if found:
            return min(found)[1]
    return None


def put_back(context: Context, lost: Lost) -> None:
    target, table, state = lost.as_found(context)
    if not lost.has_entry:
        reinstate(context, target, table, state)
        message = f"{target} had been dropped, and was put back from {table.metadata_location}."
        context.reporter.add(note(Code.TABLE_LOST, message, file=table.metadata_location))
    if read_state((table := target.require()).properties, str(target)) is None:
        commit_state(context, target, table, state, "recover", properties=lost.backup.properties)
        context.reporter.add(note(Code.TABLE_LOST, f"{target} had lost icelift's properties, and has them again."))


def reinstate(context: Context, target: Target, table: Table, state: State | None) -> None:
    """A name that was switched gets the entry that the switch gave it, over which the old one can be restored."""
    _require_no_entry(context, target, table)
    cutover = state.cutover if state else None
    if cutover and cutover.entry and cutover.method != "mark" and cutover.name == str(target):
        saved = read_entry(context, cutover.entry)
        name_switch_of(context, str(target)).reinstate(saved, table.metadata, table.metadata_location)
    else:
        target.ensure_namespace()
        with target.explaining():
            target.catalog.register_table(target.identifier, table.metadata_location)
    context.reporter.committed()


def _require_no_entry(context: Context, target: Target, table: Table) -> None:
    """It may have been renamed, and not dropped."""
    table_uuid = table.metadata.table_uuid

    def second_entry(_: IcebergSearch, metadata: TableMetadata, __: FileIO) -> Use | None:
        harm, remedy = "two entries would diverge", f"Rename it to {target}, or move it there with register"
        return Use("is that table", metadata.location, remedy, harm) if metadata.table_uuid == table_uuid else None

    search = partial(find_neighbours, context.config, context.stores, (), progress=context.engine.progress)
    findings = search(own_uuid=table_uuid, own_names=[str(target)], judge=second_entry, iceberg_only=True)
    if entries := [finding for finding in findings if finding.code is Code.SHARED_LOCATION]:
        raise RefusedError.because(*entries)


def unprotected(found: LocatedTable) -> list[Finding]:
    if not (has_way_back(found.state) and not found.state.shadow) or _is_gc_off(found.table):
        return []
    message = (
        f"Someone has unset gc.enabled=false on {found.target}, so other engines may delete files that a rollback "
        "needs. Run cutover again to put it back."
    )
    return [warning(Code.TABLE_LOST, message)]


def _is_gc_off(table: Table) -> bool:
    return table.properties.get("gc.enabled", "").lower() == "false"


def protect(context: Context, found: LocatedTable) -> None:
    """Gives a table that is cut over whichever of its safeguards it lacks."""
    target, table, state = found
    if state.cutover and state.cutover.method != "mark":
        entries = cast(Entries, target.catalog)
        with target.explaining():
            if not AGAINST_OLD_SPARK.items() <= entries.entry_parameters(target.identifier).items():
                entries.edit_entry(target.identifier, lambda parameters: parameters | AGAINST_OLD_SPARK)
    lacks_tag = next(tagging(target, table.metadata, state), None) is not None
    lacks_backup = read_backup(context, target, past_damage=True) is None  # the commit writes it anew
    if lacks_tag or unprotected(found) or lacks_backup:
        commit_state(context, target, table, state, "protect", properties={"gc.enabled": "false"})
