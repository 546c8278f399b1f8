"""Running a suite on a Spark frame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from icelift.core.results.verification import Expectation
from icelift.spark import sql
from icelift.verification.expectations.outcomes import outcome
from icelift.verification.expectations.suite import Suite, great_expectations

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ORDERS = ("expect_column_values_to_be_increasing", "expect_column_values_to_be_decreasing")


def run_suite(suite: Suite, frame: DataFrame, *, samples: int) -> tuple[Expectation, ...]:
    """One outcome for each expectation, in the suite's order. The frame's session must be in UTC."""
    with great_expectations():
        from icelift.verification.expectations.validation import is_aggregate, validate

        rules = dict(enumerate(suite.rules))
        aggregates = {n: rule for n, rule in rules.items() if is_aggregate(rule)}
        orders = {n: rule for n, rule in rules.items() if rule.kind in _ORDERS}
        others = {n: rule for n, rule in rules.items() if n not in aggregates and n not in orders}
        # For values that come to Python, where PySpark would give an instant in the machine's time zone.
        zoneless = _retyped(frame, "timestamp", "timestamp_ntz")
        answers = validate(others, frame, 0) | validate(aggregates, zoneless, 0)
        if orders:  # GX cannot subtract zoneless times
            answers |= validate(orders, _retyped(frame, "timestamp_ntz", "timestamp"), 0)
        # Samples cost a scan each, so they are sought only where there are some.
        broken = {n: rules[n] for n, a in answers.items() if not a.passed and a.details.get("unexpected_count")}
        sampled = validate(broken, zoneless, samples) if samples else {}
    return tuple(outcome(rule, answers[n], sampled.get(n), values=samples > 0) for n, rule in rules.items())


def _retyped(frame: DataFrame, old: str, new: str) -> DataFrame:
    from pyspark.sql.types import StructType

    schema = StructType.fromJson(_replaced(frame.schema.jsonValue(), old, new))
    if schema == frame.schema:
        return frame
    return frame.select(*(frame[sql.name(f.name)].cast(f.dataType).alias(f.name) for f in schema))


def _replaced(spark_type: Any, old: str, new: str) -> Any:
    if isinstance(spark_type, list):
        return [_replaced(part, old, new) for part in spark_type]
    if isinstance(spark_type, dict):
        return {k: part if k in ("name", "metadata") else _replaced(part, old, new) for k, part in spark_type.items()}
    return new if spark_type == old else spark_type
