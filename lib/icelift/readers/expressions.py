"""The types of the user's `--compute` expressions, and the kinds of expression that cannot be verified."""

from __future__ import annotations

from collections.abc import Sequence

from icelift.core.columns import Column, Kind, optional, walk
from icelift.core.errors import UsageError
from icelift.core.spark_types import column_of
from icelift.spark import catalyst, failures, sql
from icelift.spark.session import Engine


def expression_type(engine: Engine, inputs: Sequence[Column], name: str, expression: str) -> Column:
    empty = engine.spark.range(1).selectExpr(*(f"{sql.null(c)} as {sql.name(c.name)}" for c in inputs))
    try:
        frame = empty.selectExpr(f"({expression}\n) as __result")
        result = frame.schema.jsonValue()["fields"][0]["type"]
    except Exception as error:
        if not failures.is_spark_failure(error):
            raise
        cause = str(error).strip().splitlines()[0].split(" SQLSTATE")[0].split(" Did you mean")[0]
        raise UsageError(f"--compute {name}: {cause} Write Spark SQL over the source's columns.") from error

    if not catalyst.is_row_by_row(frame, empty):
        raise UsageError(f"--compute {name}: an expression gives one value for one row, with no aggregate or subquery.")
    if not catalyst.is_deterministic(frame) or catalyst.reads_the_clock(frame):
        raise UsageError(
            f"--compute {name}: the expression gives another value on each run, so the table could not be verified. "
            "Use a literal, such as timestamp'2026-01-01 00:00:00', or a hash of other columns."
        )
    column = optional(column_of(name, result))
    if column.kind is Kind.VOID or any(c.kind in (Kind.UNSUPPORTED, Kind.INTERVAL) for _, c in walk([column])):
        raise UsageError(f"--compute {name}: Iceberg has no type for the result ({result}). Cast it in the expression.")
    return column
