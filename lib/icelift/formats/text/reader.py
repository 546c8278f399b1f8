"""Counting and reading a text file's rows, a block of lines at a time.

As in Hadoop, the file's extension names the codec that decompresses it.
"""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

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
from icelift.storage.base import Readable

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

CHUNK_BYTES = 16 * 1024 * 1024
_MAX_BLOCK_BYTES = 256 * 1024 * 1024
_HEAD_BYTES = 64 * 1024
# Arrow's gzip reads zlib streams too.
_STREAM_CODECS = {"gz": "gzip", "gzip": "gzip", "deflate": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd"}
_COMPRESSED = {".gz": rb"\x1f\x8b\x08", ".bz2": rb"BZh[1-9]1AY&SY", ".zst": rb"\x28\xb5\x2f\xfd"}
# Text may well start with ORC or SEQ, so each test goes beyond the magic letters.
_CONTAINERS = {
    "a Parquet file": (rb"PAR1", rb"\x00PAR1\Z"),
    "an ORC file": (rb"ORC", rb"\x82\xf4\x03\x03ORC.\Z"),
    "an Avro file": (rb"Obj\x01.*\x16avro\.schema", b""),
    "a SequenceFile": (rb"SEQ[\x01-\x06].org\.apache\.", b""),
    "an RCFile": (rb"RCF\x01[\x00\x01].*hive\.io\.rcfile", b""),
}


def unsupported_setting(file_format: str, reading: Reading) -> str | None:
    """Words that name a setting which changes the rows, and which we do not honour."""
    try:
        _dialect(file_format, reading)
    except UnsupportedSettingError as error:
        return str(error)
    return None


def read_footer(storage: Readable, path: str, size: int, file_format: str, reading: Reading) -> Footer:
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
    storage: Readable, path: str, size: int, layout: Layout, wanted: Sequence[Column]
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


def _blocks(storage: Readable, path: str, size: int, dialect: Dialect) -> Iterator[LineBlock]:
    return dialect.blocks(_read_chunks(storage, path, size))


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


class _Source(io.RawIOBase):
    """Remembers a failure of the storage, since Arrow reports damaged content as an OSError too."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file = file
        self.failed = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._file.readinto(buffer))
        except OSError:
            self.failed = True
            raise


def _read_chunks(storage: Readable, path: str, size: int) -> Iterator[bytes]:
    for index, chunk in enumerate(_decompressed(storage, path, size)):
        if not index:
            _check_is_text(chunk[:_HEAD_BYTES], lambda: storage.read(path, max(0, size - 8), min(size, 8)))
        yield chunk


def _decompressed(storage: Readable, path: str, size: int) -> Iterator[bytes]:
    extension = path.rpartition(".")[2]
    if extension in ("lzo", "lzo_deflate"):
        raise UnusableFileError(Code.UNREADABLE_FILE, "is compressed with LZO, which Spark and Arrow both lack")
    with storage.open(path) as file:
        source = _Source(file)
        buffered = io.BufferedReader(source, min(size + 1, CHUNK_BYTES))  # few and large requests
        try:
            if extension in ("snappy", "lz4"):
                yield from _hadoop_blocks(buffered, _snappy if extension == "snappy" else _lz4)
                return
            codec = _STREAM_CODECS.get(extension)
            # Arrow's `read` leaks its buffer when the stream is damaged.
            read = pa.CompressedInputStream(buffered, codec).read_buffer if codec else buffered.read
            while chunk := read(CHUNK_BYTES):
                yield bytes(chunk)
        except (OSError, pa.ArrowInvalid) as error:
            if source.failed:
                raise
            complaint = f"is cut off or damaged, or is not the .{extension} that Hadoop writes"
            raise UnusableFileError(Code.DAMAGED_FILE, complaint) from error


def _check_is_text(head: bytes, tail: Callable[[], bytes]) -> None:
    for name, (start, end) in _CONTAINERS.items():
        if re.match(start, head, re.DOTALL) and re.search(end, tail(), re.DOTALL):
            raise UnusableFileError(Code.NOT_DATA, f"is {name}, but the table is declared as text")
    for extension, start in _COMPRESSED.items():
        if re.match(start, head):
            complaint = f"is compressed, but lacks the ending {extension} by which engines would know it"
            raise UnusableFileError(Code.UNREADABLE_FILE, complaint)


def _hadoop_blocks(file: io.BufferedReader[Any], inflate: Callable[[bytes, int], bytes]) -> Iterator[bytes]:
    """A block is its plain length, then compressed pieces, each after its own length."""

    def take(length: int) -> bytes:
        if len(data := file.read(length)) < length:
            raise OSError("the stream ends inside a block")
        return data

    def take_length() -> int:
        if (length := int.from_bytes(take(4))) > _MAX_BLOCK_BYTES:
            raise OSError("no block is this long")
        return length

    gathered = bytearray()
    while file.peek(1):
        missing = take_length()
        while missing:
            piece = inflate(take(take_length()), missing)
            missing -= len(piece)
            gathered += piece
        if len(gathered) >= CHUNK_BYTES:
            yield bytes(gathered)
            gathered.clear()
    if gathered:
        yield bytes(gathered)


def _snappy(piece: bytes, at_most: int) -> bytes:
    length = 0
    for index, byte in enumerate(piece[:5]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            break
    if length > at_most:
        raise OSError("a piece is longer than its block")
    return bytes(pa.decompress(piece, length, "snappy", asbytes=True))


def _lz4(piece: bytes, at_most: int) -> bytes:
    """Neither the piece nor Arrow tells its plain length, which is the least room that it fits in."""

    def fits(room: int) -> bool:
        try:
            pa.decompress(piece, room, "lz4_raw")
        except OSError:
            return False
        return True

    length = bisect_left(range(at_most), True, key=fits) if fits(at_most - 1) else at_most
    return bytes(pa.decompress(piece, length, "lz4_raw", asbytes=True))
