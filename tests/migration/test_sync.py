"""Following a source that is appended to, overwritten and pruned."""

import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from icelift.catalogs import manifests
from icelift.migration import pipeline, preparation
from support.hive_tables import Partition
from support.lake import contents
from support.live import QUICK, Live, live_in
from support.patching import once_before


@pytest.fixture
def live(lake):
    return Live(lake)


def paths(live):
    return {task.file.file_path for task in live.table().scan().plan_files()}


def work(result):
    plan = result["plan"]
    return {"files": result.split, "removed": plan["remove"]["files"], "reread": plan["reread"]["files"]}


@pytest.mark.core
def test_appends_overwrites_and_drops_are_one_commit(live):
    kept, _ = live.put(1, [1]), live.put(1, [2], "000000_0")
    live.put(2, [3])
    live.start("snapshot", *QUICK)
    live.put(1, [20, 21], "000000_0")
    live.drop(2)
    live.put(3, [4])
    lag = live.run("status", expect=1)["lag"]
    assert (lag["new_files"], lag["changed_files"], lag["removed_files"]) == (1, 1, 1)
    assert min(lag["new_bytes"], lag["changed_bytes"], lag["removed_bytes"]) > 0

    before = contents(live.lake.warehouse)
    planned = live.run("plan")
    assert contents(live.lake.warehouse) == before
    result = live.run("sync")

    assert work(result) == work(planned) == {"files": (1, 1), "removed": 2, "reread": 0}
    assert "path-used-before" in result.codes
    assert result["verification"]["rows_compared"] == 3
    live.lake.assert_rows({"id": [1, 20, 21, 4], "p": [1, 1, 1, 3]})
    assert str(kept) in paths(live)
    assert len(live.table().snapshots()) == 2
    summary = live.table().current_snapshot().summary
    assert (summary.operation.value, summary["total-records"], summary["total-data-files"]) == ("overwrite", "4", "3")

    before = contents(live.lake.warehouse)
    assert not live.run("sync")["committed"]
    assert contents(live.lake.warehouse) == before
    table = live.run("status")["table"]
    assert [step["command"] for step in table["history"]] == ["snapshot", "sync"]
    assert table["last_verification"]["verification"] == "full"


def test_manifests_are_read_and_rewritten_on_executors(live, monkeypatch):
    monkeypatch.setattr(manifests, "DRIVER_ENTRIES", 0)
    for p in (1, 2):
        live.put(p, [p], "old")
        live.put(p, [10 * p])
        live.start("snapshot", *QUICK)
    for p in (1, 2):
        (live.source / f"p={p}" / "old").unlink()
    live.run("sync", *QUICK)
    assert live.rows() == [(10, 1), (20, 2)]


def test_a_path_that_left_is_never_borrowed_again(live):
    path = live.put(1, [1])
    live.put(2, [2])
    live.start("add-files", *QUICK)
    aside = path.rename(live.lake.folder / "aside")
    live.run("sync", *QUICK)
    aside.rename(path)
    assert live.start("add-files", *QUICK).split == (0, 1)
    assert live.rows() == [(1, 1), (2, 2)]


def test_after_compaction_only_the_affected_partition_is_rebuilt(live):
    live.put(1, [1])
    gone = live.put(1, [2])
    live.put(2, [3])
    live.start("snapshot", *QUICK)
    live.compact()
    late = live.put(1, [4])
    live.run("sync", *QUICK)
    others = {path for path in paths(live) if "p=2" in path}
    gone.unlink()

    assert work(live.run("sync")) == {"files": (0, 1), "removed": 1, "reread": 1}
    assert live.rows() == [(1, 1), (3, 2), (4, 1)]
    assert {str(late), *others} < paths(live)


@pytest.mark.core
def test_a_target_partitioned_unlike_the_source_gets_only_the_affected_rows(lake):
    def put(name, *days):
        return lake.write(name, {"ts": [datetime(2024, 3, day, tzinfo=UTC) if day else None for day in days]})

    gone, _ = put("a", 1, None), put("b", 1, 2, None)
    put("c", 3)
    lake.run("ctas", "--partition-by", "day(ts)", *QUICK)
    untouched = {file.file_path for file in lake.data_files() if "03-02" in file.file_path or "03-03" in file.file_path}
    gone.unlink()
    put("d", 1, 2)

    result = lake.run("sync", source=False)

    assert (result["plan"]["rebuilt_partitions"], result["plan"]["reread"]["rows"]) == (2, 2)
    assert untouched < {file.file_path for file in lake.data_files()}
    days = [1, 2, None, 3, 1, 2]
    lake.assert_rows({"ts": [day and datetime(2024, 3, day, tzinfo=UTC) for day in days]})
    (lake.source / "b").unlink()  # the ledger still knows all that it feeds
    lake.run("sync", *QUICK, source=False)
    assert [moment.day for moment in lake.column("ts")] == [1, 2, 3]


@pytest.mark.parametrize(("kind", "values"), [("float", ["1.1", "1e10"]), ("decimal(9,8)", ["0.00000001", "1.5"])])
def test_partitions_whose_values_print_in_two_ways(lake, kind, values):
    lake.write("a", {"id": [1, 2], "v": values})
    gone = lake.write("b", {"id": [3], "v": values[:1]})
    lake.run("ctas", "--compute", f"v = cast(v as {kind})", "--partition-by", "v", *QUICK)
    gone.unlink()
    assert lake.run("sync", *QUICK, source=False)["plan"]["rebuilt_partitions"] == 1
    assert lake.column("id") == [1, 2]


def test_mixed_specs_rebuild_everything(live):
    gone, _ = live.put(1, [1]), live.put(2, [2])
    live.start("ctas", *QUICK)
    live.table().update_spec().remove_field("p").commit()
    live.put(1, [3])
    gone.unlink()
    assert "full-rebuild" in live.run("sync", *QUICK).codes
    assert live.rows() == [(2, 2), (3, 1)]


def test_a_float_that_becomes_a_double_is_rewritten(lake):
    lake.write("a", {"v": pa.array([1.1], pa.float32())})
    lake.run("snapshot", *QUICK)
    lake.write("b", {"v": [1.1]})
    assert lake.run("sync", source=False).split == (1, 1)
    lake.assert_rows({"v": [pa.scalar(1.1, pa.float32()).as_py(), 1.1]})


def test_an_empty_source_is_followed_only_on_request(live):
    live.put(1, [1])
    live.start("snapshot", *QUICK)
    shutil.rmtree(live.source)
    assert "--empty-source follow" in live.lake.refused("sync", source=False).finding("source-empty")["message"]
    live.run("sync", "--empty-source", "follow", *QUICK)
    assert live.rows() == []
    assert not live.run("sync")["committed"]


def test_a_foreign_write_is_refused_until_a_repair_is_confirmed(live):
    live.put(1, [1])
    gone = live.put(2, [2])
    live.put(3, [3])
    live.start("snapshot", *QUICK)
    live.append(None, id=[9], p=[1])
    gone.unlink()
    assert "sync --repair" in live.lake.refused("sync", source=False).finding("foreign-write")["message"]
    assert "not-confirmed" in live.run("sync", "--repair", expect=3).codes

    result = live.run("sync", "--repair", "--yes")

    assert work(result) == {"files": (0, 0), "removed": 2, "reread": 0}
    assert live.rows() == [(1, 1), (3, 3)]
    assert live.run("status")["table"]["fully_verified"]


@pytest.mark.parametrize("written", [False, True])
def test_a_checksum_decides_when_the_history_has_expired(live, written):
    live.put(1, [1])
    gone = live.put(2, [2])
    live.start("ctas", *QUICK)
    if written:
        live.table().overwrite(pa.Table.from_pydict({"id": [7], "p": [1]}, live.table().schema().as_arrow()), "p = 1")
    else:
        live.compact()
    live.compact()
    table = live.table()
    table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots()[:-1]]).commit()
    gone.unlink()
    result = live.run("sync", *QUICK, expect=3 if written else 0)
    assert ("foreign-write" in result.codes) is written
    assert live.rows() == ([(2, 2), (7, 1)] if written else [(1, 1)])


def test_a_lost_ledger_is_rebuilt_without_rewriting(live):
    live.put(1, [1])
    gone = live.put(1, [2], compression="brotli")
    live.put(2, [3], compression="brotli")
    live.start("snapshot", *QUICK)
    before = paths(live)
    shutil.rmtree(live.lake.warehouse / "_icelift")
    assert "sync --repair" in live.lake.refused("sync", source=False)["error"]

    assert live.run("sync", "--repair")["committed"]
    assert paths(live) == before
    gone.unlink()
    assert work(live.run("sync", *QUICK)) == {"files": (0, 0), "removed": 1, "reread": 0}
    assert live.rows() == [(1, 1), (3, 2)]


def test_a_table_with_rows_of_its_own_is_never_rebuilt(live):
    gone = live.put(1, [1])
    live.put(2, [2])
    live.start("add-files", *QUICK)
    live.append(None, id=[9], p=[1])
    live.put(2, [3])
    live.run("sync", *QUICK)
    gone.unlink()
    assert "source-changed" in live.lake.refused("sync", source=False).codes


def test_an_overwrite_that_is_half_done_is_listed_again(live, monkeypatch):
    old = live.put(1, [1])
    live.start("snapshot", *QUICK)
    live.put(1, [10])
    once_before(monkeypatch, pipeline, "verify_candidate", old.unlink)
    assert live.main("sync", *QUICK) == 0
    assert live.rows() == [(10, 1)]
    assert len(live.table().snapshots()) == 2


def test_a_file_that_is_still_being_written_is_listed_again(live, monkeypatch):
    live.put(1, [1])
    live.start("snapshot", *QUICK)
    path = live.put(1, [2])
    whole = path.read_bytes()
    path.write_bytes(whole[:40])
    once_before(monkeypatch, preparation, "survey", lambda: path.write_bytes(whole))
    assert live.main("sync", *QUICK) == 0
    assert live.rows() == [(1, 1), (2, 1)]


def test_a_hive_partition_that_is_dropped_or_relocated(request, lake):
    live = live_in("glue", request, lake)
    for p in (1, 2):
        live.put(p, [p])
    live.start("snapshot", *QUICK)
    elsewhere = lake.folder / "elsewhere"
    shutil.copytree(lake.source / "p=2", elsewhere)
    for p in ("1", "2"):
        live.tables.glue.delete_partition(DatabaseName=live.database, TableName="t", PartitionValues=[p])
    live.tables.add_partitions(live.database, "t", [Partition(3, location=elsewhere)])
    live.run("sync", *QUICK)
    assert live.rows() == [(2, 3)]
