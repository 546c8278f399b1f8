"""GX's validator over a Spark frame. This module imports GX, so it is itself imported only on use.

It has no data context, which would look for config files, make a folder and become the process's current project,
and no data source, which would choose a Spark session of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

from great_expectations.execution_engine.sparkdf_execution_engine import SparkDFExecutionEngine
from great_expectations.expectations.expectation import ColumnAggregateExpectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.validator.metric_configuration import MetricConfiguration
from great_expectations.validator.validator import Validator
from pyspark.errors import AnalysisException

from icelift.spark import catalyst
from icelift.verification.expectations.arguments import arguments
from icelift.verification.expectations.outcomes import ExpectationAnswer
from icelift.verification.expectations.suite import SuiteRule

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_VIEW = "tmp_view"  # GX's name for the frame in a query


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
    kwargs = arguments(rule, lambda: _type_of(frame, rule.column), aggregate=is_aggregate(rule))
    return ExpectationConfiguration(rule.kind, kwargs, meta={"number": number})


def _type_of(frame: DataFrame, column: str | None) -> str | None:
    try:
        return frame.select(column).schema[0].dataType.typeName() if column else None
    except AnalysisException:  # GX will say what is wrong with the name
        return None
