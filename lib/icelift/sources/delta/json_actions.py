"""Commits and JSON checkpoints: one action a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from icelift.core.inventory import table_of
from icelift.core.units import MB
from icelift.formats.json_documents import MALFORMED, encodable
from icelift.sources.delta.actions import (
    FILE_ACTIONS,
    ROW_COUNT,
    TABLE_ACTIONS,
    Actions,
    TableAction,
    vector_of,
    whole_number,
)
from icelift.sources.delta.errors import damaged
from icelift.sources.delta.paths import is_absolute, locate
from icelift.storage import Entry, Storage

CHUNK_BYTES = 8 * MB
_ROW_COUNT = re.compile(ROW_COUNT)


def read_json_actions(storage: Storage, root: str, entry: Entry) -> Actions:
    others: list[TableAction] = []
    try:
        return Actions(table_of(_file_rows(storage, root, entry, others), FILE_ACTIONS).to_batches(), others)
    except (pa.ArrowInvalid, pa.ArrowTypeError, UnicodeError) as error:
        raise damaged(entry.path, "is damaged: a path or a partition value is not text") from error


def _file_rows(storage: Storage, root: str, entry: Entry, others: list[TableAction]) -> Iterator[tuple[Any, ...]]:
    """The actions that are not on files go to `others`."""
    is_empty = True
    for number, line in enumerate(_lines(storage, entry), 1):
        if not line or line.isspace():
            continue
        is_empty = False
        try:
            for kind, fields in json.loads(line).items():
                if fields is None:
                    continue
                if kind in ("add", "remove"):
                    yield _file_row(root, fields, added=kind == "add")
                elif kind in TABLE_ACTIONS:
                    others.append(TableAction(kind, dict(encodable(fields)), entry.path))
        except MALFORMED as error:
            raise damaged(entry.path, f"is damaged: line {number} is not a valid action") from error
    if is_empty:
        raise damaged(entry.path, "is empty")


def _lines(storage: Storage, entry: Entry) -> Iterator[bytes]:
    """A chunk at a time: one commit can add every file of the table."""
    unfinished = b""
    for start in range(0, entry.size, CHUNK_BYTES):
        chunk = storage.read(entry.path, start, min(CHUNK_BYTES, entry.size - start))
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from lines
    yield unfinished


def _file_row(root: str, action: Mapping[str, Any], *, added: bool) -> tuple[Any, ...]:
    uri = action["path"]
    if not uri:
        raise ValueError("no path")
    identity = (locate(root, uri), is_absolute(uri), *vector_of(root, action.get("deletionVector")))
    if not added:
        return *identity, None, None, None
    values = [(key, _as_text(value)) for key, value in (action.get("partitionValues") or {}).items()]
    return *identity, whole_number(action["size"]), values, bool(_ROW_COUNT.search(action.get("stats") or ""))


def _as_text(value: object) -> object:
    """Delta's own parser takes a bare integer or boolean for its text."""
    return json.dumps(value) if isinstance(value, int) else value
