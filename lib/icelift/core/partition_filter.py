"""`--partition-filter`: conditions on partition values, tested before a folder is listed."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from icelift.core.columns import fold
from icelift.core.errors import UsageError
from icelift.core.syntax import Scanner

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_BARE_VALUE = re.compile(r"(?:(?!\s+and\s)[^,/()])+", re.IGNORECASE)
_LIKE_A_DATE = re.compile(r"[0-9]{4}-[0-9]")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ISO_PREFIX = re.compile(r"[0-9]{4}(-[0-9]{2}(-[0-9]{2}([^0-9].*)?)?)?")
_LITERAL_TYPE = re.compile(r"(date|timestamp)\s*(?=')", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Condition:
    key: str
    test: str  # "in", "not in", "is null", "is not null" or an ordering
    values: tuple[str, ...] = ()

    def holds(self, text: str | None) -> bool:
        """Equality is of text, so that 01 is not 1. Ordering is numeric where both sides are numbers."""
        if text is None or not self.values:
            return self.test == ("is null" if text is None else "is not null")
        if self.test in _ORDERINGS:
            (limit,) = self.values
            if _LIKE_A_DATE.match(limit) or _ISO_DATE.match(text):
                self._require_one_date_form(text, limit)
            numeric = _NUMBER.fullmatch(text) and _NUMBER.fullmatch(limit)
            return _ORDERINGS[self.test](*((Decimal(text), Decimal(limit)) if numeric else (text, limit)))
        return (text in self.values) == (self.test == "in")

    def _require_one_date_form(self, text: str, limit: str) -> None:
        """Dates are in order as text only if both are written alike, with their leading zeros."""
        if not (_ISO_PREFIX.fullmatch(text) and _ISO_PREFIX.fullmatch(limit)):
            raise UsageError(
                f"--partition-filter: cannot order the folder {self.key}={text} against {limit!r}. "
                "Write the limit as the folders write their values, or list the values with in (...)."
            )


def may_match(conditions: Iterable[Condition], values: Mapping[str, str | None]) -> bool:
    """Whether a folder with these values, and perhaps more keys below it, can hold a match."""
    return all(condition.holds(values[condition.key]) for condition in conditions if condition.key in values)


def matches(conditions: Iterable[Condition], values: Mapping[str, str | None]) -> bool:
    return all(condition.holds(values.get(condition.key)) for condition in conditions)


def parse_filter(text: str) -> tuple[Condition, ...]:
    return Scanner(text, "--partition-filter").items(_read_condition, "and", ",", "/")


def _read_condition(scanner: Scanner) -> Condition:
    key = fold(scanner.name())
    test = scanner.expect("is null", "is not null", "not in", "in", "!=", "<>", *_ORDERINGS, "==", "=")
    if test.startswith("is"):
        return Condition(key, test)
    if test.endswith("in"):
        scanner.expect("(")
        values = [_read_value(scanner)]
        while scanner.expect(",", ")") == ",":
            values.append(_read_value(scanner))
        return Condition(key, test, tuple(values))
    value = _read_value(scanner)
    return Condition(key, {"=": "in", "==": "in", "!=": "not in", "<>": "not in"}.get(test, test), (value,))


def _read_value(scanner: Scanner) -> str:
    scanner.match(_LITERAL_TYPE)
    quoted = scanner.quoted("'\"")
    if quoted is not None:
        return quoted
    start = scanner.position
    bare = scanner.match(_BARE_VALUE)
    if not bare or re.search("[=<>'\"]", bare[0]):
        scanner.position = start
        scanner.fail("one value, in quotes if it holds an operator (for alternatives write: key in (a, b))")
    return bare[0].strip()
