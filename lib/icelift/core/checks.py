"""What a reconciliation compares, how much difference it accepts, and how much data it may show."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from icelift.core import sql_text
from icelift.core.columns import Path
from icelift.core.errors import UsageError
from icelift.core.option_model import Form, OptionModel, flag_of, option, same_named
from icelift.core.option_types import (
    COLUMNS,
    PYTHON_LIST,
    PYTHON_PATHS,
    File,
    filled,
    items,
    number,
    path_or_text,
    texts,
    whole_number,
)

_MAX_SAMPLES = 1000
_FOR_SENSITIVE_DATA = ("off", "none", "false")
_GATED = ("run", "sync", "verify", "shadow reconcile")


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


def _amount(value: object, label: str, example: str) -> tuple[float, bool]:
    """With whether it was a percentage, which is given as a fraction."""
    text = str(value).strip()
    try:
        amount = float(text.removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise UsageError(f"{label}: {value!r} is not a number of 0 or more. Give it as in {example}.")
    return (amount / 100, True) if text.endswith("%") else (amount, False)


def _tolerance(value: object, label: str) -> Tolerance:
    amount, is_relative = _amount(value, label, "0.001, or 0.01% of the value")
    return Tolerance(relative=amount) if is_relative else Tolerance(absolute=amount)


def _divergence(value: object, label: str) -> float:
    amount, is_percentage = _amount(value, label, "0.01%")
    if amount and not is_percentage:
        raise UsageError(f"{label}: {value!r} could be a fraction, a percentage or rows. Give it as in 0.01%.")
    if amount >= 1:
        raise UsageError(f"{label} must be below 100%, or an empty table would pass.")
    return amount


def _samples(value: object, label: str) -> int:
    return 0 if str(value).lower() in _FOR_SENSITIVE_DATA else whole_number(value, label, 0, _MAX_SAMPLES)


def _expressions(value: object, label: str) -> str:
    return ", ".join(texts(value, label))


def _queries_or_files(value: object, label: str) -> tuple[str | os.PathLike[str], ...]:
    return tuple(path_or_text(item, label) for item in items(value))


SqlCondition = Annotated[str, filled(Form(_expressions, "CONDITION", is_code=True))]
_Expressions = Annotated[str, filled(Form(_expressions, "SQL", PYTHON_LIST, is_list=True, is_code=True))]
_Queries = Annotated[
    tuple[str | os.PathLike[str], ...],
    filled(Form(_queries_or_files, "SQL|FILE", PYTHON_PATHS, is_list=True, is_code=True)),
]


class SampleGroup(OptionModel):
    """How much of the data a report may show."""

    section = "Expectations"

    samples: Annotated[int, Form(_samples, "NUMBER", "int | str")] = option(
        "Rows to show of each kind of fault, up to 1,000. `0` shows no values at all.",
        "That also hides each minimum, maximum and sum.",
        default="5",
        estate=_GATED,
    )


class GateGroup(SampleGroup):
    """The user's own tests of the rows."""

    section = "Expectations"

    suite: File | None = option("A Great Expectations suite that the table must pass.", estate=_GATED)
    check: _Queries | None = option(
        "A query that must find no rows, with `{table}` for the table, or a file of such queries.",
        "Give the option again for more.",
        estate=_GATED,
    )


class KeyGroup(OptionModel):
    """What tells rows apart."""

    section = "Comparison"

    key: Annotated[tuple[Path, ...], filled(COLUMNS)] | None = option(
        "The columns that identify a row. Each gets a distinct count.", estate=("verify", "shadow reconcile")
    )


class ComparisonGroup(KeyGroup):
    """What is compared, and how exactly."""

    section = "Comparison"

    where: SqlCondition | None = option(
        "Compare only the rows that meet this condition.",
        "All SQL of a comparison is Spark's, on the table's column names.",
    )
    recent: Annotated[int, number(1)] | None = option(
        "Compare only this many of the latest periods, such as days or months."
    )
    group_by: _Expressions | None = option('Compare aggregates for each of these groups: `"region, to_date(ts)"`.')
    aggregate: _Expressions | None = option(
        'The aggregates to compare: `"sum(amount), max(ts)"`.', otherwise="count(*)"
    )
    query: _Queries | None = option(
        "A query to run and time on both sides, with `{table}` for the table, or a file of such queries.",
        "Give the option again for more.",
    )
    float_tolerance: Annotated[Tolerance, Form(_tolerance, "AMOUNT", "float | str")] = option(
        "How far floats may differ: `0.001`, or `0.01%` of the value.", default="0"
    )
    max_divergence: Annotated[float, Form(_divergence, "PERCENT")] = option(
        "The share of the source's rows that may differ, such as `0.01%`.", default="0"
    )
    strict_schema: bool = option("Fail on any difference of names, types or nullability.")
    profile: bool = option("`false` leaves out each column's figures, which is quicker.", default="true")


def checks_of(values: Mapping[str, Any], read_file: Callable[[str, str], str]) -> Checks:
    """From a model's values. `read_file` gives the text of a file that an option names."""
    moment = datetime.now(UTC)

    def fragment(name: str) -> str | None:
        return sql_text.at_moment(values.get(name, ""), moment) or None

    def queries(name: str) -> tuple[str, ...]:
        found = (query for given in values.get(name, ()) for query in _queries(given, flag_of(name), read_file))
        return tuple(sql_text.at_moment(query, moment) for query in found)

    converted = {
        "key": tuple(dict.fromkeys(values.get("key", ()))),
        "where": fragment("where"),
        "group_by": fragment("group_by"),
        "aggregate": fragment("aggregate"),
        "queries": queries("query"),
        "tolerance": values.get("float_tolerance", Tolerance()),
        "rules": queries("check"),
    }
    return Checks(**same_named(Checks, values) | converted)


def _queries(given: object, flag: str, read_file: Callable[[str, str], str]) -> list[str]:
    text = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
    reads_as_name = not sql_text.names_table(text) and (text.lower().endswith(".sql") or len(text.split()) == 1)
    found = sql_text.statements(read_file(text, flag) if reads_as_name or isinstance(given, os.PathLike) else text)
    if not found:
        raise UsageError(f"{flag}: {text} holds no query. Write one, or leave the option out.")
    if other := next((query for query in found if not sql_text.names_table(query)), None):
        raise UsageError(f"{flag}: {other!r} does not read the table. Write {sql_text.TABLE} in place of its name.")
    return found
