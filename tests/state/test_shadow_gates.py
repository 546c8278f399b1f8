"""What a shadow migration's gate still lacks, for a given history."""

from datetime import UTC, datetime, timedelta

from icelift.core.results.shadow import Run
from icelift.state.shadow_records import obstacles

BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
NO_RUN = "no shadow reconcile has run in this phase"
NOT_WHOLE = "no clean shadow reconcile of the last 7 days has compared every row, without --where or --recent"


def run(day, *, clean=True, whole=True):
    return Run((BEGAN + timedelta(days=day)).isoformat(), "etl@host", "dual-write", clean, whole)


def lacking(*runs, on, wait=30):
    return list(obstacles(runs, wait * 86_400, BEGAN + timedelta(days=on)))


def daily(first, last, **options):
    return [run(day, **options) for day in range(first, last + 1)]


def to_pass(left):
    return f"{left} of the 30d of clean runs are still to pass"


def test_the_gate_opens_when_the_wait_ends_and_no_sooner():
    assert lacking(*daily(0, 29), on=29.5) == [to_pass("12h")]
    assert lacking(*daily(0, 29), on=30) == []


def test_time_alone_is_no_evidence():
    assert lacking(on=0, wait=0) == [NO_RUN]
    assert lacking(on=100) == [NO_RUN, to_pass("30d")]
    assert lacking(run(99), on=100) == [to_pass("29d")]


def test_a_week_without_a_run_is_the_longest_that_counts():
    assert lacking(run(0), *daily(7, 30), on=30) == []
    assert lacking(run(0), *daily(8, 30), on=30) == [to_pass("8d")]


def test_the_last_run_may_be_two_days_old():
    assert lacking(*daily(0, 30), on=32) == []
    assert lacking(*daily(0, 30), on=32.001) == [
        "the last shadow reconcile, at 2026-01-31T00:00:00+00:00, is more than 2 days old"
    ]


def test_a_last_run_that_differs_closes_the_gate_whatever_the_wait():
    differs = "the last shadow reconcile, at 2026-02-10T00:00:00+00:00, found differences"
    history = *daily(0, 39), run(40, clean=False)
    assert lacking(*history, on=41, wait=0) == [differs]
    assert lacking(*history, on=41) == [differs, to_pass("30d")]


def test_after_a_divergence_the_wait_counts_from_the_next_clean_run():
    history = run(1, clean=False), run(2), run(10, clean=False), *daily(15, 44)
    assert lacking(*history, on=44) == [to_pass("1d")]
    assert lacking(*history, on=45) == []


def test_one_recent_run_since_the_last_divergence_must_be_whole():
    assert lacking(run(23), *daily(24, 30, whole=False), on=30, wait=0) == []
    assert lacking(run(22), *daily(23, 30, whole=False), on=30, wait=0) == [NOT_WHOLE]
    assert lacking(run(1), run(2, clean=False), run(3, whole=False), on=3, wait=0) == [NOT_WHOLE]
