"""Which listed files a run has to add, given what the table already holds.

A new file may hold rows that the table has already, because the source has rewritten or moved them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import files_ever_held, may_have_lost_rows
from icelift.core.columns import fold
from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, excluding, first_path, paths_of, unlike, where
from icelift.core.findings import Code, Finding, fault, note, warning
from icelift.core.globs import exclude_flag
from icelift.core.inventory import Inventory, decode_folder, rows_of
from icelift.core.partition_filter import Condition, matches
from icelift.core.source_kind import PLAIN_FILES, SourceKind
from icelift.core.units import counted
from icelift.planning.placement import Action
from icelift.planning.rebuild import Rebuild
from icelift.state.ledger import LEDGER, Changes, compare, forgotten_files
from icelift.state.source_identity import aliases
from icelift.storage import Stores

SYNC_FOLLOWS = "sync follows that, unless the table also holds rows that its source does not."


@dataclass(frozen=True)
class PendingFiles:
    """The source files that a run has to add, and what must leave the table for them."""

    files: pa.Table
    barred: pa.ChunkedArray  # paths among them that must not be registered: the table once held them
    findings: tuple[Finding, ...] = ()
    stale: pa.Table = field(default_factory=LEDGER.empty_table)  # the part of the ledger whose rows leave the table
    rebuild: Rebuild = field(default_factory=Rebuild)

    def __bool__(self) -> bool:
        return bool(self.files.num_rows or self.stale.num_rows or self.rebuild.removed.num_rows)


def changes_since(ledger: pa.Table, inventory: Inventory, conditions: Sequence[Condition] = ()) -> Changes:
    in_scope = own = where(ledger, "source", inventory.source)
    if conditions:
        keys = {fold(column.name): column.key for column in inventory.partition_columns}  # Delta may map them
        conditions = [replace(condition, key=keys.get(condition.key, condition.key)) for condition in conditions]
        folders = [f for f in in_scope["folder"].unique().to_pylist() if matches(conditions, decode_folder(f))]
        in_scope = in_scope.filter(pc.is_in(in_scope["folder"], pa.array(folders, pa.string())))
    return compare(inventory.files, ledger, in_scope, own)


def find_pending(
    stores: Stores,
    changes: Changes,
    ledger: pa.Table,
    retired: pa.Table,
    table: TableMetadata | None,
    *,
    others_wrote: bool,
    kind: SourceKind,
) -> PendingFiles:
    """For a run that only adds."""
    new, used_before = changes.new, among(changes.new, retired["path"])["path"]
    removed = where(changes.removed, "action", Action.REGISTER.value)  # a rewritten file's rows do not need it
    findings = []
    if table and (removed.num_rows or (others_wrote and new.num_rows)):
        held = pa.concat_tables([files_ever_held(table, stores.file_io()), forgotten_files(stores, table)])
        held = _also_as(held, aliases(new, excluding(held, ledger["path"])))
        removed = among(removed, where(held, "live", True)["path"])
        taken_back = excluding(where(held, "taken_back", True), where(held, "live", True)["path"])
        used_before = paths_of(used_before, among(new, taken_back["path"]))
        # Compaction and deletes carry a file's rows on, so one that has left the table is still not new.
        known = excluding(among(new, held["path"]), used_before)
        replaced = excluding(unlike(known, held, "size"), where(held, "live", True)["path"])
        _refuse_changes(unlike(excluding(known, replaced["path"]), held, "size"), "changed")
        if (added := excluding(known, replaced["path"])).num_rows:
            message = (
                f"Skipped {counted(added.num_rows, 'file')} that another tool has added, such as {first_path(added)}."
            )
            findings.append(note(Code.ALREADY_ADDED, message, file=first_path(added), count=added.num_rows))
        new, used_before = excluding(new, added["path"]), paths_of(used_before, replaced)
    _refuse_changes(changes.changed, "changed", kind=kind)
    _refuse_changes(removed, "gone", kind=kind)
    if count := changes.removed.num_rows:
        message = (
            f"The source no longer has {counted(count, 'file')}, such as {first_path(changes.removed)}. The rows stay."
        )
        findings.append(note(Code.SOURCE_LAG, message, file=first_path(changes.removed), count=count))
    return PendingFiles(new, used_before, tuple(findings))


def _also_as(held: pa.Table, found: pa.Table) -> pa.Table:
    """Another tool may have added a file through a link."""
    twins = held.join(found.rename_columns(["alias", "path"]), "path", join_type="inner")
    return pa.concat_tables([held, twins.set_column(0, "path", twins["alias"]).select(held.column_names)])


def skipped_though_deleted(stores: Stores, skipped: pa.Table, ledger: pa.Table, table: TableMetadata) -> list[Finding]:
    """A user who deletes a partition's rows and adds its files again expects them back."""
    if not (skipped.num_rows and may_have_lost_rows(table)):
        return []
    live = where(files_ever_held(table, stores.file_io()), "live", True)
    # A rewritten file's rows cannot be traced, and a delete file takes rows from a file that stays.
    gone = excluding(excluding(skipped, live["path"]), where(ledger, "rows", 0)["path"])
    has_deletes = (
        (head := table.current_snapshot()) and head.summary and head.summary["total-delete-files"] not in (None, "0")
    )
    if not (suspects := skipped if has_deletes else gone).num_rows:
        return []
    message = (
        f"Skipped {counted(suspects.num_rows, 'file')} that the table was given before, such as "
        f"{first_path(suspects)}. Any of their rows that it has since deleted are not added again. To load those, "
        "copy the files to a new folder, and give that as --source."
    )
    return [warning(Code.ROWS_DELETED, message, file=first_path(suspects), count=suspects.num_rows)]


def _refuse_changes(files: pa.Table, how: str, *, kind: SourceKind = PLAIN_FILES) -> None:
    if files.num_rows:
        more = f" (with {counted(files.num_rows - 1, 'other')})" if files.num_rows > 1 else ""
        change = f"{first_path(files)} has {how} since it was migrated"
        if kind.has_versions:
            change = f"A later {kind.title} version has removed {first_path(files)}, or rows of it"
        remedy = (
            "restore the file"
            if how == "gone" or kind.has_log
            else "restore the file, or --exclude it if its rows were copied"
        )
        message = f"{change}{more}, and this run only adds new files. {SYNC_FOLLOWS} In that case {remedy}."
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=first_path(files), count=files.num_rows))


def refuse_overwrites(new: pa.Table, removed: pa.Table) -> None:
    """An overwrite or a compaction leaves new files in the partition from which others have gone."""
    beside = new.filter(pc.is_in(new["folder"], value_set=removed["folder"].combine_chunks()))
    if beside.num_rows:
        gone = first_path(where(removed, "folder", beside["folder"][0].as_py()))
        _refuse(gone, f"{first_path(beside)} is new in the same partition")


def refuse_updates(new: pa.Table, removed: pa.Table) -> None:
    """A Delta update can carry a row to any partition."""
    if new.num_rows and removed.num_rows:
        _refuse(first_path(removed), f"{first_path(new)} is new")


def refuse_moves(stores: Stores, new: pa.Table, ledger: pa.Table) -> None:
    """A renamed partition brings files with the names and sizes of some that are no longer where they were."""
    if not (new.num_rows and ledger.num_rows):
        return
    position = pc.index_in(_name_and_size(ledger), value_set=_name_and_size(new).combine_chunks())
    twins = ledger.select(["path", "rows"]).append_column("twin", new["path"].take(position)).drop_null()
    for old, rows, twin in rows_of(twins, "path", "rows", "twin"):
        if rows and stores.at(old).stat(old) is None:
            _refuse(old, f"{twin} is new, with the same name and size")


def refuse_aliases(new: pa.Table, given: pa.Table) -> None:
    """`given` are ledger files whose rows stay in the table, and that this source does not list."""
    for path, twin in rows_of(aliases(new, given), "path", "twin"):
        message = (
            f"{path} is the same file as {twin}, whose rows the table has, so adding it would double them. "
            f"Give the source as it was first migrated, or pass {exclude_flag(path)}."
        )
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=path))


def plain_appends(new: pa.Table, stale: pa.Table, *, kind: SourceKind) -> pa.Table:
    """The new files that cannot be standing in for any of the stale ones."""
    if kind.moves_rows and stale.num_rows:
        return new.slice(0, 0)
    beside = pc.is_in(new["folder"], value_set=stale["folder"].combine_chunks())
    moved = pc.is_in(_name_and_size(new), value_set=_name_and_size(stale).combine_chunks())
    return new.filter(pc.invert(pc.or_(beside, moved)))


def _name_and_size(files: pa.Table) -> pa.ChunkedArray:
    names = pc.replace_substring_regex(files["path"], "^.*/", "")
    return pc.binary_join_element_wise(names, files["size"].cast(pa.string()), "/")


def _refuse(gone: str, arrival: str) -> NoReturn:
    message = (
        f"{gone} has left the source and {arrival}. If one replaced the other, adding it would double rows. "
        f"{SYNC_FOLLOWS} If its rows are new, pass add-files --removed-files keep."
    )
    raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=gone))
