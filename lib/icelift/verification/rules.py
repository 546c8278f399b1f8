"""`--check`: a query for the rows that must not exist."""

from __future__ import annotations

from typing import TYPE_CHECKING

from icelift.core.columns import Column, Kind
from icelift.core.results.verification import Expectation
from icelift.verification.labels import as_text, shown
from icelift.verification.user_sql import ask, blaming

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def run_rule(rows: DataFrame, query: str, samples: int) -> Expectation:
    answer = ask(rows, query, "--check")
    with blaming("--check", shows_values=samples > 0):
        count = answer.count()
        first = answer.limit(samples).selectExpr(shown("to_json(struct(*))", Column("", Kind.STRING)))
        examples = tuple(str(as_text(text)) for (text,) in first.collect()) if count and samples else ()
    return Expectation(f"The check {' '.join(query.split())!r}", not count, unexpected=count, samples=examples)
