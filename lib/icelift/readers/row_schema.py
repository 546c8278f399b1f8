"""The table's columns, and all that it takes to get their values from a source file.

That includes the types of the user's `--compute` expressions, of which some kinds cannot be verified.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from icelift.core.columns import Column, Kind, optional, walk
from icelift.core.errors import UsageError
from icelift.core.spark_types import column_of
from icelift.core.values import Value, parse_value
from icelift.spark import catalyst, failures, sql
from icelift.spark.session import Engine


@dataclass(frozen=True)
class Computed:
    """A column that the user's SQL gives."""

    sql: str
    result: Column  # the expression's own type, under the name of the table's column

    def named(self, name: str) -> Computed:
        return Computed(self.sql, replace(self.result, name=name))


@dataclass(frozen=True)
class Shape:
    """The table's columns, and how their values come from a source file."""

    columns: tuple[Column, ...]
    computed: tuple[Computed, ...] = ()
    inputs: tuple[Column, ...] = ()  # source columns, under the names by which expressions refer to them
    source_timezone: str = "UTC"
    truncate_nanoseconds: bool = False

    def folder_value(self, text: str | None, column: Column) -> Value | None:
        """Null for text that the column cannot hold: planning has refused that, unless nulls were allowed."""
        try:
            return None if text is None else parse_value(text, column, self.source_timezone)
        except ValueError:
            return None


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
