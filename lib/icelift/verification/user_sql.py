"""Running a user's SQL on a frame: it may only read, and must give the same answer each time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from icelift.core import sql_text
from icelift.core.columns import Column, Kind
from icelift.core.errors import UsageError
from icelift.core.results.verification import Expectation
from icelift.spark import catalyst, failures
from icelift.verification.labels import as_text, shown

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_VIEW = "icelift_table"


def ask(rows: DataFrame, query: str, flag: str) -> DataFrame:
    spark, text = rows.sparkSession, sql_text.on_table(query, _VIEW)
    with _explaining_mistakes(flag):
        rows.createOrReplaceTempView(_VIEW)
        # Spark runs any other statement as soon as it is given one, and only a query can begin with a bracket.
        return spark.sql(f"({text}\n)")


def check_repeatable(answer: DataFrame, flag: str) -> None:
    if not catalyst.is_deterministic(answer):
        raise UsageError(f"{flag} gives another result on each run, so the two sides cannot be compared by it.")


def filtered(rows: DataFrame, condition: str, flag: str) -> DataFrame:
    with _explaining_mistakes(flag):
        return rows.where(condition)


@contextmanager
def _explaining_mistakes(flag: str) -> Iterator[None]:
    def explain(error: Exception) -> Exception:
        cause = str(error).strip().splitlines()[0].split(" SQLSTATE")[0].split("; line ")[0].replace(_VIEW, "table")
        return UsageError(f"{flag}: {cause.rstrip('.')}. Write Spark SQL that only reads, over the table's columns.")

    with failures.explained_by(explain):
        yield


@contextmanager
def blaming(flag: str, *, shows_values: bool) -> Iterator[None]:
    """A division by zero in the user's SQL says nothing about either side's files."""
    try:
        yield
    except Exception as error:
        if not (failures.is_spark_failure(error) and failures.is_bad_value(error)):
            raise
        cause = f": {failures.root_cause(error)}" if shows_values else ""
        raise UsageError(f"{flag} fails on a value{cause}. Mend it, with try_cast or try_divide for example.") from None


def run_rule(rows: DataFrame, query: str, samples: int) -> Expectation:
    """`--check`: a query for the rows that must not exist."""
    answer = ask(rows, query, "--check")
    with blaming("--check", shows_values=samples > 0):
        count = answer.count()
        first = answer.limit(samples).selectExpr(shown("to_json(struct(*))", Column("", Kind.STRING)))
        examples = tuple(str(as_text(text)) for (text,) in first.collect()) if count and samples else ()
    return Expectation(f"The check {' '.join(query.split())!r}", not count, unexpected=count, samples=examples)
