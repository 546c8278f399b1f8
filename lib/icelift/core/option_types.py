"""The kinds of value that options take, as text from the command line or a file, or as Python's own values."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from icelift.core import clauses
from icelift.core.clauses import SortTerm, Term
from icelift.core.columns import Column, Path
from icelift.core.errors import UsageError
from icelift.core.option_model import Form, choose
from icelift.core.syntax import Scanner, show_name, show_path
from icelift.core.units import format_duration, format_size, parse_duration, parse_size, percent

T = TypeVar("T")

PYTHON_LIST = "str | Sequence[str]"
PYTHON_PATH = "str | PathLike[str]"
PYTHON_PATHS = f"{PYTHON_PATH} | Sequence[{PYTHON_PATH}]"
PYTHON_DURATION = "timedelta | float | str"
_MOST = 10**9


def text(value: object, label: str) -> str:
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise UsageError(f"{label} takes text, and was given {_kind_of(value)}.")
    return str(value)


def path_or_text(value: object, label: str) -> str | os.PathLike[str]:
    """A path object stays one, since it can only mean a file."""
    return value if isinstance(value, os.PathLike) else text(value, label)


def items(value: Any) -> list[Any]:
    """A list's items, where one item may stand for the list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]


def texts(value: object, label: str) -> list[str]:
    return [text(item, label) for item in items(value)]


def listed(value: object, label: str, read: Callable[[Scanner], T]) -> tuple[T, ...]:
    return tuple(item for one in texts(value, label) for item in Scanner(one, label).items(read))


def comma_separated(value: object, label: str) -> tuple[str, ...]:
    return tuple(part.strip() for one in texts(value, label) for part in one.split(","))


def words(value: object, label: str) -> tuple[str, ...]:
    return tuple(word for one in texts(value, label) for word in one.replace(",", " ").split())


def whole_number(value: object, label: str, lowest: int, highest: int = _MOST) -> int:
    digits = str(value).strip()
    if not (digits.isdecimal() and len(digits) < 20 and lowest <= int(digits) <= highest):
        raise UsageError(f"{label}: {value!r} is not a whole number from {lowest} to {highest:,}.")
    return int(digits)


def seconds(value: Any, label: str) -> float:
    """Text needs a unit, and a number is seconds."""
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    return parse_duration(value, label, bare_seconds=not isinstance(value, str))


def empty(label: str, wanted: str = "it a value") -> UsageError:
    return UsageError(f"{label} is empty. Give {wanted}, or leave the option out.")


def filled(form: Form, wanted: str = "it a value") -> Form:
    """For an option in which an unset shell variable must not pass for "nothing" or "everything"."""

    def parse(value: object, label: str) -> Any:
        if any(not str(item).strip() for item in items(value)):
            raise empty(label, wanted)
        return form.parse(value, label)

    return replace(form, parse=parse)


def or_none(form: Form) -> Form:
    """The word `none` lifts a limit."""
    return replace(
        form,
        parse=lambda value, label: None if str(value).strip().lower() == "none" else form.parse(value, label),
        show=lambda value: "none" if value is None else form.show(value),
    )


def number(lowest: int, highest: int = _MOST) -> Form:
    return Form(lambda value, label: whole_number(value, label, lowest, highest), "NUMBER", "int | str")


def share(lowest: float, highest: float) -> Form:
    """A percentage, read as a fraction."""

    def parse(value: object, label: str) -> float:
        typed = str(value).strip()
        try:
            fraction = float(typed[:-1]) / 100 if typed.endswith("%") else math.nan
        except ValueError:
            fraction = math.nan
        if not lowest <= fraction <= highest:
            raise UsageError(f"{label}: {value!r} is not a percentage from {percent(lowest)} to {percent(highest)}.")
        return fraction

    return Form(parse, "PERCENT", show=percent)


def some_of(choices: Sequence[str]) -> Form:
    def parse(value: object, label: str) -> tuple[str, ...]:
        return tuple(choose(word, label, choices) for word in words(value, label))

    return Form(parse, "NAMES", PYTHON_LIST, tuple(choices), is_list=True)


def list_of(read: Callable[[Scanner], Any], metavar: str) -> Form:
    return Form(lambda value, label: listed(value, label, read), metavar, PYTHON_LIST, is_list=True)


def by_column(read: Callable[[Scanner], Any], metavar: str, joined: Callable[[str, str], str]) -> Form:
    """A list with one item for each column, which may also be a mapping. `joined` makes an item of one entry."""

    def entry(column: object, value: object, label: str) -> Any:
        name = text(column, label)
        quoted = name if "`" in name else show_path(tuple(name.split(".")))
        scanner = Scanner(joined(quoted, text(value, label)), label)
        item = read(scanner)
        return item if scanner.done else scanner.fail(f"one value for {name}")

    def parse(value: object, label: str) -> tuple[Any, ...]:
        if isinstance(value, Mapping):
            return tuple(entry(column, held, label) for column, held in value.items())
        return listed(value, label, read)

    return Form(parse, metavar, f"{PYTHON_LIST} | Mapping[str, str]", is_list=True, is_mapping=True)


def _kind_of(value: object) -> str:
    return f"a value of the type {type(value).__name__}"


def _positive_size(value: Any, label: str) -> int:
    if not (size := parse_size(value, label)):
        raise UsageError(f"{label} must be more than 0, as in 512MB.")
    return size


def _partitioning(value: object, label: str) -> tuple[Term, ...]:
    terms = listed(value, label, clauses.read_term)
    return () if terms == (Term(("none",)),) else terms


TEXT = Form(text, "TEXT")
FILE_SIZE = Form(_positive_size, "SIZE", "int | str", show=format_size)
COLUMNS = list_of(Scanner.path, "COLUMNS")
PARTITIONING = Form(_partitioning, "TERMS", PYTHON_LIST, is_list=True)
SORT_ORDER = list_of(clauses.read_sort_term, "TERMS")
COLUMN_TYPES = by_column(clauses.read_cast, "TYPES", lambda column, kind: f"{column}: {kind}")
RENAMES = by_column(clauses.read_rename, "OLD=NEW", lambda old, new: f"{old} = {show_name(new)}")

Text = Annotated[str, TEXT]
TableName = Annotated[str, Form(text, "TABLE")]
Source = Annotated[str | os.PathLike[str], Form(path_or_text, "PATH|TABLE", PYTHON_PATH)]
File = Annotated[str, Form(lambda value, label: os.fspath(path_or_text(value, label)), "FILE", PYTHON_PATH)]
Folder = Annotated[str, Form(lambda value, label: os.fspath(path_or_text(value, label)), "DIR", PYTHON_PATH)]
Words = Annotated[tuple[str, ...], Form(words, "NAMES", PYTHON_LIST, is_list=True)]
Size = Annotated[int, Form(parse_size, "SIZE", "int | str", show=format_size)]
FileSize = Annotated[int, FILE_SIZE]
Seconds = Annotated[float, Form(seconds, "DURATION", PYTHON_DURATION, show=format_duration)]
Columns = Annotated[tuple[Path, ...], COLUMNS]
Partitioning = Annotated[tuple[Term, ...], PARTITIONING]
SortOrder = Annotated[tuple[SortTerm, ...], SORT_ORDER]
ColumnTypes = Annotated[tuple[tuple[Path, Column], ...], COLUMN_TYPES]
Renames = Annotated[tuple[tuple[Path, str], ...], RENAMES]
