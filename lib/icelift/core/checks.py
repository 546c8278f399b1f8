"""What a reconciliation compares, how much difference it accepts, and how much data it may show."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypedDict

from icelift.core import sql_text
from icelift.core.columns import Path
from icelift.core.errors import UsageError
from icelift.core.options import Items, choose, flag_of, listed, whole_number
from icelift.core.syntax import Scanner

_MAX_SAMPLES = 1000
_FOR_SENSITIVE_DATA = ("off", "none", "false")


class ComparisonOptions(TypedDict, total=False):
    """Keyword arguments of the comparing functions. Each is the command-line flag of the same name."""

    key: Items
    where: str
    recent: int | str
    group_by: Items
    aggregate: Items
    query: Items
    float_tolerance: float | str
    max_divergence: str
    strict_schema: bool | str
    profile: bool | str


@dataclass(frozen=True)
class Tolerance:
    """Two floats agree if they are within either bound."""

    absolute: float = 0.0
    relative: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.absolute or self.relative)


@dataclass(frozen=True)
class Checks:
    key: tuple[Path, ...] = ()
    where: str | None = None
    recent: int | None = None
    group_by: str | None = None
    aggregate: str | None = None
    queries: tuple[str, ...] = ()
    tolerance: Tolerance = Tolerance()
    max_divergence: float = 0.0  # a fraction of the source's rows
    strict_schema: bool = False
    profile: bool = True
    samples: int = 5  # of each kind. With 0, no value from a row is shown
    rules: tuple[str, ...] = ()  # queries that must find no row

    @property
    def filters(self) -> bool:
        return bool(self.where or self.recent)

    @property
    def has_queries(self) -> bool:
        return bool(self.queries or self.group_by or self.aggregate)


def parse_checks(given: Mapping[str, Any], read_file: Callable[[str, str], str]) -> Checks:
    """`read_file` gives the text of a file that an option names."""
    given, moment = {key: value for key, value in given.items() if value is not None}, datetime.now(UTC)

    def values(key: str) -> list[object]:
        items = [given[key]] if isinstance(given.get(key), str | os.PathLike) else list(given.get(key, ()))
        if not all(str(item).strip() for item in items):  # an unset shell variable must not mean "check nothing"
            raise UsageError(f"{flag_of(key)} is empty. Give it a value, or leave the option out.")
        return items

    def texts(key: str) -> list[str]:
        return list(map(str, values(key)))

    def fragment(key: str) -> str | None:
        return sql_text.at_moment(", ".join(texts(key)), moment) or None

    def queries(key: str) -> tuple[str, ...]:
        found = (query for value in values(key) for query in _queries(value, flag_of(key), read_file))
        return tuple(sql_text.at_moment(query, moment) for query in found)

    def switch(key: str, default: bool) -> bool:
        return choose(given.get(key, default), flag_of(key), ("true", "false")) == "true"

    samples = given.get("samples", Checks.samples)
    return Checks(
        key=tuple(dict.fromkeys(listed(texts("key"), "--key", Scanner.path))),
        where=fragment("where"),
        recent=whole_number(given["recent"], "--recent", 1, 10**9) if "recent" in given else None,
        group_by=fragment("group_by"),
        aggregate=fragment("aggregate"),
        queries=queries("query"),
        tolerance=_tolerance(given.get("float_tolerance", 0)),
        max_divergence=_divergence(given.get("max_divergence", 0)),
        strict_schema=switch("strict_schema", False),
        profile=switch("profile", True),
        samples=0
        if str(samples).lower() in _FOR_SENSITIVE_DATA
        else whole_number(samples, "--samples", 0, _MAX_SAMPLES),
        rules=queries("check"),
    )


def _queries(given: object, flag: str, read_file: Callable[[str, str], str]) -> list[str]:
    text = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
    reads_as_name = not sql_text.names_table(text) and (text.lower().endswith(".sql") or len(text.split()) == 1)
    found = sql_text.statements(read_file(text, flag) if reads_as_name or isinstance(given, os.PathLike) else text)
    if not found:
        raise UsageError(f"{flag}: {text} holds no query. Write one, or leave the option out.")
    if other := next((query for query in found if not sql_text.names_table(query)), None):
        raise UsageError(f"{flag}: {other!r} does not read the table. Write {sql_text.TABLE} in place of its name.")
    return found


def _number(given: object, flag: str, example: str) -> tuple[float, bool]:
    """With whether it was a percentage, which is given as a fraction."""
    text = str(given).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise UsageError(f"{flag}: {given!r} is not a number of 0 or more. Give it as in {example}.")
    return (number / 100, True) if text.endswith("%") else (number, False)


def _tolerance(given: object) -> Tolerance:
    number, is_relative = _number(given, "--float-tolerance", "0.001, or 0.01% of the value")
    return Tolerance(relative=number) if is_relative else Tolerance(absolute=number)


def _divergence(given: object) -> float:
    number, is_percentage = _number(given, "--max-divergence", "0.01%")
    if number and not is_percentage:
        raise UsageError(f"--max-divergence: {given!r} could be a fraction, a percentage or rows. Give it as in 0.01%.")
    if number >= 1:
        raise UsageError("--max-divergence must be below 100%, or an empty table would pass.")
    return number
