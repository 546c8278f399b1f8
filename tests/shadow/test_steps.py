"""Gates, views, and shadows whose two copies are written by the user's own pipelines."""

import itertools
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

import icelift
from icelift.consumers.consumer_view import Relation, ViewColumn, view_relation
from icelift.consumers.consumer_view.definition import Mark, ViewDefinition
from icelift.consumers.consumer_view.query import query_of
from icelift.core.columns import Column, Kind
from icelift.migration import pipeline
from icelift.shadow import live_compare
from support.live import Live, live_in
from support.shadows import advance_to, batch, start_shadow, step, writer_for
from support.spark_sessions import with_hive


@pytest.fixture
def live(lake):
    made = Live(lake)
    made.put(1, [1, 2])
    made.put(2, [3])
    return made


def test_a_step_waits_for_evidence_and_a_forced_one_is_recorded(live):
    live.start("shadow start", "--verify", "metadata")
    live.run("shadow reconcile", "--where", "p = 1")
    gate = live.run("shadow advance", expect=3)["shadow"]["gate"]
    assert ["every row" in gate[0], "still to pass" in gate[1]] == [True, True]
    assert "--to" in live.run("shadow advance", "--force", expect=2)["error"]
    assert "wrong-phase" in live.run("shadow advance", "--force", "--to", "iceberg-only", expect=3).codes

    forced = live.run("shadow advance", "--force", "--to", "reads-on-iceberg")
    assert {"forced-step", "repoint"} <= forced.codes
    assert len(forced["shadow"]["moves"][-1]["forced_past"]) == 2
    assert live.run("shadow advance", "--force", "--to", "reads-on-iceberg")["shadow"] == forced["shadow"]
    assert live.run("status")["shadow"]["reconciliations"] == []
    for command in ("cutover", "finalize"):
        assert "shadow" in live.run(command, "--yes", expect=3)["error"]


def test_a_job_that_bypasses_the_dual_writer_is_noticed(live):
    start_shadow(live)
    live.put(2, [4])
    assert "source-lag" in live.run("shadow reconcile").codes
    stalled = live.run("shadow reconcile", "--settle", "0s", expect=1)
    assert [run["codes"] for run in stalled["shadow"]["reconciliations"]] == [[], ["sync-stalled"]]

    advance_to(live, "reads-on-iceberg", "iceberg-only")
    assert live.rows() == live.source_rows()
    live.put(2, [5])
    assert "stray-write" in live.run("shadow reconcile", expect=1).codes
    assert "stray-write" in live.run("shadow advance", "--force", "--to", "retired", "--yes", expect=3).codes


@pytest.mark.extra
def test_without_sync_only_what_differs_twice_counts_and_is_repaired(live, monkeypatch):
    start_shadow(live, "--sync", "false")
    with pytest.raises(Exception, match="sync=False"):
        writer_for(live).append(batch(live, (4, 1)))

    def while_settling(action):
        clock = type("Clock", (), {"sleep": staticmethod(lambda _: action()), "time": time.time})
        monkeypatch.setattr(live_compare, "time", clock)

    live.put(1, [4])
    while_settling(lambda: (live.append(live.target, id=[4], p=[1]), live.put(1, [5])))
    assert step(live, "reconcile")["reconciliation"]["in_flight"] == ["p = 1"]

    live.append(live.target, id=[99], p=[2])
    while_settling(lambda: live.append(live.target, id=[5], p=[1]))
    repaired = step(live, "repair", "--yes")
    assert repaired["verification"]["probes"]
    assert live.rows() == live.source_rows() == [(1, 1), (2, 1), (3, 2), (4, 1), (5, 1)]


@pytest.mark.extra
def test_without_sync_a_late_batch_is_not_doubled(live):
    start_shadow(live, "--sync", "false")
    live.put(1, [4])
    assert "doubled" in step(live, "repair", "--settle", "0s", expect=3)["error"]
    live.append(live.target, id=[4], p=[1])
    assert live.rows() == live.source_rows()


@pytest.mark.extra
def test_a_repair_asks_before_it_drops_rows_that_only_the_table_has(live):
    start_shadow(live)
    live.table().delete("id = 1")
    step(live, "repair")
    live.append(live.target, id=[99], p=[2])
    assert "--yes" in step(live, "repair", expect=3)["error"]
    assert (99, 2) in live.rows()
    step(live, "repair", "--yes")
    assert live.rows() == live.source_rows()


@pytest.mark.extra
@pytest.mark.parametrize("method", ["append", "overwrite_partitions"])
def test_a_repair_gets_past_a_writer_that_never_rests(live, monkeypatch, method):
    start_shadow(live)
    for file in live.lake.data_files()[:1]:
        Path(file.file_path).unlink()
    ids, verify, writer = itertools.count(10), pipeline.verify_candidate, writer_for(live, max_wait="0s")

    def racing(context, *arguments):
        verify(context, *arguments)
        if context.controls.repair:
            with suppress(icelift.RetryableError):  # it is being held
                getattr(writer, method)(batch(live, (next(ids), 2)))

    monkeypatch.setattr(pipeline, "verify_candidate", racing)
    step(live, "repair")
    assert live.rows() == live.source_rows()
    assert max(live.rows())[0] >= 10


@pytest.mark.extra
def test_writes_move_only_to_a_table_that_is_whole(live):
    start_shadow(live)
    advance_to(live, "reads-on-iceberg")
    Path(live.lake.data_files()[0].file_path).unlink()
    assert "has lost 1 file" in step(live, "advance", "--force", "--to", "iceberg-only", expect=3)["error"]
    step(live, "repair")
    advance_to(live, "iceberg-only")


def test_a_table_that_the_user_has_filled_is_adopted(live):
    live.start("ctas", "--verify", "metadata")
    table = live.table()
    rows = table.scan().to_arrow()
    live.target = "db.own"
    table.catalog.create_table(live.target, rows.schema).append(rows)

    start_shadow(live, "--sync", "false")
    assert live.run("shadow reconcile")["reconciliation"]["source_rows"] == 3
    assert step(live, "advance")["shadow"]["phase"] == "reads-on-iceberg"
    advance_to(live, "iceberg-only")
    assert step(live, "revert", "--yes")["shadow"]["phase"] == "reads-on-iceberg"
    assert live.rows() == live.source_rows() == [(1, 1), (2, 1), (3, 2)]


@pytest.mark.extra
def test_consumers_of_the_view_get_the_same_columns_from_either_copy(request, lake, metastore):
    live = live_in("metastore", request, lake)
    live.put(1, [1, 2])
    start_shadow(live, "--view", f"{live.source}_view", "--rename", "id:key", "--cast", "id:string")
    reader = with_hive(lake.spark, metastore)
    reader.conf.set("spark.sql.catalog.spark_catalog", "org.apache.iceberg.spark.SparkSessionCatalog")
    reader.conf.set("spark.sql.catalog.spark_catalog.uri", metastore.uri)

    def seen():
        frame = reader.table(f"{live.database}.t_view")
        return frame.dtypes, sorted(map(tuple, frame.collect()))

    before = seen()
    advance_to(live, "reads-on-iceberg", "iceberg-only")
    writer_for(live).append(batch(live, (3, 1)))
    assert before == ([("id", "bigint"), ("p", "int")], [(1, 1), (2, 1)])
    assert seen() == (before[0], [*before[1], (3, 1)])


@pytest.mark.extra
def test_a_shadow_keeps_one_view_for_each_dialect(request, lake):
    live = live_in("glue", request, lake)
    live.put(1, [1])
    a, b, c = (f"{live.source}_{name}" for name in "abc")

    def views(*flags):
        shadow = start_shadow(live, *flags)["shadow"]
        return shadow["view"], shadow["trino_view"]

    assert views("--view", a, "--view-dialect", "trino") == (a, None)
    assert "trino_view" not in live.table().properties["icelift.shadow"]
    assert views("--view", b, "--trino-view", a) == views() == (b, a)
    assert views("--view", c, "--view-dialect", "trino") == (b, c)
    assert "another name" in start_shadow(live, "--trino-view", b, expect=2)["error"]
    advance_to(live, "reads-on-iceberg")
    names = [(live.database, f"t_{name}") for name in "abc"]
    assert [view_relation(live.tables.spec, name).name[-1] for name in names] == ["t", "t_icelift", "t_icelift"]


@pytest.mark.core
def test_an_iceberg_view_converts_times_in_utc_whatever_spark_s_session_says(spark):
    """It cannot keep a zone of its own, as a metastore's view does."""
    instant, wall = Column("at", Kind.TIMESTAMPTZ), Column("at", Kind.TIMESTAMP)
    columns = (
        ViewColumn(instant, "wall", True, wall),
        ViewColumn(replace(wall, name="local"), "instant", True, instant),
    )
    view = ViewDefinition(("db",), "spark", Mark("us", Relation(("times",))), columns, "", in_iceberg_view=True)
    session, texts = spark.newSession(), ["1500-01-01 00:00:00.000001", "2024-03-10 02:30:00.123456"]
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    rows = ", ".join(f"('{text}', timestamp_ntz'{text}', timestamp'{text}Z')" for text in texts)
    session.sql(f"create temporary view times as values {rows} as t(text, wall, instant)")
    seen = session.sql(query_of(view)).selectExpr("unix_micros(at)", "cast(local as string)").collect()
    assert seen == session.sql("select unix_micros(instant), text from times").collect()
