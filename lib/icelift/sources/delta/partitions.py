"""Each file's partition values, which come from the log and never from its folder's name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind, fold
from icelift.core.errors import UsageError
from icelift.core.findings import Code, Finding, warning
from icelift.core.inventory import decode_folder, encode_folder, rows_of, table_of
from icelift.core.locations import join
from icelift.core.partition_filter import Condition, matches
from icelift.sources.delta.actions import damaged
from icelift.sources.delta.log_folder import LOG_FOLDER
from icelift.sources.delta.snapshot import Snapshot

_SPELLED_OUT_BYTES = re.compile(r"(\\u00[0-9A-F]{2})+")


def check_filter_keys(conditions: Sequence[Condition], columns: Sequence[Column], source: str) -> None:
    for condition in conditions:
        if all(condition.key != fold(column.name) for column in columns):
            known = f"Its keys are: {', '.join(column.name for column in columns)}." if columns else "It has none."
            raise UsageError(f"--partition-filter: {source} has no partition key {condition.key!r}. {known}")


def folders_of(snapshot: Snapshot, columns: Sequence[Column], conditions: Sequence[Condition]) -> pa.ChunkedArray:
    """The `folder` of each live file; null for those that the conditions leave out."""
    if not columns:
        return pa.chunked_array([pa.repeat(encode_folder({}), snapshot.files.num_rows)])

    @lru_cache(maxsize=4096)
    def folder(texts: tuple[str | None, ...]) -> str | None:
        values = [(column, text or None) for column, text in zip(columns, texts, strict=True)]
        if not matches(conditions, {fold(column.name): text for column, text in values}):
            return None
        return encode_folder({column.key: text for column, text in values})

    texts = pa.table({str(position): column for position, column in enumerate(_texts(snapshot, columns))})
    rows = ((folder(row),) for row in rows_of(texts, *texts.column_names))
    return table_of(rows, pa.schema([("folder", pa.string())]))["folder"]


def spelled_out_bytes(files: pa.Table, columns: Sequence[Column]) -> Iterator[Finding]:
    """A binary value's escapes are JSON's own. delta-rs escapes them twice, and no reader undoes that."""
    for column in (column for column in columns if column.kind is Kind.BINARY):
        texts = (decode_folder(folder)[column.key] or "" for folder in files["folder"].unique().to_pylist())
        if example := next(filter(_SPELLED_OUT_BYTES.fullmatch, texts), None):
            message = (
                f"The binary partition column {column.name!r} has values such as {example}, which its writer may have "
                "meant as escapes. They keep the bytes of that text, which is what Delta's readers return."
            )
            yield warning(Code.PARTITION_AS_TEXT, message, column=column.name)


def _texts(snapshot: Snapshot, columns: Sequence[Column]) -> Iterator[pa.ChunkedArray]:
    """Writers may leave a null's key out. But other keys in its place mean that its values are not null."""
    values = snapshot.files["partition_values"]
    keys = {key for chunk in values.chunks for key in chunk.keys.unique().to_pylist()}
    strays = sorted(key for key in keys if all(fold(key) != column.key for column in columns))
    for column in columns:
        spellings = sorted(key for key in keys if fold(key) == column.key)
        if strays and not spellings:
            complaint = f"gives files a value for {strays[0]!r}, but none for the partition column {column.name!r}"
            raise damaged(join(snapshot.root, LOG_FOLDER), complaint)
        yield pc.coalesce(*(pc.map_lookup(values, pa.scalar(key), "last") for key in spellings or [column.key]))
