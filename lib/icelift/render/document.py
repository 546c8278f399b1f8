"""What a report looks like, whether in a terminal or on a page.

Whatever is marked `detail` is on the page only. All text is plain: each renderer escapes it in its own way.

A message is shortened and wrapped so that what may be pasted from it stays whole.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

Tone = Literal["good", "fair", "bad", "plain", "code"]

# A flag with its value as a shell takes it, and a quoted name or value of SQL.
_PASTED = r"""--[a-z0-9-]+ (?:'[^']*'|"[^"]*"|[^\s'"])+|`[^`]*`|(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)"""
_WORD = re.compile(rf"(?:{_PASTED}|\S)+")


@dataclass(frozen=True)
class Cell:
    """One value. A tone makes it a badge, or code."""

    text: str
    number: float | None = None  # that it is sorted by
    tone: Tone | None = None
    anchor: str | None = None  # of the section that it links to
    detail: bool = False


@dataclass(frozen=True)
class Row:
    """A row of a table. If its cells are too long for a terminal's columns, `lines` tell it there."""

    cells: tuple[Cell, ...]
    lines: tuple[str, ...] = ()
    detail: bool = False


def row(*cells: Cell | str, lines: Iterable[str] = (), detail: bool = False) -> Row:
    return Row(tuple(Cell(cell) if isinstance(cell, str) else cell for cell in cells), tuple(lines), detail)


@dataclass(frozen=True)
class Limit:
    """How much of a table a terminal shows."""

    most: int
    rest: str = "more, which --report FILE lists"  # follows the count of what was left out
    of: Literal["rows", "lines"] = "rows"
    cell_width: int | None = None  # for all but the first column


@dataclass(frozen=True)
class Facts:
    """Labels with their values. An empty label continues the one above."""

    kind: ClassVar = "facts"
    rows: Sequence[tuple[str, str]]
    _: KW_ONLY
    title: str = ""
    most: int | None = None  # that a terminal shows
    detail: bool = False


@dataclass(frozen=True)
class Table:
    """Rows under a head."""

    kind: ClassVar = "table"
    head: Sequence[str]
    rows: Sequence[Row]
    _: KW_ONLY
    title: str = ""
    hint: str = ""  # follows the title in a terminal, to say where there is more
    limit: Limit | None = None
    detail_head: bool = False
    detail_columns: Sequence[str] = ()
    detail: bool = False


@dataclass(frozen=True)
class Message:
    """A finding, in full and as short as a terminal's reader needs it."""

    severity: Cell
    code: str
    text: str
    short_text: str
    detail: bool = False


@dataclass(frozen=True)
class Findings:
    """Messages, the gravest first."""

    kind: ClassVar = "findings"
    title: ClassVar = "Findings"
    rows: Sequence[Message]
    _: KW_ONLY
    detail: bool = False

    @property
    def table(self) -> Table:
        rows = [row(message.severity, message.code, message.text) for message in self.rows]
        return Table(("severity", "code", "message"), rows, title=self.title)


@dataclass(frozen=True)
class Chart:
    """A bar for each label."""

    kind: ClassVar = "chart"
    detail: ClassVar = True
    rows: Sequence[tuple[str, Cell]]
    _: KW_ONLY
    title: str

    @property
    def largest(self) -> float:
        return max(cell.number or 0 for _, cell in self.rows) or 1


@dataclass(frozen=True)
class Text:
    """Lines of prose, or of code to paste."""

    kind: ClassVar = "text"
    rows: Sequence[str]
    _: KW_ONLY
    title: str = ""
    is_code: bool = False
    detail: bool = False


Block = Facts | Table | Findings | Chart | Text


@dataclass(frozen=True)
class Section:
    """Blocks that belong together. One without rows is not shown, nor is a section that has no other."""

    blocks: Sequence[Block]
    _: KW_ONLY
    title: str = ""
    badge: Cell | None = None
    anchor: str | None = None  # marks one of many, which the page puts last and a notebook folds
    detail_title: bool = False  # the titles of the blocks then are the terminal's headings
    detail: bool = False


@dataclass(frozen=True)
class Document:
    """A whole report. The result and the outcome open a page, and close a terminal's output."""

    title: str
    status: Cell
    sections: Sequence[Section]
    result: Facts
    outcome: str | None = None
    error: str | None = None
    payload: str | None = None  # what the command was run to get, for a pipe
    next_step: Text | None = None  # code to paste


def shortened(message: str, source: str | None) -> str:
    """Paths start from the source, for a reader who knows which that is."""
    pattern = rf"({_PASTED})|(?<![\w/]){re.escape(source)}/" if source else None
    return re.sub(pattern, lambda found: found[1] or "", message) if pattern else message


def wrapped(message: str, width: int) -> list[str]:
    """A break inside quotes would become part of the value."""
    lines: list[str] = []
    for word in _WORD.findall(message):
        if lines and len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
