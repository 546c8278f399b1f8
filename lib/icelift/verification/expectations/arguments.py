"""A rule's dates and times in the form in which GX compares them rightly. A time without a zone is in UTC."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from icelift.verification.expectations.suite import BOUNDS, SuiteRule

_COMPARED_IN_PYTHON = "expect_column_most_common_value_to_be_in_set"
_PARSERS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "timestamp_ntz": lambda text: _in_utc(datetime.fromisoformat(text)),
    "decimal": Decimal,
}


def arguments(rule: SuiteRule, column_type: Callable[[], str | None], *, aggregate: bool) -> dict[str, Any]:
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
