"""Fetching an ORC file's tail, in one request where it is short, and decoding it with Protocol Buffers.

Arrow shows neither statistics nor the attributes of types, and ORC's C++ reader crashes on statistics that are absent.
Text is declared as bytes, so that a bad string costs only itself. So are repeated messages, which take little memory
that way until their number has been checked.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import cramjam
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from lzallright import LZOCompressor

from icelift.core.findings import Code
from icelift.core.limits import MAX_FOOTER_BYTES
from icelift.core.units import MB
from icelift.formats.footer import UnusableFileError, footer_over_limit
from icelift.storage.base import Readable

_POOL = DescriptorPool()  # of our own, so that no name can clash with another library's


def _message(name: str, *uses: str, **fields: tuple[int, str]) -> Any:
    """A field is its number and its type: one of protobuf's or of `uses`, followed by [] if it is repeated."""
    message = DescriptorProto(name=name)
    for field_name, (number, declared) in fields.items():
        kind = declared.removesuffix("[]")
        field = message.field.add(name=field_name, number=number)
        field.label = FieldDescriptorProto.LABEL_OPTIONAL if kind == declared else FieldDescriptorProto.LABEL_REPEATED
        if kind in uses:
            field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{kind}"
        else:
            field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    _POOL.Add(FileDescriptorProto(name=name, dependency=uses, message_type=[message]))
    return GetMessageClass(_POOL.FindMessageTypeByName(name))


PostScript = _message(
    "PostScript",
    footer_length=(1, "uint64"),
    compression=(2, "uint32"),
    block_size=(3, "uint64"),
    writer_version=(6, "uint32"),
)
FileFooter = _message(
    "FileFooter",
    stripes=(3, "bytes[]"),
    types=(4, "bytes[]"),
    rows=(6, "uint64"),
    statistics=(7, "bytes[]"),
    writer=(9, "uint32"),
    encryption=(10, "bytes"),
    software_version=(12, "bytes"),
)
Stripe = _message(
    "Stripe",
    offset=(1, "uint64"),
    index_length=(2, "uint64"),
    data_length=(3, "uint64"),
    footer_length=(4, "uint64"),
    rows=(5, "uint64"),
)
Type = _message(
    "Type",
    kind=(1, "uint32"),
    subtypes=(2, "uint32[]"),
    field_names=(3, "bytes[]"),
    precision=(5, "uint32"),
    scale=(6, "uint32"),
    attributes=(7, "bytes[]"),
)
Attribute = _message("Attribute", key=(1, "bytes"), value=(2, "bytes"))
_message("Numbers", minimum=(1, "sint64"), maximum=(2, "sint64"))
_message("Strings", minimum=(1, "bytes"), maximum=(2, "bytes"))  # a bound that was cut short is in another field
ColumnStatistics = _message(
    "ColumnStatistics",
    "Numbers",
    "Strings",
    values=(1, "uint64"),
    integers=(2, "Numbers"),
    strings=(4, "Strings"),
    dates=(7, "Numbers"),
    has_null=(10, "bool"),
)


MAGIC = b"ORC"
UNDECODABLE = "has no ORC footer that can be decoded"
_TAIL_BYTES = 64 * 1024
_CHUNK_HEADER_BYTES = 3
_DEFAULT_BLOCK_BYTES = 256 * 1024
_MAX_BLOCK_BYTES = 8 * MB  # the most that a chunk's header can count
_MAX_LZO_CHUNK_BYTES = MB  # its library takes no limit, and LZO expands up to 255 times


class Codec(IntEnum):
    """ORC's kinds of compression, by their numbers."""

    NONE = 0
    ZLIB = 1
    SNAPPY = 2
    LZO = 3
    LZ4 = 4
    ZSTD = 5


class WriterId(IntEnum):
    """The implementations that ORC's specification lists. A file may name a later one."""

    JAVA = 0
    CPP = 1
    PRESTO = 2
    GO = 3
    TRINO = 4
    CUDF = 5


class Tail(NamedTuple):
    """An ORC file's postscript and footer, decoded."""

    rows: int
    codec: Codec
    types: tuple[bytes, ...]  # encoded `Type` messages, parents first
    statistics: Sequence[bytes]  # encoded `ColumnStatistics` messages, in the same order
    writer: int  # a `WriterId`. A file that names none counts as Java's.
    writer_version: int  # which of that writer's known bugs were mended
    software_version: str  # empty before ORC 1.5.13


_DECOMPRESS_INTO = {
    Codec.ZLIB: cramjam.deflate.decompress_into,
    Codec.SNAPPY: cramjam.snappy.decompress_raw_into,
    Codec.ZSTD: cramjam.zstd.decompress_into,
}


def read_tail(storage: Readable, path: str, size: int) -> Tail | None:
    """None for the bare magic that Hive writes for an empty bucket."""
    tail = storage.read(path, max(0, size - _TAIL_BYTES), min(size, _TAIL_BYTES))
    if len(tail) < min(size, _TAIL_BYTES):
        raise UnusableFileError(Code.DAMAGED_FILE, f"is shorter than the {size:,} bytes that it is listed with")
    if tail == MAGIC:
        return None
    # Hive 0.11 put the magic only at the start.
    if not tail[:-1].endswith(MAGIC) and storage.read(path, 0, len(MAGIC)) != MAGIC:
        raise UnusableFileError(Code.NOT_DATA, "is not an ORC file")
    try:
        return _decode(storage, path, size, tail)
    except (OSError, UnusableFileError):
        raise
    except Exception as error:  # damaged bytes can fail at any step of decoding, with any type of error
        raise UnusableFileError(Code.DAMAGED_FILE, UNDECODABLE) from error


def _decode(storage: Readable, path: str, size: int, tail: bytes) -> Tail:
    trailer = 1 + tail[-1]
    script = PostScript.FromString(tail[-trailer:-1])
    length = script.footer_length
    start = size - trailer - length
    if not length or start < len(MAGIC):
        raise ValueError("the footer lies outside the file")
    if length > MAX_FOOTER_BYTES:
        raise footer_over_limit(length)
    if script.compression > max(Codec):
        raise UnusableFileError(Code.UNREADABLE_FILE, "uses Brotli or another codec that Spark and Arrow both lack")
    codec = Codec(script.compression)
    raw = tail[-trailer - length : -trailer] if trailer + length <= len(tail) else storage.read(path, start, length)
    if codec is not Codec.NONE:
        raw = b"".join(_chunks(raw, codec, min(script.block_size or _DEFAULT_BLOCK_BYTES, _MAX_BLOCK_BYTES)))
    footer = FileFooter.FromString(raw)
    if footer.encryption:  # without the key, readers return masked values and no error
        raise UnusableFileError(Code.UNREADABLE_FILE, "is encrypted")
    if (rows := _rows_in(footer.stripes, start)) != footer.rows:
        raise UnusableFileError(Code.DAMAGED_FILE, f"claims {footer.rows} rows, but its stripes hold {rows}")
    software = footer.software_version.decode(errors="replace")
    return Tail(rows, codec, tuple(footer.types), footer.statistics, footer.writer, script.writer_version, software)


def _rows_in(stripes: Sequence[bytes], data_end: int) -> int:
    rows = 0
    for stripe in map(Stripe.FromString, stripes):
        if (
            not len(MAGIC)
            <= stripe.offset
            <= data_end - stripe.index_length - stripe.data_length - stripe.footer_length
        ):
            raise UnusableFileError(Code.DAMAGED_FILE, "has a stripe that lies outside the file")
        rows += stripe.rows
    return rows


def _chunks(raw: bytes, codec: Codec, block_size: int) -> Iterator[bytes]:
    block, position, total = bytearray(block_size), 0, 0
    while position < len(raw):
        length, original = divmod(int.from_bytes(raw[position : position + _CHUNK_HEADER_BYTES], "little"), 2)
        position += _CHUNK_HEADER_BYTES + length
        if not length or position > len(raw):
            raise ValueError("a chunk is empty or cut off")
        chunk = raw[position - length : position]
        chunk = chunk if original else _decompress(chunk, codec, block)
        if (total := total + len(chunk)) > MAX_FOOTER_BYTES:
            raise footer_over_limit(total)
        yield chunk


def _decompress(chunk: bytes, codec: Codec, block: bytearray) -> bytes:
    """Fails on a chunk that outgrows the block."""
    if codec is Codec.LZO:
        if len(chunk) > _MAX_LZO_CHUNK_BYTES:
            raise UnusableFileError(Code.OVER_LIMIT, "has a footer in LZO blocks of more than 1 MB")
        return LZOCompressor.decompress(chunk)
    if codec is Codec.LZ4:
        length = cramjam.lz4.decompress_block_into(chunk, block, len(block))
    else:
        length = _DECOMPRESS_INTO[codec](chunk, block)
    return bytes(memoryview(block)[:length])
