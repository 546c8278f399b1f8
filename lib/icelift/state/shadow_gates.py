"""What the evidence still lacks before a shadow migration may take its next step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from icelift.core.results.shadow import Run
from icelift.core.units import format_duration

FRESH = timedelta(days=2)  # a daily job may miss one run
LONGEST_GAP = timedelta(days=7)  # time that nobody has watched is no evidence


def obstacles(runs: Sequence[Run], wait: float, now: datetime) -> Iterator[str]:
    """`runs` are those since the phase began, oldest first."""
    series = _clean_series(runs)
    if not runs:
        yield "no shadow reconcile has run in this phase"
    elif not series:
        yield f"the last shadow reconcile, at {runs[-1].at}, found differences"
    else:
        if now - _time(series[-1]) > FRESH:
            yield f"the last shadow reconcile, at {series[-1].at}, is more than {FRESH.days} days old"
        if not any(run.whole and now - _time(run) <= LONGEST_GAP for run in series):
            yield (
                f"no clean shadow reconcile of the last {LONGEST_GAP.days} days has compared every row, "
                "without --where or --recent"
            )
    if (left := wait - ((now - _time(series[0])).total_seconds() if series else 0)) > 0:
        yield f"{format_duration(left)} of the {format_duration(wait)} of clean runs are still to pass"


def _clean_series(runs: Sequence[Run]) -> list[Run]:
    series: list[Run] = []
    for run in runs:
        if not run.clean or (series and _time(run) - _time(series[-1]) > LONGEST_GAP):
            series.clear()
        if run.clean:
            series.append(run)
    return series


def _time(run: Run) -> datetime:
    return datetime.fromisoformat(run.at)
