"""Counting and reading a text file's rows, a block of lines at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind, Stored, leaves, optional
from icelift.core.findings import Code
from icelift.core.inventory import Reading
from icelift.formats.footer import Footer, Hazard, Layout, LeafStatistics, Statistics, UnusableFileError
from icelift.formats.text import quoted_csv
from icelift.formats.text.arrays import mended
from icelift.formats.text.delimited import Delimited
from icelift.formats.text.dialect import Dialect, Settings, UnsupportedSettingError, is_on
from icelift.formats.text.json_serdes import HiveJson, OpenxJson
from icelift.formats.text.lines import BadLineError, LineBlock
from icelift.formats.text.quoted_csv import OpenCsv
from icelift.formats.text.spark_sources import SparkCsv, SparkJson
from icelift.formats.text.streams import read_chunks
from icelift.storage import Storage

T = TypeVar("T")
_DIALECTS: dict[str, Callable[[Sequence[Column], Settings], Dialect]] = {
    "text": Delimited,
    "opencsv": OpenCsv,
    "json": HiveJson,
    "openx-json": OpenxJson,
    "spark-csv": SparkCsv,
    "spark-json": SparkJson,
}
FORMATS = tuple(_DIALECTS)
_MAX_BATCH_VALUES = 4 * 1024 * 1024  # a missing field takes no room in the file, but does in a batch


def unsupported_setting(file_format: str, reading: Reading) -> str | None:
    """Words that name a setting which changes the rows, and which we do not honour."""
    try:
        _dialect(file_format, reading)
    except UnsupportedSettingError as error:
        return str(error)
    return None


def read_footer(storage: Storage, path: str, size: int, file_format: str, reading: Reading) -> Footer:
    """Text has no footer, so this reads the whole file to count its rows."""
    if words := unsupported_setting(file_format, reading):
        raise UnusableFileError(Code.UNREADABLE_FILE, f"cannot be read with {words}")
    dialect, layout = _dialect(file_format, reading), _layout(file_format, reading)
    try:
        rows = sum(_locating(partial(_count, dialect), block) for block in _blocks(storage, path, size, dialect))
    except BadLineError as error:
        raise UnusableFileError(Code.DAMAGED_FILE, f"cannot be read at {error}") from None
    unknown = Statistics(0, rows, None, None, None, None)
    return Footer(layout, rows, LeafStatistics.of(unknown for _ in leaves(layout.columns)), ())


def read_batches(
    storage: Storage, path: str, size: int, layout: Layout, wanted: Sequence[Column]
) -> Iterator[tuple[int, list[pa.Array]]]:
    """Each batch's row count, and the wanted columns."""
    assert layout.reading is not None
    dialect = _dialect(layout.format, layout.reading)
    names = [column.name for column in layout.columns]
    indices = [names.index(column.name) for column in wanted]
    step = max(1, _MAX_BATCH_VALUES // max(1, len(list(leaves(wanted)))))

    def batch(lines: pa.Array) -> tuple[int, list[pa.Array]]:
        if not indices:
            return _count(dialect, lines), []
        arrays = dialect.parse(_in_utf8(lines, dialect.encoding), indices)
        return len(arrays[0]), arrays

    try:
        for block in _blocks(storage, path, size, dialect):
            for start in range(0, len(block.lines), step):
                yield _locating(batch, block.cut(start, start + step))
    except UnusableFileError as error:
        raise ValueError(f"the file {error.complaint}") from error


def _blocks(storage: Storage, path: str, size: int, dialect: Dialect) -> Iterator[LineBlock]:
    return dialect.blocks(read_chunks(storage, path, size))


def _count(dialect: Dialect, lines: pa.Array) -> int:
    return dialect.count(_in_utf8(lines, dialect.encoding)) if dialect.has_multirow_lines else len(lines)


def _locating(read: Callable[[pa.Array], T], block: LineBlock) -> T:
    """Lines are read in bulk, so after a failure the first bad one is found by halving."""
    try:
        return read(block.lines)
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    if half := len(block.lines) // 2:
        _locating(read, block.cut(0, half))
        _locating(read, block.cut(half))
    raise BadLineError(block.numbers[0].as_py(), cause)


def _in_utf8(lines: pa.Array, encoding: str) -> pa.Array:
    if encoding == "utf-8":
        return lines
    try:
        return mended(lines, pc.match_substring_regex(lines, r"[\x1b\x80-\xff]"), lambda line: line.decode(encoding))
    except UnicodeError:
        raise ValueError(f"it holds bytes that are not {encoding}. Correct the table's encoding") from None


@lru_cache(maxsize=256)
def _dialect(file_format: str, reading: Reading) -> Dialect:
    any_case = file_format.startswith("spark-")
    settings = {key.lower() if any_case else key: value for key, value in reading.settings}
    if file_format == "text" and is_on(settings, quoted_csv.SETTING):
        return quoted_csv.QuotedCsv(reading.columns, settings)
    return _DIALECTS[file_format](reading.columns, settings)


@lru_cache(maxsize=256)
def _layout(file_format: str, reading: Reading) -> Layout:
    """Cached, so that files of one layout share one object in memory and in pickles."""
    columns = tuple(optional(_as_read(column)) for column in reading.columns)
    hazard = Hazard(Code.FILE_FORMAT, None, _dialect(file_format, reading).words)
    return Layout(file_format, columns, (hazard,), needs_arrow=True, reading=reading)


def _as_read(column: Column) -> Column:
    if column.nested:
        return Column(column.name, column.kind, tuple(map(_as_read, column.children)))
    if column.kind in (Kind.STRING, Kind.BINARY):
        return Column(column.name, column.kind)
    return Column(column.name, Kind.STRING, stored=Stored.TEXT)
