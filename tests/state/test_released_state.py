"""What a released version stored, taken on by this one. That version's code comes from git's history."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.live import QUICK, Live, live_in
from support.shadows import advance_to, batch, writer_for

pytestmark = pytest.mark.long
RELEASED = "80d0679"
NOW = ("--retention", "0", "--yes")
DRIVER = "import icelift, json, sys; sys.exit(any(icelift.main(one) for one in json.loads(sys.argv[1])))"


@pytest.fixture
def released(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASED, "lib"], cwd=Path(__file__).parents[2], capture_output=True)
    assert archive.returncode == 0, archive.stderr
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)

    def run(live, *commands):
        where = ["--target", live.target, "--warehouse", live.lake.warehouse]
        if live.lake.flags:
            config = json.loads(Path(live.lake.flags[1]).read_text())
            config.pop("consumers", None)  # the release has no such key
            (path := tmp_path / "released.json").write_text(json.dumps(config))
            where += ["--config", path]
        lines = json.dumps([[*command, *where] for command in commands], default=str)
        subprocess.run(
            [sys.executable, "-c", DRIVER, lines], env=os.environ | {"PYTHONPATH": f"{tmp_path}/lib"}, check=True
        )

    return run


def test_a_table_goes_on_to_its_end(lake, released):
    live = Live(lake)
    live.put(1, [1])
    live.put(2, [2], compression="brotli")
    released(live, ["snapshot", "--source", live.source])
    before = live.run("status")["table"]
    assert (before["registered"]["files"], before["rewritten"]["files"], before["fully_verified"]) == (1, 1, True)
    live.put(3, [3])
    assert live.run("sync").split == (1, 0)
    live.run("cutover")
    assert live.main("finalize", *NOW, "--delete-source") == 0
    assert (live.rows(), live.source_rows()) == ([(1, 1), (2, 2), (3, 3)], [(1, 1), (3, 3)])


def test_a_cutover_is_rolled_back_from_its_saved_entry(request, lake, released):
    live = live_in("glue", request, lake)
    live.put(1, [1])
    released(live, ["ctas", "--source", live.source, "--location", lake.warehouse / "table"], ["cutover"])
    live.append(live.name, id=[2], p=[2])
    live.run("rollback", "--yes")
    assert live.visible() == ("hive", [(1, 1), (2, 2)])


def test_a_shadow_keeps_its_history(lake, released):
    live = Live(lake)
    live.put(1, [1])
    released(live, ["shadow", "start", "--source", live.source, *QUICK], ["shadow", "reconcile"])
    assert [run["clean"] for run in live.run("status")["shadow"]["reconciliations"]] == [True]
    writer_for(live).append(batch(live, (2, 1)))
    advance_to(live, "reads-on-iceberg", "iceberg-only")
    assert live.rows() == [(1, 1), (2, 1)]
