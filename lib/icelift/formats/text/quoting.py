"""Splitting in Arrow the CSV lines on which all dialects agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from icelift.formats.text.arrays import literal, mismatches, positions, split_each


@dataclass(frozen=True)
class Quoting:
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
