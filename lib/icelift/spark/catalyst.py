"""What only Catalyst, Spark's planner, can say of a query, an expression or a schema."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from icelift.spark.internals import java_frame, java_session, jvm_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType


def is_deterministic(frame: DataFrame) -> bool:
    return bool(_analyzed(frame).deterministic())


def reads_the_clock(frame: DataFrame) -> bool:
    """As `current_timestamp()` and its kin do, which Spark counts as deterministic."""
    return bool(_analyzed(frame).containsPattern(_patterns(frame).CURRENT_LIKE()))


def is_row_by_row(frame: DataFrame, base: DataFrame) -> bool:
    """Whether the frame gives one row for each of the base's, with no aggregate or subquery."""
    plan = _analyzed(frame)
    is_projection = plan.nodeName() == "Project" and plan.child().equals(_analyzed(base))
    return bool(is_projection and not plan.containsPattern(_patterns(frame).PLAN_EXPRESSION()))


def conjuncts(spark: SparkSession, condition: str) -> Iterator[str]:
    """The parts that AND joins, as SQL. Not every node can print itself, and such a part is left out."""
    pending = [java_session(spark).sessionState().sqlParser().parseExpression(condition)]
    while pending:
        node = pending.pop()
        if node.nodeName() == "And":
            pending += [node.left(), node.right()]
        else:
            with suppress(Exception):
                yield node.sql()


def as_nullable(spark: SparkSession, schema: StructType) -> StructType:
    nullable = java_session(spark).parseDataType(schema.json()).asNullable()
    return schema.fromJson(json.loads(nullable.json()))


def drop_temp_view(spark: SparkSession, name: str) -> None:
    """PySpark's own would also take the view's frame out of the cache."""
    java_session(spark).sessionState().catalog().dropTempView(name)


def _analyzed(frame: DataFrame) -> Any:
    return java_frame(frame).queryExecution().analyzed()


def _patterns(frame: DataFrame) -> Any:
    return jvm_of(frame.sparkSession).org.apache.spark.sql.catalyst.trees.TreePattern
