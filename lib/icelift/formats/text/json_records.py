"""JSON records that are not one to a line: those that Firehose runs together, and those that a `jsonPath` selects."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column
from icelift.core.limits import MAX_DEPTH
from icelift.formats.text.arrays import mismatches
from icelift.formats.text.dialect import Settings, unsupported
from icelift.formats.text.lines import BadLineError, Framing, LineBlock, Record, check_length, gathered

SLICE_BYTES = 1024 * 1024
_NUMBER_TAIL = len("e+")  # what may follow digits that parse, in a number that goes on
_BLANKS = re.compile(r"[ \t\r\n]*")
_BETWEEN_VALUES = re.compile(r"[\x00-\x20,]*")
# Only where a value ends matters here. Its dialect judges the rest.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len, strict=False)


class JsonScanner:
    """Steps through a stream of JSON text, with one value in memory at a time."""

    def __init__(self, chunks: Iterable[bytes], encoding: str, first_line: int = 1) -> None:
        self._pieces = codecs.iterdecode(_slices(chunks), encoding, "surrogateescape")
        self._encoding = encoding
        self._text = ""
        self._at = 0
        self._dropped = 0
        self._line, self._counted = first_line, 0

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    @property
    def character(self) -> int:
        return self._dropped + self._at + 1

    def peek(self, skipped: re.Pattern[str] = _BLANKS) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            found = skipped.match(self._text, self._at)
            self._at = found.end() if found else self._at
            if self._at < len(self._text) or not self._refill():
                return self._text[self._at : self._at + 1]

    def peek_document(self) -> str:
        """Between whole documents, writers also put commas and control characters."""
        return self.peek(_BETWEEN_VALUES)

    def takes(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> bytes | None:
        """The bytes of the value that was peeked at, or None if it is cut off or malformed."""
        end = self._end()
        while (end is None or end + _NUMBER_TAIL >= len(self._text)) and self._refill():
            end = self._end()
        if end is None:
            return None
        text, self._at = self._text[self._at : end], end
        return text.encode(self._encoding, "surrogateescape")

    def _end(self) -> int | None:
        try:
            return _DECODER.raw_decode(self._text, self._at)[1]
        except json.JSONDecodeError:
            return None
        except RecursionError:
            raise BadLineError(self.line, "it is nested too deeply") from None

    def _refill(self) -> bool:
        """At least doubles what is held, so that a long value is not parsed over and over."""
        line, held = self.line, self._text[self._at :]
        check_length(len(held), f"a JSON value at line {line} that is malformed, or")
        pieces, added = [held], 0
        try:
            for piece in self._pieces:
                pieces.append(piece)
                if (added := added + len(piece)) > len(held):
                    break
        except UnicodeError:
            raise BadLineError(line, f"bytes from here on are not {self._encoding}. Correct the encoding") from None
        if added:
            self._text, self._dropped, self._at, self._counted = "".join(pieces), self._dropped + self._at, 0, 0
        return added > 0


def _slices(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return (chunk[at : at + SLICE_BYTES] for chunk in chunks for at in range(0, len(chunk), SLICE_BYTES))


_LINES_AT_ONCE = 2048
_SEAM = r"[}\]][\x00-\x20,]*[{\[]"
_FLAT = r'[^"{}\[\]]|"(?:[^"\\]|\\.)*"'
# An array of objects has seams too. This clears such lines in Arrow, down to a depth that few records pass.
_ONE_VALUE = reduce(lambda inner, _: rf"[{{\[](?:{_FLAT}|{inner})*[}}\]]", range(8), _FLAT)


def one_record_a_line(block: LineBlock, encoding: str) -> Iterator[LineBlock]:
    crowded = pc.match_substring_regex(block.lines, _SEAM)
    if crowded.true_count:
        crowded = pc.replace_with_mask(
            crowded, crowded, mismatches(block.lines.filter(crowded), rf"\s*{_ONE_VALUE}\s*")
        )
    if not crowded.true_count:
        return iter([block])
    batches = pa.table([block.numbers, block.lines, crowded], ["number", "line", "crowded"]).to_batches(_LINES_AT_ONCE)
    lines = (line for batch in batches for line in zip(*batch.to_pydict().values(), strict=True))
    return gathered(
        record
        for number, line, is_crowded in lines
        for record in (_records(number, line, encoding) if is_crowded else [(number, line)])
    )


def _records(number: int, line: bytes, encoding: str) -> Iterator[Record]:
    scanner, is_first = JsonScanner([line], encoding, number), True
    while start := scanner.peek_document():
        if start in "{[" and (record := scanner.value()):
            yield number, record
        elif is_first:
            break
        else:
            raise BadLineError(number, f"its JSON record at character {scanner.character:,} is cut off or malformed")
        is_first = False
    if is_first:  # its dialect may read it loosely, or will say what is wrong
        yield number, line


SETTING = "jsonPath"
Step = str | int | None  # a key, an index, or every member
_STEP = re.compile(
    r"""\.\*|\.(?P<name>[^.\[\]*()?@'"\s]+)"""
    r"""|\.?\[\s*(?:\*|(?P<index>[0-9]{1,9})|'(?P<single>[^'\\]*)'|"(?P<double>[^"\\]*)")\s*\]"""
)
_CLOSERS = {"{": "}", "[": "]"}
_VALUE_COLUMN = "record"  # a crawler's name for the one column of a path that selects no objects


def path_framing(settings: Settings, columns: Sequence[Column], encoding: str, by_lines: Framing) -> Framing:
    """`by_lines` itself, for a table that has no path."""
    if not (path := settings.get(SETTING, "").strip()):
        return by_lines
    steps = list(_STEP.finditer(path))
    if "$" + "".join(step[0] for step in steps) != path or len(steps) > MAX_DEPTH:
        raise unsupported(settings, SETTING, "only $ followed by .name, ['name'], [0] and [*] is followed")
    if by_lines != Framing():
        raise unsupported(settings, SETTING, "documents have no header lines, footer lines or record delimiter")
    takes_values = [column.key for column in columns] == [_VALUE_COLUMN]
    return Framing(cut=_Path(path, tuple(map(_step, steps)), encoding, takes_values).blocks)


def _step(found: re.Match[str]) -> Step:
    if not found.lastgroup:
        return None
    return int(found["index"]) if found.lastgroup == "index" else found[found.lastgroup]


@dataclass(frozen=True)
class _Path:
    text: str
    steps: tuple[Step, ...]
    encoding: str
    takes_values: bool

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[LineBlock]:
        return gathered(self._records(JsonScanner(chunks, self.encoding)))

    def _records(self, scanner: JsonScanner) -> Iterator[Record]:
        while scanner.peek_document():
            yield from self._selected(scanner, 0)

    def _selected(self, scanner: JsonScanner, depth: int) -> Iterator[Record]:
        if depth == len(self.steps):
            yield self._row(scanner)
            return
        step, matches = self.steps[depth], 0
        for member in self._members(scanner):
            if step is None or step == member:
                matches += 1
                yield from self._selected(scanner, depth + 1)
            else:
                self._value(scanner)
        if step is not None and matches != 1:
            raise self._misfit(
                scanner, f"finds {step!r} {'twice' if matches else 'nowhere'} in the value that ends here"
            )

    def _members(self, scanner: JsonScanner) -> Iterator[str | int]:
        """Each key or index, with the scanner before its value, which the caller must pass."""
        if not (opener := scanner.peek()):
            raise self._malformed(scanner)
        if opener not in _CLOSERS:
            raise self._misfit(scanner, "leads into a value that is neither an object nor an array")
        scanner.takes(opener)
        index = 0
        while not scanner.takes(_CLOSERS[opener]):
            if index and not scanner.takes(","):
                raise self._malformed(scanner)
            yield self._key(scanner) if opener == "{" else index
            index += 1

    def _key(self, scanner: JsonScanner) -> str:
        key = self._value(scanner)
        if not key.startswith(b'"') or not scanner.takes(":"):
            raise self._malformed(scanner)
        return str(json.loads(key.decode(self.encoding, "surrogateescape"), strict=False))

    def _row(self, scanner: JsonScanner) -> Record:
        is_object = scanner.peek() == "{"
        line, value = scanner.line, self._value(scanner)
        if not is_object and not self.takes_values:
            raise self._misfit(scanner, "selects a value that is not an object. For an array's elements, add [*]")
        return line, value if is_object else b'{"%b":%b}' % (_VALUE_COLUMN.encode(), value)

    def _value(self, scanner: JsonScanner) -> bytes:
        scanner.peek()
        if (value := scanner.value()) is None:
            raise self._malformed(scanner)
        return value

    def _malformed(self, scanner: JsonScanner) -> BadLineError:
        return self._misfit(scanner, f"meets JSON that is cut off or malformed, at character {scanner.character:,}")

    def _misfit(self, scanner: JsonScanner, complaint: str) -> BadLineError:
        return BadLineError(scanner.line, f"the table's {SETTING} {self.text} {complaint}")
