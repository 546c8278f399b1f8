"""Write-audit-publish."""

from datetime import UTC, datetime

import pytest

import icelift
from support.live import QUICK, Live
from support.shadows import batch, settings

FIRST = [(1, 1), (2, 2)]
POSITIVE = "select * from {table} where id < 0"


@pytest.fixture
def live(lake):
    made = Live(lake)
    made.put(1, [1])
    made.put(2, [2])
    made.start("ctas", *QUICK)
    made.run("cutover", "--yes")
    return made


def audit(live, **options):
    return icelift.Audit(live.target, **options, **settings(live.lake))


@pytest.mark.core
def test_rows_reach_main_in_one_commit_after_the_checks(live):
    with audit(live, check=POSITIVE) as load:
        load.append(batch(live, (3, 1)))
        load.overwrite_partitions(batch(live, (4, 2)))
        load.merge(batch(live, (1, 3), (5, 3)), key="id")
        assert live.rows() == FIRST
    assert live.rows() == [(1, 3), (3, 1), (4, 2), (5, 3)]
    assert (load.report.branch.state, [one.passed for one in load.report.expectations]) == ("published", [True])
    assert load.branch not in live.table().refs()


def test_a_table_that_has_no_snapshot_yet_takes_an_audited_load(live):
    live.target = "db.new"
    live.lake.catalog().create_table(live.target, live.table("db.t").schema())
    with audit(live, check=POSITIVE) as load:
        load.append(batch(live, (3, 1)))
        assert live.rows() == []
    assert live.rows() == [(3, 1)]


def test_a_failed_check_or_an_error_discards_the_branch(live):
    refs = live.table().refs()
    with pytest.raises(icelift.DataDiffersError, match="Nothing was published"), audit(live, check=POSITIVE) as load:
        load.append(batch(live, (-1, 1)))
    with pytest.raises(ZeroDivisionError), audit(live):
        _ = 1 / 0
    assert (live.rows(), live.table().refs()) == (FIRST, refs)


def test_the_audit_sees_what_others_have_put_on_main_meanwhile(live):
    unique = "select id from {table} group by id having count(*) > 1"
    with pytest.raises(icelift.DataDiffersError), audit(live, branch="b", check=unique, keep_failed=True) as load:  # noqa: PT012
        load.append(batch(live, (3, 1)))
        live.append(live.target, id=[3], p=[2])
    live.run("wap check", "--branch", "b", "--check", unique)
    live.run("wap publish", "--branch", "b")
    live.run("wap publish", "--branch", "b")
    assert live.rows() == [*FIRST, (3, 1), (3, 2)]
    assert "has no branch" in live.run("wap publish", "--branch", "typo", expect=2)["error"]

    with pytest.raises(icelift.RefusedError, match="has moved"), audit(live) as load:  # noqa: PT012
        load.overwrite_partitions(batch(live, (7, 1)))
        live.append(live.target, id=[8], p=[1])
    assert live.rows() == [*FIRST, (3, 1), (3, 2), (8, 1)]


def test_a_branch_whose_history_has_expired_is_not_put_on_top_of_main(live):
    with pytest.raises(icelift.RefusedError, match="has moved"), audit(live) as load:  # noqa: PT012
        load.append(batch(live, (3, 1)))
        live.append(live.target, id=[4], p=[2])
        live.table().maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    assert live.rows() == [*FIRST, (4, 2)]


def test_a_table_that_follows_its_source_takes_no_rows_of_its_own(lake):
    live = Live(lake)
    live.put(1, [1])
    live.start("snapshot", *QUICK)
    assert "wrong-phase" in live.run("wap start", "--branch", "b", expect=3).codes
