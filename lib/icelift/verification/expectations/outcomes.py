"""GX's results as the report shows them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from icelift.core.redaction import redact
from icelift.core.results.verification import Expectation
from icelift.verification.expectations.suite import SuiteRule

_MAX_LENGTH = 300
_COUNTS_ROWS = "unexpected_rows_expectation"
# What these observe is a count, or part of the schema. Any other may observe a value.
_NO_VALUES = re.compile(r"expect_table_|.*(_of_type|_type_list|_type_to_be|_value_count_|_proportion_of_)")
# Errors that arise before a row is read. Any other may quote a value.
_BEFORE_ROWS = re.compile(
    r'The column ".*" in BatchData does not exist|No provider found for '
    r"|\[(UNRESOLVED_|DATATYPE_MISMATCH|PARSE_SYNTAX_ERROR|TABLE_OR_VIEW_NOT_FOUND|FIELD_NOT_FOUND)"
)
_ERROR_CLASS = re.compile(r"(?:^|Exception: )(\[[A-Z][A-Z_.]+\])")


@dataclass(frozen=True)
class ExpectationAnswer:
    """What Great Expectations says of one expectation."""

    passed: bool
    details: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None


def outcome(
    rule: SuiteRule, answer: ExpectationAnswer, sampled: ExpectationAnswer | None, *, values: bool
) -> Expectation:
    unexpected = answer.details.get("observed_value" if rule.kind == _COUNTS_ROWS else "unexpected_count")
    observed = answer.details.get("observed_value") if values or _NO_VALUES.match(rule.kind) else None
    examples = (sampled.details.get("partial_unexpected_list") if sampled else None) or ()
    return Expectation(
        kind=rule.kind,
        passed=answer.passed,
        column=rule.column,
        severity=rule.severity,
        unexpected=None if unexpected is None else int(unexpected),
        observed=None if observed is None or rule.kind == _COUNTS_ROWS else _shown(observed),
        error=None if answer.error is None else _explained(answer.error, values),
        samples=tuple(map(_shown, examples)),
    )


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        text = ", ".join(f"{key}={_shown(part)}" for key, part in value.items())
    elif isinstance(value, list | tuple):
        text = f"[{', '.join(map(_shown, value))}]"
    else:
        text = "null" if value is None else str(value)
    return text if len(text) <= _MAX_LENGTH else f"{text[: _MAX_LENGTH - 3]}..."


def _explained(error: str, values: bool) -> str:
    lines = [line.strip() for line in error.splitlines() if line.strip()] or [""]
    line = lines[0].removeprefix("Error: ")
    if not _BEFORE_ROWS.match(line):
        if not values:
            named = _ERROR_CLASS.search(error)
            return f"it failed{f' with {named[1]}' if named else ''}; turn samples on to see the message"
        causes = [line for line in lines if re.search(r"\w(Error|Exception): ", line)]
        line = causes[-1] if causes and not _ERROR_CLASS.match(line) else line
    if line.startswith("No provider found for "):
        return "Great Expectations cannot run this expectation on Spark"
    return _shown(redact(line.replace(" in BatchData", "").split(" SQLSTATE")[0].rstrip(".; ")))
