"""Cutting a stream of bytes into the lines that are rows, as Hadoop's line reader and Hive do."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.findings import Code
from icelift.formats.footer import UnusableFileError
from icelift.formats.text.arrays import positions

MAX_LINE_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class Framing:
    delimiter: bytes | None = None  # without one, LF, CRLF and CR each end a line
    ignored: str | None = None  # a pattern for the lines that count as nothing, not even as a header
    header: int = 0
    footer: int = 0


class Block(NamedTuple):
    lines: pa.Array  # binary
    numbers: pa.Array  # of each line in its file, from 1

    def cut(self, start: int, stop: int | None = None) -> Block:
        return Block(self.lines[start:stop], self.numbers[start:stop])


def read_blocks(chunks: Iterable[bytes], framing: Framing) -> Iterator[Block]:
    seen, header = 0, framing.header
    held: Block | None = None  # the last lines so far, which may prove to be the footer
    for lines in _split(_without_bom(chunks), framing.delimiter):
        block = Block(lines, pc.add(positions(len(lines)), seen + 1))
        seen += len(lines)
        if framing.ignored:
            kept = pc.invert(pc.match_substring_regex(lines, framing.ignored))
            block = Block(*(part.filter(kept) for part in block))
        block, header = block.cut(header), max(0, header - len(block.lines))
        if framing.footer:
            if held:
                block = Block(*(pa.concat_arrays(parts) for parts in zip(held, block, strict=True)))
            end = max(0, len(block.lines) - framing.footer)
            block, held = block.cut(0, end), block.cut(end)
        if len(block.lines):
            yield block


def _without_bom(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for index, chunk in enumerate(chunks):
        yield chunk if index else chunk.removeprefix(codecs.BOM_UTF8)


def _split(chunks: Iterable[bytes], delimiter: bytes | None) -> Iterator[pa.Array]:
    rest = b""
    for chunk in chunks if delimiter else _with_line_feeds(chunks):
        pieces = pc.split_pattern(pa.array([rest + chunk], pa.binary()), delimiter or b"\n").values
        rest = pieces[-1].as_py()
        if len(rest) > MAX_LINE_BYTES:
            raise UnusableFileError(Code.UNREADABLE_FILE, f"has a line of more than {MAX_LINE_BYTES >> 20} MiB")
        yield pieces[:-1]
    if rest:
        yield pa.array([rest], pa.binary())


def _with_line_feeds(chunks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in chunks:
        whole = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        yield whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in whole else whole
