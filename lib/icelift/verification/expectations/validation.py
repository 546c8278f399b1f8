"""GX's validator over a Spark frame. This module imports GX, so it is itself imported only on use.

It has no data context, which would look for config files, make a folder and become the process's current project,
and no data source, which would choose a Spark session of its own.

A rule's dates and times are put in the form in which GX compares them rightly. A time without a zone is in UTC.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from great_expectations.execution_engine.sparkdf_execution_engine import SparkDFExecutionEngine
from great_expectations.expectations.expectation import ColumnAggregateExpectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.validator.metric_configuration import MetricConfiguration
from great_expectations.validator.validator import Validator
from pyspark.errors import AnalysisException

from icelift.spark import catalyst
from icelift.verification.expectations.outcomes import ExpectationAnswer
from icelift.verification.expectations.suite import BOUNDS, SuiteRule

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_VIEW = "tmp_view"  # GX's name for the frame in a query

_COMPARED_IN_PYTHON = "expect_column_most_common_value_to_be_in_set"


class _QuietValidator(Validator):
    def _determine_progress_bars(self) -> bool:
        return False


class _Engine(SparkDFExecutionEngine):
    def resolve_metrics(
        self, metrics_to_resolve: Iterable[MetricConfiguration], *others: Any, **keywords: Any
    ) -> dict[Any, Any]:
        resolved: dict[Any, Any] = {}
        by_id = {}
        for metric in metrics_to_resolve:
            if _asks_for_no_samples(metric):  # which would still cost a query
                resolved[metric.id] = []
            else:
                by_id[metric.id] = _with_times_as_text(metric)
        found = super().resolve_metrics(list(by_id.values()), *others, **keywords)
        return resolved | {original: found[metric.id] for original, metric in by_id.items()}


def _asks_for_no_samples(metric: MetricConfiguration) -> bool:
    lists_samples = metric.metric_name.endswith(".unexpected_values")
    return lists_samples and not metric.metric_value_kwargs["result_format"]["partial_unexpected_count"]


def _with_times_as_text(metric: MetricConfiguration) -> MetricConfiguration:
    """Spark reads text in the session's zone. PySpark would hand a time over in the machine's, and shift old dates."""
    if metric.metric_name != "column_values.between.condition":
        return metric
    values = {
        key: str(value) if isinstance(value, date) and not getattr(value, "tzinfo", None) else value
        for key, value in metric.metric_value_kwargs.items()
    }
    changed = MetricConfiguration(metric.metric_name, metric.metric_domain_kwargs, values)
    changed.metric_dependencies = metric.metric_dependencies
    return changed


def is_aggregate(rule: SuiteRule) -> bool:
    """Whether GX brings a figure to Python and judges it there."""
    return issubclass(get_expectation_impl(rule.kind), ColumnAggregateExpectation)


def validate(rules: Mapping[int, SuiteRule], frame: DataFrame, samples: int) -> dict[int, ExpectationAnswer]:
    """Together, so that they share scans."""
    try:
        answers = _validate(rules, frame, samples) if rules else {}
    except Exception as error:
        answers = dict.fromkeys(rules, ExpectationAnswer(passed=False, error=str(error) or type(error).__name__))
    failed = [number for number, answer in answers.items() if answer.error is not None]
    if len(failed) > 1:  # GX gives all that fail in one scan the error of the last
        for number in failed:
            answers |= validate({number: rules[number]}, frame, samples)
    return answers


def _validate(rules: Mapping[int, SuiteRule], frame: DataFrame, samples: int) -> dict[int, ExpectationAnswer]:
    engine = _Engine(spark=frame.sparkSession, persist=False)
    engine.load_batch_data("rows", frame)
    configurations = [_configuration(number, rule, frame) for number, rule in rules.items()]
    result_format = {"result_format": "BASIC", "partial_unexpected_count": samples}
    try:
        results: list[Any] = _QuietValidator(engine).graph_validate(configurations, {"result_format": result_format})
    finally:
        if any("query" in key for rule in rules.values() for key in rule.kwargs):
            catalyst.drop_temp_view(frame.sparkSession, _VIEW)
    answers = {result.expectation_config.meta["number"]: _answer(result) for result in results}
    return {number: _with_cause(answers[number], rule, frame) for number, rule in rules.items()}


def _with_cause(answer: ExpectationAnswer, rule: SuiteRule, frame: DataFrame) -> ExpectationAnswer:
    """Some expectations meet a missing column with an IndexError."""
    if answer.error == "list index out of range" and rule.column and rule.column not in frame.columns:
        return ExpectationAnswer(passed=False, error=f'The column "{rule.column}" in BatchData does not exist')
    return answer


def _answer(result: Any) -> ExpectationAnswer:
    info = result.exception_info or {}
    failures = [info] if "raised_exception" in info else info.values()  # one, or one for each metric
    errors = [failure["exception_message"] or "it failed" for failure in failures if failure["raised_exception"]]
    return ExpectationAnswer(bool(result.success) and not errors, result.result or {}, errors[0] if errors else None)


def _configuration(number: int, rule: SuiteRule, frame: DataFrame) -> ExpectationConfiguration:
    kwargs = _rule_arguments(rule, lambda: _type_of(frame, rule.column), aggregate=is_aggregate(rule))
    return ExpectationConfiguration(rule.kind, kwargs, meta={"number": number})


def _type_of(frame: DataFrame, column: str | None) -> str | None:
    try:
        return frame.select(column).schema[0].dataType.typeName() if column else None
    except AnalysisException:  # GX will say what is wrong with the name
        return None


_PARSERS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "timestamp_ntz": lambda text: _in_utc(datetime.fromisoformat(text)),
    "decimal": Decimal,
}


def _rule_arguments(rule: SuiteRule, column_type: Callable[[], str | None], *, aggregate: bool) -> dict[str, Any]:
    kwargs = dict(rule.kwargs)
    times = {key: kwargs[key] for key in BOUNDS if isinstance(kwargs.get(key), date)}
    if any(isinstance(bound, datetime) for bound in times.values()):
        # Zoneless bounds reach Spark as text, which beside a date would lose its time of day.
        zone = UTC if not aggregate and column_type() == "date" else None
        kwargs |= {key: _in_utc(bound).replace(tzinfo=zone) for key, bound in times.items()}
    if rule.kind == _COMPARED_IN_PYTHON and (parse := _PARSERS.get(column_type() or "")):
        kwargs["value_set"] = [parse(str(value)) for value in kwargs["value_set"] or ()]
    return kwargs


def _in_utc(bound: date) -> datetime:
    if not isinstance(bound, datetime):
        return datetime.combine(bound, time())
    return bound.astimezone(UTC).replace(tzinfo=None) if bound.tzinfo else bound
