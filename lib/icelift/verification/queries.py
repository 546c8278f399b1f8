"""Grouped aggregates and the user's own SQL, run and timed on both sides."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from icelift.core.checks import Checks, Tolerance
from icelift.core.columns import Column, Kind, fold, optional, walk
from icelift.core.results.verification import QueryComparison
from icelift.core.spark_types import column_of
from icelift.core.sql_text import TABLE
from icelift.spark import frames, sql
from icelift.verification.row_diff import Pairer, Sides, explain
from icelift.verification.scan import NO_PARTITION, PARTITION
from icelift.verification.user_sql import ask, blaming, check_repeatable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROUNDING = 1e-9  # Spark adds floats in no fixed order, so equal rows give sums that differ in the last digits


class Query(NamedTuple):
    """SQL whose answer must be the same on both sides."""

    text: str
    flag: str
    keys: int = 0  # how many of its first columns tell its rows apart


class QuerySide(NamedTuple):
    """The rows of the source or of the table, and how to explain a failure to read them."""

    rows: DataFrame
    explaining_failures: Callable[[], AbstractContextManager[None]]


def queries_of(checks: Checks, rows: DataFrame) -> list[Query]:
    """Tries each on `rows` without running it, so that a mistake shows before hours of scanning."""
    queries = [Query(text, "--query") for text in checks.queries]
    if checks.group_by or checks.aggregate:
        groups = f"{checks.group_by}, " if checks.group_by else ""
        keys = len(ask(rows, f"select {checks.group_by} from {TABLE}", "--group-by").columns) if groups else 0
        text = f"select {groups}{checks.aggregate or 'count(*)'} from {TABLE}{' group by all' if groups else ''}"
        queries.insert(0, Query(text, "--aggregate", keys))
    for query in queries:
        check_repeatable(ask(rows, query.text, query.flag), query.flag)
    return queries


def compare_query(query: Query, source: QuerySide, table: QuerySide, checks: Checks) -> QueryComparison:
    with ExitStack() as cleanup:
        answers, seconds = [], []
        for side in (source, table):
            answer, started = _plain(ask(side.rows, query.text, query.flag)), time.monotonic()
            with side.explaining_failures(), blaming(query.flag, shows_values=checks.samples > 0):
                answers.append(frames.kept(answer, cleanup))
            seconds.append(round(time.monotonic() - started, 3))
        columns = _columns_of(answers[0])
        tolerance = Tolerance(max(checks.tolerance.absolute, _ROUNDING), max(checks.tolerance.relative, _ROUNDING))
        key = tuple(path for path, _ in walk(columns[: query.keys], into_collections=False))
        pairer = Pairer(columns, key, tolerance, cleanup)
        pairer = replace(pairer, key=tuple(path for path, _ in pairer.cells if path in key))
        sides = Sides(*(answer.selectExpr("*", f"{NO_PARTITION} as {PARTITION}") for answer in answers))
        result = QueryComparison(query.text, True, answers[0].count(), answers[1].count(), seconds[0], seconds[1])
        if (surplus := pairer.surplus(sides)).isEmpty():
            return result
        found = explain(pairer, pairer.outcomes(sides, surplus), checks.samples, lambda _: "")
        return replace(result, equal=not found.total.differing, rows=found.total, samples=found.samples)


def _columns_of(answer: DataFrame) -> tuple[Column, ...]:
    return optional(column_of("", answer.schema.jsonValue())).children


def _plain(answer: DataFrame) -> DataFrame:
    """With names that differ, and with text for the types that a table cannot have, such as intervals."""
    answer = answer.toDF(*_distinct(answer.columns))

    def value(column: Column) -> str:
        name, odd = (
            sql.name(column.name),
            any(c.kind in (Kind.UNSUPPORTED, Kind.INTERVAL, Kind.VOID) for _, c in walk([column])),
        )
        return f"cast({name} as string) as {name}" if odd else name

    return answer.selectExpr(*map(value, _columns_of(answer)))


def _distinct(names: list[str]) -> Iterator[str]:
    seen = set()
    for position, name in enumerate(names, 1):
        yield f"{name} #{position}" if fold(name) in seen else name
        seen.add(fold(name))
