"""Two runs on one table, and commits that give no answer."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from icelift.switchover import cutover, rollback
from support.hive_tables import GlueTables
from support.live import QUICK, Live, LiveHive, live_in
from support.patching import once_before

pytestmark = pytest.mark.extra
ROWS = [(1, 1), (2, 2)]


def started(live, *flags):
    for p in (1, 2):
        live.put(p, [p])
    live.start(*flags)
    return live


def twice_at_once(live, *arguments):
    """A loser may be told to run again, and then must succeed."""
    with ThreadPoolExecutor(2) as pool:
        codes = list(pool.map(lambda _: live.main(*arguments), range(2)))
    assert set(codes) <= {0, 4}
    assert live.main(*arguments) == 0


def test_two_syncs_two_cutovers_and_two_rollbacks(request, lake):
    live = live_in("glue", request, lake)
    gone = live.put(1, [3])
    started(live, "ctas")
    gone.unlink()
    live.put(2, [4])
    rows = live.source_rows()

    twice_at_once(live, "sync")
    assert (live.rows(), len(live.table().snapshots())) == (rows, 2)
    twice_at_once(live, "cutover")
    assert (live.visible(), live.names()) == (("iceberg", rows), ["t"])
    live.append(live.name, id=[9], p=[1])
    twice_at_once(live, "rollback", "--yes")
    assert live.visible() == ("hive", [*rows, (9, 1)])


def test_a_sync_that_commits_during_the_switch_loses_nothing(request, lake, monkeypatch):
    live = started(live_in("metastore", request, lake))

    def sync():
        live.put(3, [3])
        assert live.main("sync", *QUICK) == 0

    once_before(monkeypatch, cutover, "take_name", sync)
    assert live.main("cutover") == 0
    assert (live.visible(), live.names()) == (("iceberg", [*ROWS, (3, 3)]), ["t"])


def test_a_rollback_during_the_switch_deletes_no_file(request, lake, monkeypatch):
    live = started(live_in("glue", request, lake), "ctas")
    once_before(monkeypatch, cutover, "take_name", lambda: live.main("rollback", "--yes"))
    assert live.main("cutover") == 0
    assert live.visible() == ("iceberg", ROWS)


def test_a_finalize_during_a_rollback_wins(lake, moto, fresh_name, monkeypatch):
    live = started(LiveHive(lake, GlueTables(moto), fresh_name))
    live.run("cutover")
    once_before(monkeypatch, rollback, "hand_back", lambda: live.main("finalize", "--retention", "0", "--yes"))
    assert live.main("rollback", "--yes") == 3
    assert live.visible() == ("iceberg", ROWS)


@pytest.mark.parametrize("landed", [True, False])
def test_a_change_of_phase_without_an_answer_is_checked(lake, monkeypatch, landed):
    live, commit, calls = started(Live(lake)), SqlCatalog.commit_table, []

    def time_out(*arguments):
        calls.append(commit(*arguments) if landed else None)
        raise TimeoutError("no answer")

    with monkeypatch.context() as patched:
        patched.setattr(SqlCatalog, "commit_table", time_out)
        live.run("cutover", expect=0 if landed else 4)
    assert len(calls) == (2 if landed else 1)
    live.run("cutover")
    assert [step["command"] for step in live.run("status")["table"]["history"]] == ["snapshot", "switch", "cutover"]
