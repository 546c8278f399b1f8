"""New files that may hold rows which the table has already, because the source has rewritten or moved them."""

from __future__ import annotations

from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.errors import RefusedError
from icelift.core.file_tables import first_path, where
from icelift.core.findings import Code, fault
from icelift.core.globs import exclude_flag
from icelift.core.inventory import rows_of
from icelift.core.source_kind import SourceKind
from icelift.migration.new_files import SYNC_FOLLOWS
from icelift.state.source_identity import aliases
from icelift.storage import Stores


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
