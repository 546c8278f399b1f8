"""The options that are lists: partitioning, sort order, casts, renames and computed columns."""

from __future__ import annotations

import re
from dataclasses import dataclass

from icelift.core.columns import Column, Path
from icelift.core.errors import UsageError
from icelift.core.syntax import Scanner, show_path
from icelift.core.type_syntax import read_type

_SIZED = ("bucket", "truncate")
_TRANSFORMS = ("identity", "year", "month", "day", "hour", "void", *_SIZED)
_ALIASES = {"years": "year", "months": "month", "days": "day", "date": "day", "hours": "hour", "date_hour": "hour"}
_BARE_TEXT = re.compile(r"(?:[^,]|,(?!\s*[\w.-]+\s*=))*")
_PROPERTY_KEY = re.compile(r"[^=,\s]+")
_STORED_TRANSFORM = re.compile(r"(identity|year|month|day|hour|bucket|truncate)(?:\[(\d+)\])?")


@dataclass(frozen=True)
class Term:
    """A column under an Iceberg transform."""

    path: Path
    transform: str = "identity"
    width: int | None = None

    @classmethod
    def stored(cls, path: Path | None, transform: object) -> Term | None:
        """As a table's metadata spells it. None if its column is gone, or its transform is not known."""
        known = _STORED_TRANSFORM.fullmatch(str(transform))
        return cls(path, known[1], int(known[2]) if known[2] else None) if path and known else None

    def __str__(self) -> str:
        if self.transform == "identity":
            return show_path(self.path)
        return f"{self.transform}({f'{self.width}, ' if self.width else ''}{show_path(self.path)})"


@dataclass(frozen=True)
class SortTerm:
    term: Term
    descending: bool = False
    nulls_first: bool = True

    @property
    def order(self) -> str:
        return f"{'desc' if self.descending else 'asc'} nulls {'first' if self.nulls_first else 'last'}"

    def __str__(self) -> str:
        return f"{self.term} {self.order}"


def read_term(scanner: Scanner) -> Term:
    path = scanner.path()
    if not scanner.accept("("):
        return Term(path)
    word = ".".join(path).lower()
    transform = _ALIASES.get(word, word)
    if transform not in _TRANSFORMS:
        raise UsageError(f"{word}(...) is no Iceberg transform. Use one of: {', '.join(_TRANSFORMS)}.")
    width = scanner.optional_number() if transform in _SIZED else None
    if width is not None:
        scanner.expect(",")
    path = scanner.path()
    if transform in _SIZED and width is None and scanner.accept(","):
        width = scanner.number()
    scanner.expect(")")
    if transform in _SIZED and not (width and width < 2**31):
        raise UsageError(f"{transform} needs a positive 32-bit number, as in {transform}(16, {show_path(path)}).")
    return Term(path, transform, width)


def read_sort_term(scanner: Scanner) -> SortTerm:
    term = read_term(scanner)
    descending = scanner.accept("asc", "desc") == "desc"
    nulls = scanner.accept("nulls first", "nulls last")
    return SortTerm(term, descending, nulls == "nulls first" if nulls else not descending)


def read_cast(scanner: Scanner) -> tuple[Path, Column]:
    path = scanner.path()
    scanner.accept("::", ":", "=", "as")
    return path, read_type(scanner, path[-1])


def read_rename(scanner: Scanner) -> tuple[Path, str]:
    path = scanner.path()
    scanner.accept(":", "=", "as", "to")
    return path, scanner.name()


def read_computed(scanner: Scanner) -> tuple[str, str]:
    name = scanner.name()
    scanner.expect("=")
    return name, scanner.sql()


def read_property(scanner: Scanner) -> tuple[str, str]:
    """`key=value`. A comma belongs to the value unless another `key=` follows it."""
    key = scanner.match(_PROPERTY_KEY) or scanner.fail("key=value")
    scanner.expect("=")
    value = scanner.quoted("'\"")
    if value is None:
        value = bare[0].strip() if (bare := scanner.match(_BARE_TEXT)) else ""
    return key[0], value
