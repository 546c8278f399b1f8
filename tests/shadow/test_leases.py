"""Batches and changes of phase keep out of each other's way."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from icelift.core.errors import RetryableError
from icelift.shadow import leases
from icelift.shadow.leases import holding_writers, writing
from icelift.storage import Stores

both_ways = pytest.mark.parametrize(("first", "second"), [(writing, holding_writers), (holding_writers, writing)])


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(leases, "POLL_SECONDS", 0.005)


def files(folder, kind="*"):
    return sorted(folder.glob(f"shadow/{kind}/*.json"))


def enter(side, folder, patience=30):
    with side(Stores(), str(folder), patience):
        return [path.parent.name for path in files(folder)]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_writers_do_not_wait_for_each_other(tmp_path):
    with writing(Stores(), str(tmp_path), 0):
        assert enter(writing, tmp_path, 0) == ["writers", "writers"]
    assert files(tmp_path) == []


@both_ways
def test_each_side_waits_for_the_other(tmp_path, first, second):
    with ThreadPoolExecutor() as pool:
        with first(Stores(), str(tmp_path), 0):
            waiting = pool.submit(enter, second, tmp_path)
            assert not wait([waiting], 0.1).done
        assert waiting.result() == ["writers" if second is writing else "holds"]


@both_ways
def test_one_that_gives_up_leaves_no_lease(tmp_path, first, second):
    with first(Stores(), str(tmp_path), 0):
        held = files(tmp_path)
        complaint = (
            "phase was being changed for 0s" if second is writing else "still being written after --max-pause 0s"
        )
        with pytest.raises(RetryableError, match=complaint):
            enter(second, tmp_path, 0)
        assert files(tmp_path) == held


def test_new_batches_cannot_starve_a_change_of_phase(tmp_path):
    with ThreadPoolExecutor() as pool:
        with writing(Stores(), str(tmp_path), 0):
            step = pool.submit(enter, holding_writers, tmp_path)
            until(lambda: files(tmp_path, "holds"))
            with pytest.raises(RetryableError, match="phase was being changed"):
                enter(writing, tmp_path, 0)
        assert step.result() == ["holds"]


def test_the_two_sides_never_overlap(tmp_path):
    inside, overlaps, lock = [], [], threading.Lock()

    def work(side):
        for _ in range(15):
            with side(Stores(), str(tmp_path), 30):
                with lock:
                    inside.append(side)
                    overlaps.append(len(set(inside)) > 1)
                time.sleep(0.002)
                inside.remove(side)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [writing, writing, holding_writers]))
    assert overlaps == [False] * 45


@pytest.mark.parametrize(("kind", "side"), [("holds", writing), ("writers", holding_writers)])
def test_a_killed_run_is_in_the_way_until_its_lease_lapses(tmp_path, kind, side):
    (left := tmp_path / "shadow" / kind / "killed.json").parent.mkdir(parents=True)
    left.write_text(json.dumps({"until": time.time() + 60, "by": "etl@gone"}))
    with pytest.raises(RetryableError, match="by etl@gone"):
        enter(side, tmp_path, 0)
    left.write_text(json.dumps({"until": time.time() - 1, "by": "etl@gone"}))
    enter(side, tmp_path, 0)
    assert files(tmp_path) == []


def test_a_failed_batch_gives_its_lease_back(tmp_path):
    with pytest.raises(KeyError), writing(Stores(), str(tmp_path), 0):
        raise KeyError
    assert files(tmp_path) == []


def test_a_lease_is_renewed_and_its_holder_learns_of_a_lapse_first(tmp_path, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.005)
    monkeypatch.setattr(time, "time", lambda: clock[0])

    def ends():
        return json.loads(files(tmp_path)[0].read_text())["until"]

    with writing(Stores(), str(tmp_path), 0) as lease:
        assert ends() == 1060
        for moment in (1020, 1040):
            clock[0] = moment
            until(lambda: ends() == clock[0] + 60)
        lease.check()
        clock[0] = 1081  # the process stood still. A renewal after that does not make up for it
        until(lambda: ends() == 1141)
        with pytest.raises(RetryableError, match="stood still"):
            lease.check()
