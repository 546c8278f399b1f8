"""Working through tables, several at a time in one Spark application, and wave by wave."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import TypeVar

from icelift.core.errors import DataDiffersError, IceliftError, InternalError, RefusedError, RetryableError, UsageError
from icelift.core.progress import Progress
from icelift.core.results.estate import TableOutcome
from icelift.core.units import counted
from icelift.estate.members import Member

T = TypeVar("T")
U = TypeVar("U")
# The one that a scheduler should act on comes first: a retry helps the tables that failed.
FAILURES: tuple[type[IceliftError], ...] = (RetryableError, InternalError, DataDiffersError, RefusedError, UsageError)
FAILED = tuple(kind.status for kind in FAILURES)


def side_by_side(items: Sequence[T], work: Callable[[T], U], parallel: int) -> list[U]:
    """One at a time stays on this thread, which alone gets signals. An interruption begins no further item."""
    if parallel == 1:
        return list(map(work, items))
    pool = ThreadPoolExecutor(parallel, "icelift-table")
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def in_waves(
    members: Sequence[Member],
    work: Callable[[Member], TableOutcome],
    parallel: int,
    max_failures: int | None,
    progress: Progress,
) -> list[TableOutcome]:
    finished, lock = list[TableOutcome](), threading.Lock()

    def attend(member: Member) -> TableOutcome:
        place = member.source, member.target, member.wave
        if member.why_excluded:
            outcome = TableOutcome(*place, "excluded", member.why_excluded)
        elif max_failures is not None and sum(one.status in FAILED for one in finished) > max_failures:
            outcome = TableOutcome(*place, "not-run", f"More than {counted(max_failures, 'table')} had failed.")
        else:
            outcome = work(member)
        with lock:
            finished.append(outcome)
            progress.start(f"{len(finished):,} of {len(members):,}: {member.source} {outcome.status}")
        return outcome

    waves = (list(wave) for _, wave in groupby(members, lambda member: member.wave))
    return [outcome for wave in waves for outcome in side_by_side(wave, attend, parallel)]


def raise_failures(outcomes: Sequence[TableOutcome]) -> None:
    failed = [outcome for outcome in outcomes if outcome.status in FAILED]
    for kind in FAILURES:
        if first := next((outcome for outcome in failed if outcome.status == kind.status), None):
            left = sum(outcome.status == "not-run" for outcome in outcomes)
            stopped = f", so {left:,} more were not begun" if left else ""
            raise kind(
                f"{len(failed):,} of {counted(len(outcomes), 'table')} did not succeed{stopped}. "
                f"{first.source}: {first.detail}"
            )
