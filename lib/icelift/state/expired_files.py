"""Borrowed files that only expired snapshots named. Their rows are still in the table, so they are never new."""

from __future__ import annotations

import uuid

import pyarrow as pa
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import EVER_HELD
from icelift.core.locations import join, parent
from icelift.state.model import read_state
from icelift.storage import Stores
from icelift.storage.records import unreadable


def remember(stores: Stores, metadata: TableMetadata, files: pa.Table) -> None:
    if files.num_rows and (folder := _folder(metadata)):
        stores.write_table(join(folder, f"{uuid.uuid4().hex}.parquet"), files.select(["path", "size"]))


def forgotten_files(stores: Stores, metadata: TableMetadata) -> pa.Table:
    """In the form of `files_ever_held`."""
    folder, parts = _folder(metadata), [EVER_HELD.empty_table()]
    for entry in stores.at(folder).walk(folder) if folder else ():
        if entry.path.endswith(".parquet"):
            files = _read(stores, entry.path)
            parts.append(pa.table([*files.columns, *[pa.repeat(False, files.num_rows)] * 2], EVER_HELD))
    return pa.concat_tables(parts)


def _read(stores: Stores, path: str) -> pa.Table:
    try:
        return stores.read_table(path).select(["path", "size"])
    except (KeyError, pa.ArrowException) as error:
        remedy = "Restore it. If you delete it, add-files can add the rows of the files that it lists again."
        raise unreadable("The list of expired files", path, str(error), remedy) from error


def _folder(metadata: TableMetadata) -> str | None:
    state = read_state(metadata.properties, metadata.location)
    return join(parent(parent(state.ledger)), "expired", str(metadata.table_uuid)) if state else None
