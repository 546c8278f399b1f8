"""The demo, the Python functions and the job scripts."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

import icelift
from icelift.commands.registry import JOBS as COMMANDS
from support.every_job import JOBS, script_of
from support.lake import TARGET


@pytest.mark.long
def test_the_demo_runs_twice_and_its_query_works(lake, capsys):
    first = lake.run("demo", source=False, target=None)
    assert first.split == (25, 8)
    assert {"int96-timestamp", "subfolder", "type-widened", "name-case-drift", "small-files"} <= first.codes
    printed = capsys.readouterr().out
    assert "changes-meaning: nightly_load.sql" in printed
    assert "fine: revenue.sql" in printed
    exec(printed[printed.index("from pyiceberg") :], {})
    assert "[2250 rows x 7 columns]" in capsys.readouterr().out
    second = lake.run("demo", source=False, target=None)
    assert (second["committed"], second["verification"]["rows_compared"]) == (False, 8250)


def test_the_functions_give_reports_and_raise_errors_that_carry_one(lake):
    lake.write("p=1/a", {"id": [1]})
    target, where = (
        "`my db`.`it's.a table`",
        {"warehouse": lake.warehouse / "with space", "state": lake.folder / "state"},
    )
    assert icelift.plan(lake.source, target, **where).plan.strategy == "snapshot"
    made = icelift.ctas(f"file://{lake.source}", target, sort_by=["id desc"], properties={"a": "b"}, **where)
    assert (made.committed, made.verification.passed, made.plan.rewrite.rows) == (True, True, 1)
    assert icelift.verify(target, verify="metadata", **where).metadata_location == made.metadata_location
    assert icelift.status(target, **where).table.ledger.startswith(str(where["state"]))
    with pytest.raises(icelift.RefusedError, match="made from this source by ctas") as refusal:
        icelift.snapshot(lake.source, target, **where)
    assert refusal.value.report.to_dict()["status"] == "refused"
    with pytest.raises(icelift.UsageError, match="no option 'sortby'"):
        icelift.add_files(lake.source, target, sortby="id")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_a_script_that_passes_on_its_exit_code(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script_of(command)), "--no-such-flag"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(sys.argv[0], run_name="__main__")
    assert f"icelift {command} --help" in capsys.readouterr().err


@pytest.mark.long
def test_a_script_runs_under_spark_submit(lake, spark):
    lake.write("city=Zürich/a", {"id": [1]})
    submit = [Path(pyspark.__file__).parent / "bin/spark-submit", "--conf", "spark.ui.enabled=false"]
    flags = ["--source", lake.source, "--target", TARGET, "--warehouse", lake.warehouse, "--report", lake.folder / "r"]
    command = [*submit, "--jars", spark.conf.get("spark.jars"), JOBS / "add_files.py", *flags]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    subprocess.run(command, check=True, cwd=lake.folder, env=environment, capture_output=True)
    assert json.loads((lake.folder / "r").read_text())["verification"]["passed"]
    assert lake.column("city") == ["Zürich"]
