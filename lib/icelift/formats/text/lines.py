"""Cutting a stream of bytes into the lines that are rows, as Hadoop's line reader and Hive do."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.findings import Code
from icelift.formats.footer import UnusableFileError
from icelift.formats.text.arrays import positions

MAX_LINE_BYTES = 256 * 1024 * 1024
BLOCK_BYTES = 16 * 1024 * 1024
BLOCK_RECORDS = 65_536
Record = tuple[int, bytes]  # after the number of the line that it starts on


class BadLineError(ValueError):
    """A line that cannot be read as a row."""

    def __init__(self, number: int, cause: str) -> None:
        super().__init__(f"line {number}: {cause}")


@dataclass(frozen=True)
class Framing:
    """What ends a line, and which lines are no rows."""

    delimiter: bytes | None = None  # without one, LF, CRLF and CR each end a line
    ignored: str | None = None  # a pattern for the lines that count as nothing, not even as a header
    header: int = 0
    footer: int = 0
    cut: Callable[[Iterable[bytes]], Iterator[LineBlock]] | None = None  # for records that may span lines


class LineBlock(NamedTuple):
    """Some of a file's lines, with their numbers."""

    lines: pa.Array  # binary
    numbers: pa.Array  # of each line in its file, from 1

    def cut(self, start: int, stop: int | None = None) -> LineBlock:
        return LineBlock(self.lines[start:stop], self.numbers[start:stop])


def read_blocks(chunks: Iterable[bytes], framing: Framing) -> Iterator[LineBlock]:
    header, chunks = framing.header, _without_bom(chunks)
    held: LineBlock | None = None  # the last lines so far, which may prove to be the footer
    for block in framing.cut(chunks) if framing.cut else _split(chunks, framing.delimiter):
        if framing.ignored:
            kept = pc.invert(pc.match_substring_regex(block.lines, framing.ignored))
            block = LineBlock(*(part.filter(kept) for part in block))
        block, header = block.cut(header), max(0, header - len(block.lines))
        if framing.footer:
            if held:
                block = LineBlock(*(pa.concat_arrays(parts) for parts in zip(held, block, strict=True)))
            end = max(0, len(block.lines) - framing.footer)
            block, held = block.cut(0, end), block.cut(end)
        if len(block.lines):
            yield block


def gathered(records: Iterable[Record]) -> Iterator[LineBlock]:
    remaining = iter(records)
    while True:
        numbers, lines, size = [], [], 0
        for number, line in remaining:
            numbers.append(number)
            lines.append(line)
            if (size := size + len(line)) >= BLOCK_BYTES or len(lines) >= BLOCK_RECORDS:
                break
        if not lines:
            return
        yield LineBlock(pa.array(lines, pa.binary()), pa.array(numbers, pa.int64()))


def check_length(length: int, what: str) -> None:
    if length > MAX_LINE_BYTES:
        raise UnusableFileError(Code.UNREADABLE_FILE, f"has {what} longer than {MAX_LINE_BYTES >> 20} MiB")


def _without_bom(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for index, chunk in enumerate(chunks):
        yield chunk if index else chunk.removeprefix(codecs.BOM_UTF8)


def _split(chunks: Iterable[bytes], delimiter: bytes | None) -> Iterator[LineBlock]:
    rest, number = b"", 1
    for chunk in chunks if delimiter else _with_line_feeds(chunks):
        pieces = pc.split_pattern(pa.array([rest + chunk], pa.binary()), delimiter or b"\n").values
        rest = pieces[-1].as_py()
        check_length(len(rest), "a line")
        yield LineBlock(pieces[:-1], pc.add(positions(len(pieces) - 1), number))
        number += len(pieces) - 1
    if rest:
        yield from gathered([(number, rest)])


def _with_line_feeds(chunks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in chunks:
        whole = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        yield whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in whole else whole
