"""What one read of a file's footer tells the planner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from icelift.core.columns import Column
from icelift.core.findings import Code
from icelift.core.values import Value


class Hazard(NamedTuple):
    """A reason not to register a file."""

    code: Code
    column: str | None = None
    detail: str = ""


@dataclass(frozen=True)
class Layout:
    """All that files must share to be decided, and read, together."""

    format: str
    columns: tuple[Column, ...]
    hazards: tuple[Hazard, ...] = ()  # those that hold whatever the table looks like
    needs_arrow: bool = False
    julian_dates: bool = False
    julian_int96: bool = False


class Statistics(NamedTuple):
    """One leaf column over all row groups. None is unknown; bounds are given only where they are certain."""

    size: int
    values: int
    nulls: int | None
    nans: int | None
    lower: Value | None
    upper: Value | None

    @property
    def all_null(self) -> bool:
        return self.nulls == self.values


class Doubt(NamedTuple):
    """Bounds of one column chunk that only its values can confirm."""

    leaf: int
    row_group: int
    lower: bytes
    upper: bytes


class Footer(NamedTuple):
    layout: Layout
    rows: int
    leaves: tuple[Statistics, ...]  # in the order of the layout's scalar columns, depth first
    split_offsets: tuple[int, ...]
    doubts: tuple[Doubt, ...] = ()


class UnusableFileError(Exception):
    """Raised with a code and the words that follow the file's name in the finding."""

    def __init__(self, code: Code, complaint: str, column: str | None = None) -> None:
        super().__init__(code, complaint, column)
        self.code = code
        self.complaint = complaint
        self.column = column
