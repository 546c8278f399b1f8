"""What every text format provides, and the settings that several of them share."""

from __future__ import annotations

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from icelift.core.columns import Column
from icelift.formats.text.lines import Framing, LineBlock, read_blocks

Settings = Mapping[str, str]
_JAVA_ENCODINGS = {"windows-31j": "cp932", "windows-874": "cp874", "windows-949": "cp949", "windows-950": "cp950"}
_ASCII = bytes(range(128))


class UnsupportedSettingError(Exception):
    """Raised with the words that name the setting."""


def unsupported(settings: Settings, key: str, why: str = "") -> UnsupportedSettingError:
    return UnsupportedSettingError(f"{key}={settings[key]!r}" + (f" ({why})" if why else ""))


class Dialect(ABC):
    """How one table's lines become rows. Making one raises UnsupportedSettingError."""

    words: str  # the format, as a finding names it
    framing: Framing
    encoding: str
    has_multirow_lines = False  # if so, `count` must look inside them

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[LineBlock]:
        return read_blocks(chunks, self.framing)

    def count(self, lines: pa.Array) -> int:
        return len(lines)

    @abstractmethod
    def parse(self, lines: pa.Array, wanted: Sequence[int]) -> list[pa.Array]:
        """The columns at these positions. A ValueError must come from one line, whatever lines are beside it."""


def is_on(settings: Settings, key: str, default: bool = False) -> bool:
    return settings[key].lower() == "true" if key in settings else default


def encoding_of(settings: Settings, *keys: str) -> str:
    """Python's name for it. Lines are cut before they are decoded, so it must extend ASCII."""
    key = next((key for key in keys if key in settings), None)
    if key is None:
        return "utf-8"
    name = settings[key].strip().lower().removeprefix("x-")
    name = _JAVA_ENCODINGS.get(name, name)
    try:
        extends_ascii = _ASCII.decode(name, "replace") == _ASCII.decode()
    except (LookupError, ValueError):
        raise unsupported(settings, key, "an unknown encoding") from None
    if not extends_ascii:
        raise unsupported(settings, key, "an encoding that does not extend ASCII")
    return codecs.lookup(name).name


def hive_framing(settings: Settings) -> Framing:
    if settings.get("line.delim", "\n") not in ("\n", "10", "\r\n", "\r", ""):
        raise unsupported(settings, "line.delim")
    return Framing(
        delimiter=settings.get("textinputformat.record.delimiter", "").encode() or None,
        header=_line_count(settings, "skip.header.line.count"),
        footer=_line_count(settings, "skip.footer.line.count"),
    )


def _line_count(settings: Settings, key: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}", settings.get(key, "0")):
        raise unsupported(settings, key, "not a number of lines")
    return int(settings.get(key, "0"))
