"""Whether anything else lives in a table's folders, as the metadata files there show."""

from __future__ import annotations

import gzip
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.maintenance.table import MaintainedTable
from icelift.migration.shared_files import later_users
from icelift.staging.definition import metadata_folder
from icelift.state.locate import LocatedTable
from icelift.storage import Stores

OTHER_LOGS = ("_delta_log", ".hoodie")
_THREADS = 16


class SharedFolderError(RefusedError):
    """Something else may live in the table's folders or use its files, so a clean-up is refused."""


class _Version(NamedTuple):
    path: str
    table_uuid: str
    follows: str | None  # the name of the file before it
    at_ms: int


def is_metadata_file(path: str) -> bool:
    return path.endswith((".metadata.json", ".metadata.json.gz"))


def require_sole_occupant(
    subject: MaintainedTable, paths: Sequence[str] | None = None, *, other_tables_matter: bool = True
) -> None:
    """A renamed table keeps its folder, and a new one of its old name gets the same. So does a second catalog entry.

    `paths` are the metadata files and logs in all its folders, where the caller has listed those.
    """
    stores, folder = subject.context.stores, metadata_folder(subject.metadata)
    if paths is None:
        paths = [entry.path for entry in stores.at(folder).walk(folder) if is_metadata_file(entry.path)]
    if other_log := next((path for path in paths if _name(path) in OTHER_LOGS), None):
        message = f"{other_log} shows that another table lies in the folders of {subject}. Move that away."
        raise SharedFolderError.because(fault(Code.SHARED_LOCATION, message, file=other_log))
    table = subject.reloaded().table
    log, table_uuid = table.metadata.metadata_log, str(table.metadata.table_uuid)
    ours = {_name(table.metadata_location), *(_name(entry.metadata_file) for entry in log)}
    with ThreadPoolExecutor(_THREADS) as pool:
        others = list(filter(None, pool.map(partial(_read, stores), (p for p in paths if _name(p) not in ours))))
    # A commit that lost its race leaves one file. Two in a row were both committed, by someone else.
    since = min((entry.timestamp_ms for entry in log), default=table.metadata.last_updated_ms)
    recent = {_name(one.path) for one in others if one.table_uuid == table_uuid and one.at_ms > since}
    for one in others:
        is_foreign = one.table_uuid != table_uuid
        if other_tables_matter if is_foreign else one.follows in recent:
            message = (
                f"{one.path} belongs to {'another table' if is_foreign else 'a second catalog entry of the table'}, "
                f"which may need files that {subject} does not. If that is gone, delete its metadata files."
            )
            raise SharedFolderError.because(fault(Code.SHARED_LOCATION, message, file=one.path))


def require_unshared_loans(subject: MaintainedTable, freed: pa.Table) -> None:
    """`freed` are about to be deleted. Those that were borrowed lie where any other table may have found them."""
    if subject.state and subject.ownership.is_handed_over:
        found = LocatedTable(subject.target, subject.table, subject.state)
        if users := later_users(subject.context, found, subject.ownership.outside(freed)["path"]):
            raise SharedFolderError.because(*users)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _read(stores: Stores, path: str) -> _Version | None:
    """None if it was cut short, or has gone."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, EOFError):
        content = stores.at(path).read(path)
        stored = json.loads(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
        follows = _name(stored["metadata-log"][-1]["metadata-file"]) if stored.get("metadata-log") else None
        return _Version(path, stored["table-uuid"], follows, stored["last-updated-ms"])
    return None
