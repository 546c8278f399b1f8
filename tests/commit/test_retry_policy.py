"""A commit is tried again as the table's `commit.retry.*` properties say. No test here really waits."""

import threading
import time
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table.update import RemoveSnapshotRefUpdate

from icelift.catalogs.target import Target
from icelift.commit.producer import RetryPolicy
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RefusedError, UsageError
from support.upkeep import EXPIRE_ALL, ROWS, foreign_table, look_after


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait, by which the clock moves on. Other threads, such as Py4J's, keep the real one."""
    waited, own, sleep, monotonic = [], threading.get_ident(), time.sleep, time.monotonic

    def is_own():
        return threading.get_ident() == own

    monkeypatch.setattr(time, "sleep", lambda seconds: waited.append(seconds) if is_own() else sleep(seconds))
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + (sum(waited) if is_own() else 0))
    return waited


def settings(**values):
    return {f"commit.retry.{name.replace('_', '-')}": str(value) for name, value in values.items()}


def count_tries(properties, error=LostRaceError):
    tries = []

    def fail():
        tries.append(1)
        raise error("no")

    with pytest.raises(error):
        RetryPolicy.of(properties).attempts()(fail)
    return len(tries)


def test_the_defaults_are_icebergs():
    assert RetryPolicy.of({}) == RetryPolicy(4, 100, 60_000, 1_800_000)


@pytest.mark.parametrize("bad", ["many", "", "1.5", "-1", str(2**31)])
def test_a_bad_value_gets_the_default_and_leaves_the_others(bad):
    assert RetryPolicy.of(settings(num_retries=bad, min_wait_ms=7)) == RetryPolicy(min_wait_ms=7)


@pytest.mark.parametrize("retries", [0, 1, 12])
def test_the_number_of_retries(waits, retries):
    assert count_tries(settings(num_retries=retries)) == retries + 1
    assert len(waits) == retries


def test_waits_are_drawn_below_a_bound_that_doubles_up_to_the_longest(waits):
    for _ in range(200):
        count_tries(settings(num_retries=4, min_wait_ms=1000, max_wait_ms=10_000))
    for position, bound in enumerate([2, 4, 8, 10]):
        drawn = waits[position::4]
        assert 1 <= min(drawn) < (1 + bound) / 2 < max(drawn) <= bound


def test_the_longest_wait_wins_over_the_shortest(waits):
    count_tries(settings(num_retries=2, min_wait_ms=5000, max_wait_ms=1000))
    assert waits == [1, 1]


def test_no_wait_runs_past_the_total_timeout(waits):
    assert count_tries(settings(num_retries=99, min_wait_ms=60_000, total_timeout_ms=150_000)) == 3


@pytest.mark.parametrize("error", [OutcomeUnknownError, UsageError, RefusedError, OSError])
def test_only_a_lost_race_is_tried_again(waits, error):
    assert count_tries({}, error) == 1


def intercept_commits(monkeypatch, before):
    """Calls `before` with the number of each commit that icelift sends, and gives the list of them."""
    sent, commit_table = [], SqlCatalog.commit_table

    def intercepted(*arguments):
        monkeypatch.setattr(SqlCatalog, "commit_table", commit_table)
        sent.append(arguments)
        try:
            before(len(sent))
        finally:
            monkeypatch.setattr(SqlCatalog, "commit_table", intercepted)
        return commit_table(*arguments)

    monkeypatch.setattr(SqlCatalog, "commit_table", intercepted)
    return sent


@pytest.mark.parametrize(("retries", "exit_code", "snapshots"), [(6, 0, 7), (5, 4, 8)])
def test_an_expiry_is_made_again_on_top_of_other_writers(dry_lake, monkeypatch, waits, retries, exit_code, snapshots):
    table = foreign_table(dry_lake, appends=2, properties=settings(num_retries=retries))

    def append(number):
        if number <= 6:
            table.append(pa.table({"id": [9], "p": [1]}, ROWS))

    sent = intercept_commits(monkeypatch, append)
    look_after(dry_lake, "maintain", "--steps", "expire", *EXPIRE_ALL, expect=exit_code)
    assert (len(sent), len(dry_lake.table().snapshots())) == (retries + 1, snapshots)


def without_main(lake, **options):
    """A new branch of it needs a snapshot of its own, so the commit has a file to keep or to delete."""
    table = foreign_table(lake, **options)
    table.catalog.commit_table(table, (), (RemoveSnapshotRefUpdate(ref_name="main"),))
    return table.refresh()


def manifest_lists(lake):
    return {path.name for path in lake.warehouse.rglob("snap-*.avro")}


def named_manifest_lists(lake):
    return {Path(snapshot.manifest_list).name for snapshot in lake.table().snapshots()}


def start_branch(lake, **options):
    return look_after(lake, "wap start", "--branch", "load", **options)


def test_a_commit_that_cannot_be_rebased_is_sent_again_while_the_table_stands_still(dry_lake, monkeypatch, waits):
    without_main(dry_lake, properties=settings(num_retries=7, min_wait_ms=3000, max_wait_ms=3000))

    def refuse(number):
        if number <= 7:
            raise CommitFailedException("busy")

    sent = intercept_commits(monkeypatch, refuse)
    start_branch(dry_lake)
    assert waits == [3] * 7
    assert all(updates == sent[0][-1] for *_, updates in sent)
    assert dry_lake.table().snapshot_by_name("load").manifests(dry_lake.table().io) == []


def test_it_is_planned_afresh_once_the_table_has_moved(dry_lake, monkeypatch, waits):
    table = without_main(dry_lake)
    sent = intercept_commits(monkeypatch, lambda n: n == 1 and table.append(pa.table({"id": [9], "p": [1]}, ROWS)))
    start_branch(dry_lake)
    assert len(sent) == 2
    assert dry_lake.table().snapshot_by_name("load") == table.current_snapshot()
    assert manifest_lists(dry_lake) == named_manifest_lists(dry_lake)


def test_a_commit_without_an_answer_is_not_sent_again_and_keeps_its_files(dry_lake, monkeypatch, waits):
    without_main(dry_lake)

    def time_out(_):
        raise TimeoutError("no answer")

    sent = intercept_commits(monkeypatch, time_out)
    start_branch(dry_lake, expect=4)
    assert (len(sent), len(manifest_lists(dry_lake) - named_manifest_lists(dry_lake))) == (1, 1)


def test_a_commit_that_is_refused_after_it_was_made_keeps_its_files(dry_lake, monkeypatch):
    without_main(dry_lake)
    commit = Target.commit

    def refuse_the_reply(*arguments):
        commit(*arguments)
        raise RefusedError("The catalog changed the order as it committed.")

    monkeypatch.setattr(Target, "commit", refuse_the_reply)
    start_branch(dry_lake, expect=3)
    assert dry_lake.table().snapshot_by_name("load").manifests(dry_lake.table().io) == []
    assert manifest_lists(dry_lake) == named_manifest_lists(dry_lake)
