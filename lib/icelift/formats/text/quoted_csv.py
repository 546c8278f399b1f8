"""CSV with quotes, as Hive's OpenCSVSerde and as Glue's jobs read it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind
from icelift.formats.text import spellings
from icelift.formats.text.arrays import field_at, literal, mended, mismatches, positions, split_each
from icelift.formats.text.delimited import Delimited
from icelift.formats.text.dialect import (
    Dialect,
    Settings,
    UnsupportedSettingError,
    encoding_of,
    hive_framing,
    is_on,
    unsupported,
)
from icelift.formats.text.lines import BadLineError, LineBlock, Record, check_length, gathered
from icelift.formats.text.times import athena_csv_times


@dataclass(frozen=True)
class Quoting:
    """Splits in Arrow the CSV lines on which all dialects agree."""

    separator: str
    quote: str
    escape: str

    def split(
        self, lines: pa.Array, careful: Callable[[str], Sequence[str | None]], odd: str | None = None
    ) -> pa.Array:
        """Each line's fields. `careful` gets the lines with escapes or stray quotes, and those with `odd` in them."""

        def careful_bytes(line: bytes) -> list[bytes | None]:
            fields = careful(line.decode(errors="surrogateescape"))
            return [None if field is None else field.encode(errors="surrogateescape") for field in fields]

        irregular = mismatches(lines, self._regular())
        if odd:
            irregular = pc.or_(irregular, pc.match_substring_regex(lines, odd))
        return split_each(lines, irregular, self._split_regular, careful_bytes)

    def _regular(self) -> str:
        separator, quote, escape = (literal(text.encode()) for text in (self.separator, self.quote, self.escape))
        unquoted_line = f"[^{quote}{escape}\\n]*"
        if len((self.separator + self.quote).encode()) != 2:
            return unquoted_line
        field = f"(?:{quote}[^{quote}{escape}\\n]*{quote}|[^{separator}{quote}{escape}\\n]*)"
        return f"{field}(?:{separator}{field})*"

    def _split_regular(self, lines: pa.Array) -> pa.Array:
        separator = self.separator.encode()
        pieces = pc.split_pattern(lines, self.quote.encode())
        if len(pieces.values) == len(lines):
            return pc.split_pattern(lines, separator)
        # Every other piece is outside quotes. Its separators become line feeds, which no regular line holds.
        places = pc.subtract(positions(len(pieces.values)), pieces.offsets.take(pc.list_parent_indices(pieces)))
        inside = pc.bit_wise_and(places, 1).cast(pa.bool_())
        marked = pc.if_else(inside, pieces.values, pc.replace_substring(pieces.values, separator, b"\n"))
        joined = pc.binary_join(pa.ListArray.from_arrays(pieces.offsets, marked), pa.scalar(b""))
        return pc.split_pattern(joined, b"\n")


_JAVA_WHITESPACE = re.compile(r"[^\S\x85\xa0\u2007\u202f]++")


class OpenCsv(Dialect):
    """Hive's OpenCSVSerde, with the typed columns that Athena allows it."""

    words = "CSV"

    def __init__(self, columns: Sequence[Column], settings: Settings) -> None:
        super().__init__(columns)
        self.framing = hive_framing(settings)
        self.encoding = encoding_of(settings, "serialization.encoding")
        escape = settings.get("escapeChar", '"')[:1]
        # The SerDe takes a double quote for "not set", and its parser then escapes with a backslash.
        marks = (settings.get("separatorChar", ",")[:1], settings.get("quoteChar", '"')[:1], escape.replace('"', "\\"))
        if "" in marks or len(set(marks)) < len(marks):
            raise UnsupportedSettingError("a separatorChar, quoteChar and escapeChar that are not three characters")
        if column := next((column for column in columns if column.nested), None):
            raise UnsupportedSettingError(f"the nested column {column.name!r} under OpenCSVSerde")
        self._quoting = Quoting(*marks)
        self._tokens = re.compile(f"[^{re.escape(''.join(marks))}]+|.", re.DOTALL)
        self._spellings = {
            **spellings.integers(zero_fraction=True),
            **spellings.floats(),
            **spellings.decimals(),
            **spellings.booleans(),
            **athena_csv_times(settings, columns),
        }

    def parse(self, lines: pa.Array, wanted: Sequence[int]) -> list[pa.Array]:
        fields = self._quoting.split(lines, self._split, odd=r"^$|\r")
        return [self._leaf(field_at(fields, index), self.columns[index]) for index in wanted]

    def _leaf(self, raw: pa.Array, column: Column) -> pa.Array:
        if column.kind is Kind.BINARY:
            return mended(raw, raw.is_valid(), spellings.hive_binary)
        return spellings.leaf_text(raw, column, self._spellings)

    def _split(self, line: str) -> list[str]:
        if "\n" in line or "\r" in line:
            raise ValueError("a record holds a line break, at which OpenCSVSerde would cut or change it")
        if not line:
            return []
        separator, quote, escape = self._quoting.separator, self._quoting.quote, self._quoting.escape
        fields: list[str] = []
        field, quoted, begun, taken = "", False, False, -1
        for found in self._tokens.finditer(line):
            token, at = found[0], found.start()
            following = line[at + 1 : at + 2]
            if at == taken:
                continue
            if token == escape:  # dropped, even where it escapes nothing
                if (quoted or begun) and following in (quote, escape):
                    field += following
                    taken = at + 1
            elif token == quote and (quoted or begun) and following == quote:
                field += quote
                taken, begun = at + 1, not begun
            elif token == quote:
                if _is_mid_field(line, at, separator):
                    if _JAVA_WHITESPACE.fullmatch(field):
                        field = ""
                    else:
                        field += quote
                quoted, begun = not quoted, not begun
            elif token == separator and not quoted:
                fields.append(field)
                field, begun = "", False
            else:
                field += token  # only this form grows a string in place
                begun = True
        if quoted and len(fields) < len(self.columns):
            raise ValueError(
                "a quote is never closed, so OpenCSVSerde would drop the rest of the line. "
                "It cannot read line breaks inside quotes. Mend the line, or set quoteChar"
            )
        return [*fields, field]


def _is_mid_field(line: str, at: int, separator: str) -> bool:
    """A quote there stays, except among the line's first three UTF-16 units."""
    is_early = at <= 2 and at + sum(letter > "\uffff" for letter in line[:at]) <= 2
    return not is_early and line[at - 1] != separator and line[at + 1 : at + 2] not in ("", separator)


SETTING = "areColumnsQuoted"
_INSIDE_QUOTES = '(?:[^"]++|"")*+'


class QuotedCsv(Delimited):
    """Delimited text that a Glue crawler marked `areColumnsQuoted`, read as CSV."""

    words = "CSV"

    def __init__(self, columns: Sequence[Column], settings: Settings) -> None:
        super().__init__(columns, settings)
        separator = self._separators[:1].decode("latin-1")
        _check(columns, settings, separator)
        self.framing = replace(self.framing, cut=self._blocks, ignored="^$")
        self._quoting = Quoting(separator, '"', '"')
        mark = literal(separator.encode())
        self._bare_null = f"(?:^|{mark}){literal(self._null)}(?:{mark}|$)"
        blanks = "" if separator == " " else " *+"
        field = f'"(?P<quoted>{_INSIDE_QUOTES})"{blanks}|(?!{blanks}")(?P<bare>[^{mark}\\r\\n]*+)'
        self._field = re.compile(f"(?:{field})(?:(?P<more>{mark})|\\Z)")
        # A quote opens only at the start of a field.
        inner = f"[^{mark}\\r\\n]"
        record = f'((?:[^"\\r\\n]++|(?<={inner})"|"{_INSIDE_QUOTES}")*+)(?:\\r\\n|\\n|\\r(?!\\Z))'
        self._record = re.compile(record.encode())

    def parse(self, lines: pa.Array, wanted: Sequence[int]) -> list[pa.Array]:
        fields = self._quoting.split(lines, self._split_record, self._bare_null)
        return [self._leaf(field_at(fields, index), self.columns[index]) for index in wanted]

    def _blocks(self, chunks: Iterable[bytes]) -> Iterator[LineBlock]:
        return gathered(self._records(chunks))

    def _records(self, chunks: Iterable[bytes]) -> Iterator[Record]:
        """A record ends at the first line break outside quotes."""
        rest, line = b"", 1
        for chunk in _ended(chunks):
            text, at = rest + chunk, 0
            while found := self._record.match(text, at):
                record, at = found[1], found.end()
                yield line, record
                line += 1 + record.count(b"\n")
            rest = text[at:]
            check_length(len(rest), f"a quote at line {line} that is never closed, or a record")
        if rest:
            raise BadLineError(line, f"a quote is never closed, in a table marked {SETTING}")

    def _split_record(self, record: str) -> list[str | None]:
        fields: list[str | None] = []
        at, null = 0, self._null.decode()
        while found := self._field.match(record, at):
            bare = found["bare"]
            fields.append(found["quoted"].replace('""', '"') if bare is None else None if bare == null else bare)
            if not found["more"]:
                return fields
            at = found.end()
        raise ValueError(
            f"field {len(fields) + 1} has text outside its quotes. Under {SETTING}, a quote inside a field is doubled"
        )


def _ended(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The line feed ends a last record that has none. After any other it makes an empty line, which is no row."""
    yield from chunks
    yield b"\n"


def _check(columns: Sequence[Column], settings: Settings, separator: str) -> None:
    why = f"in a table marked {SETTING}"
    if column := next((column for column in columns if column.nested), None):
        raise UnsupportedSettingError(f"the nested column {column.name!r} {why}")
    if not separator.isascii() or separator in '"\r\n':
        raise UnsupportedSettingError(f"the delimiter {separator!r} {why}")
    for key in ("escape.delim", "textinputformat.record.delimiter"):
        if key in settings:
            raise unsupported(settings, key, why)
    if is_on(settings, key := "serialization.last.column.takes.rest"):
        raise unsupported(settings, key, why)
