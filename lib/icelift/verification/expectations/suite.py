"""A suite, read and checked before any work starts.

Great Expectations is loaded only on use, and kept quiet.
"""

from __future__ import annotations

import difflib
import importlib
import json
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import yaml

from icelift.catalogs.config_documents import parse_document, unknown_key
from icelift.core.errors import UsageError

BOUNDS = ("min_value", "max_value")
_KEYS = ("type", "expectation_type", "kwargs", "severity")
_REMARKS = ("id", "ge_cloud_id", "meta", "notes", "description", "rendered_content", "expectation_context")
# These shape GX's own report, or switched on in 0.18 what 1.x always does.
_IGNORED_KWARGS = ("batch_id", "catch_exceptions", "include_config", "parse_strings_as_datetimes", "result_format")
_EXAMPLE = '{"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}'
_TAG = "tag:yaml.org,2002:"
_TYPED = {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
}

_PACKAGE = "great_expectations"
_OLDEST = (1, 25)  # as in the extra. Older releases may send usage statistics.
_REMEDY = 'pip install "icelift[expectations]"'


@dataclass(frozen=True)
class SuiteRule:
    """One expectation of a suite."""

    kind: str
    kwargs: Mapping[str, Any]
    severity: str

    @property
    def column(self) -> str | None:
        names = [self.kwargs[key] for key in ("column", "column_A", "column_B") if key in self.kwargs]
        return ", ".join(map(str, names or self.kwargs.get("column_list") or ())) or None


@dataclass(frozen=True)
class Suite:
    """The expectations that a table must meet."""

    rules: tuple[SuiteRule, ...]


def parse_suite(text: str, path: str) -> Suite:
    """GX's own loader is not used, as it drops an expectation that it does not know, and the gate would open."""
    document = read_document(text, path)
    entries = document.get("expectations") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not entries:
        raise UsageError(
            f'{path} holds no expectations, so it could never fail. List some, as in {{"expectations": [{_EXAMPLE}]}}.'
        )
    parameters = document.get("suite_parameters") or document.get("evaluation_parameters") or {}
    with great_expectations():
        return Suite(tuple(_rule(e, parameters, f"{path}, expectation {n}") for n, e in enumerate(entries, 1)))


def _rule(entry: Any, parameters: Any, where: str) -> SuiteRule:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    kind = entry.get("type") or entry.get("expectation_type") if isinstance(entry, dict) else None
    if not isinstance(kind, str) or not isinstance(given := entry.get("kwargs") or {}, dict):
        raise UsageError(f"{where} must have a type, and its arguments under kwargs, as in {_EXAMPLE}.")
    _check_kind(kind, where)
    where = f"{where} ({kind})"
    for key in entry:
        if key not in (*_KEYS, *_REMARKS):
            raise unknown_key(where, str(key), _KEYS, "Arguments go under kwargs.")
    kwargs = {key: _filled(value, parameters, where) for key, value in given.items() if key not in _IGNORED_KWARGS}
    severity = str(kwargs.pop("severity", None) or entry.get("severity") or "critical").lower()
    if severity not in ("critical", "warning", "info"):
        raise UsageError(f"{where}: {severity!r} is no severity. Use critical, warning or info.")
    try:
        expectation = ExpectationConfiguration(kind, kwargs).to_domain_obj()
    except Exception as error:  # GX's validators raise errors of any class
        raise UsageError(f"{where}: {_problems(error)}. Correct its kwargs.") from None
    return SuiteRule(kind, kwargs | {key: getattr(expectation, key) for key in BOUNDS if key in kwargs}, severity)


def _check_kind(kind: str, where: str) -> None:
    from great_expectations.expectations.registry import list_registered_expectation_implementations

    known = list_registered_expectation_implementations()
    if kind not in known:
        close = difflib.get_close_matches(kind.lower(), known, n=1, cutoff=0.8)
        remedy = f"Did you mean {close[0]}?" if close else "Use one of those that come with Great Expectations."
        raise UsageError(f"{where}: unknown type {kind!r}. {remedy}")


def _filled(value: Any, parameters: Any, where: str) -> Any:
    from great_expectations.core.suite_parameters import parse_suite_parameter

    if not (isinstance(value, dict) and "$PARAMETER" in value):
        return value
    expression = str(value["$PARAMETER"])
    try:
        result = parse_suite_parameter(expression, dict(parameters))
    except Exception:
        raise UsageError(
            f"{where}: the parameter {expression!r} has no value. Give it one under suite_parameters."
        ) from None
    if isinstance(result, str) and "now()" in expression:  # which is the machine's wall clock
        return datetime.fromisoformat(result).astimezone(UTC)
    return result


def _problems(error: Exception) -> str:
    if not hasattr(error, "errors"):
        return " ".join(str(error).split()).rstrip(".")
    # A value that fits none of an argument's types fails once for each.
    by_argument = {problem["loc"][0]: problem["msg"] for problem in reversed(error.errors())}
    overall = by_argument.pop("__root__", "")  # which takes a wrong argument for a missing one
    for name in by_argument.keys() & BOUNDS:
        if by_argument[name].startswith("value is not a valid float"):
            by_argument[name] = "it must be a number, or a date or time such as 2026-01-31 10:00:00"
    said = "; ".join(f"{name}: {message}" for name, message in by_argument.items()) or overall
    return " ".join(said.split()).rstrip(".")


class _JsonTypesLoader(yaml.SafeLoader):
    """Only what JSON would take for one is a number or a boolean: YAML reads the country NO as false, 010 as 8."""

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is not yaml.ScalarNode or not implicit[0] or tag.endswith((":null", ":merge")):
            return tag
        return _TAG + next((name for name, form in _TYPED.items() if re.fullmatch(form, value or "")), "str")


def read_document(text: str, path: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _without_repeats(pairs, path))
    except json.JSONDecodeError as error:
        if text.lstrip().startswith(("{", "[")) and not path.lower().endswith((".yaml", ".yml")):
            raise UsageError(
                f"{path}, line {error.lineno}: this is not JSON ({error.msg}). Mend the commas, quotes or brackets."
            ) from None
    parse_document(text, path)  # for its errors
    return yaml.load(text.expandtabs(2), _JsonTypesLoader) or {}


def _without_repeats(pairs: list[tuple[str, Any]], path: str) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UsageError(f"{path}: the key {key!r} is given twice in one object. Remove one.")
    return dict(pairs)


@contextmanager
def great_expectations() -> Iterator[None]:
    """Its log is off meanwhile, as it repeats the errors that we report, and quotes values."""
    logger = logging.getLogger(_PACKAGE)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            _load()
            yield
    finally:
        logger.setLevel(level)


def _load() -> None:
    try:
        version = importlib.import_module(_PACKAGE).__version__
    except ImportError as error:
        raise UsageError(f"A suite of expectations needs Great Expectations: {_REMEDY}.") from error
    if tuple(int(part) for part in version.split(".")[:2] if part.isdecimal()) < _OLDEST:
        raise UsageError(f"Great Expectations {version} is too old for icelift: {_REMEDY}.")
