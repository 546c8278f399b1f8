"""Reading the actions in a commit or a checkpoint, JSON or Parquet. Parquet's removals are only for VACUUM."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from icelift.core.inventory import table_of
from icelift.core.units import MB
from icelift.formats.json_documents import MALFORMED, encodable
from icelift.sources.delta.actions import (
    FILE_ACTIONS,
    PARTITION_VALUES,
    ROW_COUNT,
    TABLE_ACTIONS,
    Actions,
    TableAction,
    damaged,
    vector_of,
    whole_number,
)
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


_ROWS_PER_BATCH = 4096
_ADD_COLUMNS = ("add.path", "add.size", "add.partitionValues", "add.deletionVector")
_ROW_COUNT_COLUMNS = ("add.stats", "add.stats_parsed.numRecords")


def read_parquet_actions(storage: Storage, root: str, path: str, *, row_counts: bool) -> Actions:
    actions = Actions()
    columns = [*TABLE_ACTIONS, *_ADD_COLUMNS, *(_ROW_COUNT_COLUMNS if row_counts else ())]
    with storage.open(path) as file:
        try:
            # Columns that the file lacks are passed over. The buffer keeps a whole column out of memory.
            reader = pq.ParquetFile(file, buffer_size=4 * MB, pre_buffer=False, page_checksum_verification=True)
            if not {"add", "remove", *TABLE_ACTIONS} & set(reader.schema_arrow.names):
                raise ValueError("no column of actions")
            for batch in reader.iter_batches(_ROWS_PER_BATCH, columns=columns, use_threads=False):
                actions.others += _table_actions(batch, path)
                if "add" in batch.schema.names and len(adds := _having(batch["add"], "path")):
                    actions.files.append(_file_actions(root, adds, row_counts=row_counts))
        except (OSError, *MALFORMED, pa.ArrowNotImplementedError) as error:
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise  # from storage: Arrow's own OSError, for a damaged page, is bare
            raise damaged(path, "is not a readable checkpoint") from error
    return actions


def _having(actions: pa.StructArray, field: str) -> pa.StructArray:
    """Some writers fill the other kinds' rows with a struct of nulls, not with a null."""
    return (
        actions.filter(pc.is_valid(pc.struct_field(actions, field)))
        if actions.null_count < len(actions)
        else actions[:0]
    )


def _table_actions(batch: pa.RecordBatch, path: str) -> Iterator[TableAction]:
    for kind, field in TABLE_ACTIONS.items():
        if kind in batch.schema.names:
            yield from (TableAction(kind, fields, path) for fields in _having(batch[kind], field).to_pylist())


def _file_actions(root: str, adds: pa.StructArray, *, row_counts: bool) -> pa.RecordBatch:
    fields = dict(zip((field.name for field in adds.type), adds.flatten(), strict=True))
    if fields["size"].null_count or pc.min(fields["size"].cast(pa.int64())).as_py() < 0:
        raise ValueError("a file has no size")
    uris = fields["path"].to_pylist()
    descriptors = fields["deletionVector"].to_pylist() if "deletionVector" in fields else [None] * len(adds)
    vector_ids, deletes = zip(*(vector_of(root, descriptor) for descriptor in descriptors), strict=True)
    columns = [
        [locate(root, uri) for uri in uris],
        list(map(is_absolute, uris)),
        list(vector_ids),
        list(deletes),
        fields["size"].cast(pa.int64()),
        fields.get("partitionValues", pa.nulls(len(adds), PARTITION_VALUES)).cast(PARTITION_VALUES),
        _have_row_counts(fields) if row_counts else pa.nulls(len(adds), pa.bool_()),
    ]
    batch = pa.record_batch(columns, schema=FILE_ACTIONS)
    batch.validate(full=True)  # Arrow reads text without checking that it is UTF-8
    return batch


def _have_row_counts(fields: dict[str, pa.Array]) -> pa.Array:
    found = pa.repeat(False, len(fields["path"]))
    if "stats" in fields:
        found = pc.match_substring_regex(fields["stats"].cast(pa.string()), ROW_COUNT).fill_null(False)
    if "stats_parsed" in fields:
        found = pc.or_(found, pc.is_valid(pc.struct_field(fields["stats_parsed"], "numRecords")))
    return found
