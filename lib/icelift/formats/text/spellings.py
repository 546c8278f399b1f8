"""The ways in which engines spell numbers and booleans, brought to the one way that a strict cast takes.

Junk that the engine would read as null, or only with a loss, must fail that cast too, so that it is reported.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyarrow as pa

from icelift.core.columns import FLOATS, INTEGERS, NUMBERS, TEMPORAL, Column, Kind
from icelift.formats.text.arrays import as_strings, mended, mismatches, null_where

BLANKS = "".join(map(chr, range(33)))  # what Java trims
_MARK = "?"
_WHOLE = "0|-?[1-9][0-9]*"
_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LENIENT_NUMBER = r"[+-]?(?:[\d.]+(?:e[+-]?\d+)?[df]?|0x[^p]*p.*|inf|infinity|nan)"
_SPARK_MAY_ACCEPT = {
    Kind.BOOLEAN: re.compile("t|true|y|yes|1|f|false|n|no|0", re.IGNORECASE),
    **dict.fromkeys(NUMBERS, re.compile(_LENIENT_NUMBER, re.IGNORECASE)),
    **dict.fromkeys(TEMPORAL, re.compile(r"[+-]?\d{4,}(?:-\d.*)?", re.DOTALL)),
}


class Spelling(NamedTuple):
    """How a dialect writes the values of one type."""

    plain: str  # a pattern for the text that is right as it is
    respell: Callable[[str], str | None] = lambda _: None  # for other text; None where it is no value
    null_word: bool = True  # whether the word null, which Sqoop writes for a missing value, is one


Spellings = Mapping[Kind, Spelling]


def spoiled(text: str, kind: Kind) -> str:
    """Junk as it is, but with a mark before it if Spark's cast might take it for a value."""
    accepts = _SPARK_MAY_ACCEPT.get(kind)
    return _MARK + text if accepts and accepts.fullmatch(text.strip(BLANKS + "\x7f")) else text


def is_null_word(text: str) -> bool:
    return text.strip(BLANKS).lower() == "null"


def leaf_text(values: pa.Array, column: Column, spellings: Spellings) -> pa.Array:
    """Binary values as a column of strings, or of text that stands for values of the column's type."""
    if column.kind is Kind.STRING:
        return as_strings(values, column)
    if column.kind is Kind.VOID:
        return pa.nulls(len(values), pa.string())
    spelling = spellings.get(column.kind, Spelling("[ -~]*"))

    def mend(raw: bytes) -> str | None:
        text = raw.decode(errors="backslashreplace")
        if respelled := spelling.respell(text):
            return respelled
        return None if spelling.null_word and is_null_word(text) else spoiled(text, column.kind)

    values = null_where(values, b"")
    return as_strings(mended(values, mismatches(values, spelling.plain), mend), column)


def integers(*, zero_fraction: bool = False, hexadecimal: bool = False) -> Spellings:
    form = re.compile(r"([+-]?)0*([0-9]{1,19})" + (r"(?:\.0*)?" if zero_fraction else ""))

    def respell(text: str) -> str | None:
        if hexadecimal and re.fullmatch("0[xX][0-9a-fA-F]{1,16}", text):
            return str(int(text, 16))
        return str(int(found[1] + found[2])) if (found := form.fullmatch(text)) else None

    return dict.fromkeys(INTEGERS, Spelling(_WHOLE, respell))


def floats(special: Mapping[str, str] | None = None) -> Spellings:
    """As Java parses them."""

    def respell(text: str) -> str | None:
        if special and text in special:
            return special[text]
        text = text.strip(BLANKS)
        if found := re.fullmatch(f"({_NUMBER})[dDfF]?|[+-]?(NaN)|\\+?(-?Infinity)", text):
            return found[1] or found[2] or found[3]
        return None

    plain = "" if any(re.fullmatch(_NUMBER, text) for text in special or ()) else _NUMBER
    return dict.fromkeys(FLOATS, Spelling(plain, respell))


def decimals(clean: Callable[[str], str] = str) -> Spellings:
    return {Kind.DECIMAL: Spelling(_NUMBER, lambda text: clean(text) if re.fullmatch(_NUMBER, clean(text)) else None)}


def booleans(*, extended: bool = False, null_word: bool = True) -> Spellings:
    """`null_word` is off for the JSON SerDes, which read any string but true as false."""
    words = {"true": "true", "false": "false"}
    if extended:
        words |= {"t": "true", "1": "true", "f": "false", "0": "false"}
    return {Kind.BOOLEAN: Spelling("true|false", lambda text: words.get(text.lower()), null_word)}


def hive_binary(raw: bytes) -> bytes:
    """Hive decodes whatever has only the letters of base64, however ill-formed, and keeps the rest as it is."""
    if not re.fullmatch(rb"[A-Za-z0-9+/_= \t\r\n-]*", raw):
        return raw
    letters = b"".join(raw.partition(b"=")[0].split())
    return base64.urlsafe_b64decode((letters[:-1] if len(letters) % 4 == 1 else letters) + b"==") or raw
