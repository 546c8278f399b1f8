"""Assessing an estate, running it, and taking its waves through their steps."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from pyiceberg.table import StaticTable

import icelift
from support.estates import TPCH, Estate, OtherKinds
from support.lake import contents
from support.live import QUICK, live_in
from support.servers.hive import HIVE_4, hive_driver, hive_metastore


def statuses(result):
    return {re.split(r"[./]", one["source"])[-1]: one["status"] for one in result["estate"]}


def over(lake, command, *flags, **options):
    return lake.run(command, "--estate", lake.folder / "estate.yaml", *flags, source=False, target=None, **options)


@pytest.mark.parametrize(
    ("count", "tpch"),
    [pytest.param(10, TPCH[:1], marks=pytest.mark.extra), pytest.param(50, TPCH, marks=pytest.mark.long)],
)
def test_a_mixed_estate_is_assessed_run_killed_and_resumed(spark, metastore, moto, tmp_path, fresh_name, count, tpch):
    estate = Estate(tmp_path, metastore, moto, fresh_name)
    broken = estate.fill(count, tpch)
    sources = contents(tmp_path / "lake") | contents(tmp_path / "tables")
    assessment = icelift.assess(estate.sources, config=estate.config, out=tmp_path / "out").assessment
    assert {table.source: table.rows for table in assessment.tables if not table.error} == estate.rows
    assert {table.kind for table in assessment.tables} == {"hive", "glue", "parquet", "delta"}
    assert {"parquet", "orc", "text"} == {name for table in assessment.tables for name in table.formats}
    path = tmp_path / "out/estate.yaml"
    path.write_text(re.sub(r" +skip: .*\n", "", path.read_text()))  # so that the run must find the broken ones too

    command = [sys.executable, "-m", "icelift", "run", "--estate", path, "--config", estate.config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as doomed:
        assert any(line.startswith(f"{count // 2} of {count}:") for line in doomed.stderr)
        doomed.kill()
    half = {
        one.source: one.metadata_location
        for one in icelift.status(estate=path, config=estate.config).estate
        if one.verified
    }
    assert count // 2 <= len(half) < count - 3

    with pytest.raises(icelift.RefusedError, match=f"3 of {count} tables") as ending:
        icelift.run(path, config=estate.config)
    resumed = ending.value.report.estate
    assert {one.source: one.metadata_location for one in resumed if one.status == "skipped"} == half
    assert Counter(one.status for one in resumed) == {"skipped": len(half), "ok": count - 3 - len(half), "refused": 3}
    standing = icelift.status(estate=path, config=estate.config).estate
    held = {
        one.source: StaticTable.from_metadata(one.metadata_location).scan().to_arrow().num_rows
        for one in standing
        if one.verified
    }
    assert (len(held), held) == (count - 3, estate.rows)
    assert {one.source: broken[one.source] in one.detail for one in standing if not one.verified} == dict.fromkeys(
        broken, True
    )
    assert contents(tmp_path / "lake") | contents(tmp_path / "tables") == sources


@pytest.mark.platforms
def test_every_kind_of_source_goes_from_its_assessment_to_its_cutover(lake, moto, tmp_path, fresh_name):
    with (
        hive_metastore(tmp_path / "metastore", HIVE_4, for_driver=True) as metastore,
        hive_driver(tmp_path / "driver", metastore) as driver,
    ):
        estate = Estate(tmp_path, metastore, moto, fresh_name)
        broken, others = estate.fill(10, TPCH[:1]), OtherKinds(estate, lake, driver)
        lake.flags = ["--config", estate.config]

        def held():
            tables = (one for one in over(lake, "status")["estate"] if one["verified"])
            return {one["source"]: lake.spark.read.format("iceberg").load(one["metadata_location"]) for one in tables}

        def assert_migrated(ids):
            found = held()
            assert {source: rows.count() for source, rows in found.items()} == estate.rows | dict.fromkeys(
                others.kinds, len(ids)
            )
            assert {source: sorted(row.id for row in found[source].collect()) for source in others.kinds} == (
                dict.fromkeys(others.kinds, ids)
            )

        others.write(1)
        sources = f"{estate.sources}, icelift.old"
        assessed = lake.run("assess", "--out", lake.folder, source=sources, target=None)["assessment"]["tables"]
        assert {one["source"]: (one["kind"], one["rows"]) for one in assessed if one["source"] in others.kinds} == {
            source: (kind, 1) for source, kind in others.kinds.items()
        }
        over(lake, "run")
        assert_migrated([1])
        others.write(2)
        over(lake, "sync")
        assert_migrated([1, 2])
        others.write(3)
        outcomes = {one["source"]: one["status"] for one in over(lake, "cutover")["estate"]}
        assert outcomes == dict.fromkeys([*estate.rows, *others.kinds], "ok") | dict.fromkeys(broken, "excluded")
        assert_migrated([1, 2, 3])


@pytest.mark.extra
def test_a_pattern_keeps_its_tables_through_every_step_of_their_wave(request, lake):
    live = live_in("glue", request, lake)
    live.put(1, [1])
    lake.write("../later/a.parquet", {"id": [1]})
    tables = [f"{live.source[:-1]}*", {"source": "later", "wave": "10", "strategy": "shadow"}]
    (lake.folder / "estate.yaml").write_text(json.dumps({"defaults": {"wave": 2}, "tables": tables}))
    assert statuses(over(lake, "run", "--wave", "2")) == {"t": "ok"}
    live.put(2, [2])
    assert list(statuses(over(lake, "sync")).items()) == [("t", "ok"), ("later", "pending")]
    over(lake, "run", *QUICK)
    assert statuses(over(lake, "cutover")) == {"t": "ok", "later": "skipped"}
    assert live.visible() == ("iceberg", [(1, 1), (2, 2)])
    assert statuses(over(lake, "run")) == statuses(over(lake, "sync")) == {"t": "skipped", "later": "skipped"}
    assert statuses(over(lake, "shadow reconcile")) == {"t": "skipped", "later": "ok"}
    assert {one["table"] for one in over(lake, "health")["health"]} == {
        live.source,
        f"{lake.folder.name}.later".lower(),
    }

    assert statuses(over(lake, "rollback", "--wave", "2", expect=3)) == {"t": "refused"}
    over(lake, "rollback", "--wave", "2", "--yes")
    assert live.visible()[0] == "hive"
    assert statuses(over(lake, "rollback", "--wave", "2", "--yes")) == {"t": "pending"}
    for command, flags in (("run", ()), ("cutover", ()), ("finalize", ("--retention", "0s", "--yes"))):
        over(lake, command, "--only", "t", *flags)
    assert [(one["target"], one["phase"]) for one in over(lake, "status", "--wave", "2")["estate"]] == [
        (live.source, "finalized")
    ]


@pytest.mark.core
def test_failures_stop_a_run_only_beyond_their_limit_and_maintenance_follows(lake):
    for name in ("a", "b"):
        lake.put(f"{name}/torn.parquet", b"PAR1")
    for number in range(5):
        lake.write(f"c/{number}.parquet", {"id": [number]})
    lake.write("d/0.parquet", {"id": [1]})
    lake.configure({"maintenance": {"default": {"steps": "compact"}}})
    path = lake.folder / "estate.yaml"
    path.write_text("defaults: {verify: metadata}\ntables:\n  - source/*\n  - {source: source/c, maintain: true}\n")
    stopped = over(lake, "run", "--parallel", "1", "--max-failures", "1", expect=3)
    assert statuses(stopped) == {"a": "refused", "b": "refused", "c": "not-run", "d": "not-run"}
    before = contents(lake.warehouse)
    assert statuses(over(lake, "run", "--dry-run", "--only", "c,d")) == {"c": "ok", "d": "ok"}
    assert contents(lake.warehouse) == before

    result = over(lake, "run", expect=3)
    assert statuses(result) == {"a": "refused", "b": "refused", "c": "ok", "d": "ok"}
    assert [(s["table"], s["after"]["data_files"]) for s in result["maintenance"] if s["outcome"] == "done"] == [
        ("source.c", 1)
    ]
    shutil.rmtree(lake.source / "c")
    assert statuses(over(lake, "health", "--only", "c")) == {"c": "ok"}
    path.write_text("tables:\n  - {source: source/d, sort-by: id}\n  - {source: source/a, target: source.c}\n")
    changed = over(lake, "run", expect=3)["estate"]
    assert [one["findings"][0]["code"] for one in changed] == ["options-changed", "target-taken"]
    assert statuses(over(lake, "rollback", "--only", "a", "--yes", expect=3)) == {"a": "refused"}
