"""The `metadata` level: every file that the table names is there, at its size, with the rows that it claims."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.file_tables import among, excluding, total, unlike, where
from icelift.core.findings import Code, Finding, fault
from icelift.core.inventory import Reading, rows_of
from icelift.formats.footer import UnusableFileError
from icelift.formats.inspection import inspect_file
from icelift.spark import frames
from icelift.spark.shards import shard
from icelift.storage import Stores
from icelift.verification.table_view import TableView

_NAMED = 20
_CANONICAL_PATH = "regexp_replace(regexp_replace(file_path, '^file:(//)?/', '/'), '^s3[an]://', 's3://')"


class FileCheck(NamedTuple):
    """What the check of a table's files has counted and found."""

    files: int
    rows: int | None  # None where delete files make the manifests' counts too high
    findings: list[Finding]
    has_orc: bool


def check_files(view: TableView, surveyed: pa.Table) -> FileCheck:
    """`surveyed` gives the size and rows of files whose footers this command has read already."""
    columns = (
        f"{_CANONICAL_PATH} as path",
        "file_size_in_bytes as size",
        "record_count as rows",
        "file_format",
        "content",
    )
    with view.explaining_failures():
        entries = frames.to_arrow(view.files().selectExpr(*columns))
    findings = [_differs(path, "is in the table more than once") for path in _repeated(where(entries, "content", 0))]
    known = among(entries, surveyed["path"])
    suspects = pa.concat_tables(
        [excluding(entries, surveyed["path"]), *(unlike(known, surveyed, c) for c in ("size", "rows"))]
    )
    for found in shard(view.engine, suspects).collect(partial(_inspect, view.stores)):
        findings += found
    deletes = pc.any(pc.not_equal(entries["content"], 0)).as_py()
    has_orc = bool(where(entries, "file_format", "ORC").num_rows)
    return FileCheck(entries.num_rows, None if deletes else total(entries, "rows"), findings[:_NAMED], has_orc)


def _repeated(entries: pa.Table) -> list[str]:
    counts = entries.group_by("path").aggregate([([], "count_all")])
    paths: list[str] = counts.filter(pc.greater(counts["count_all"], 1))["path"][:_NAMED].to_pylist()
    return paths


def _inspect(stores: Stores, entries: pa.Table) -> list[Finding]:
    def complaints() -> Iterator[Finding]:
        for path, size, rows, file_format in rows_of(entries, "path", "size", "rows", "file_format"):
            storage = stores.at(path)
            if (found := storage.stat(path)) is None:
                yield _differs(path, "is missing")
            elif found.size != size:
                yield _differs(path, f"has {found.size:,} bytes, and the table says {size:,}")
            elif file_format in ("PARQUET", "ORC"):
                try:
                    if (actual := inspect_file(storage, path, size, file_format.lower(), Reading()).rows) != rows:
                        yield _differs(path, f"has {actual:,} rows, and the table says {rows:,}")
                except UnusableFileError as error:
                    yield _differs(path, error.complaint)

    return list(complaints())[:_NAMED]


def _differs(path: str, complaint: str) -> Finding:
    return fault(Code.FILE_DIFFERS, f"The table's file {path} {complaint}.", file=path)
