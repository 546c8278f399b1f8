"""State as format version 1 stored it, spelled out here so that no change of the code can change it too."""

import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from icelift.core.errors import RefusedError
from icelift.core.results.shadow import Move, Stage
from icelift.core.results.switchover import Step
from icelift.state.model import Phase, Shadow, read_state

LEDGER = pa.schema(
    {
        "path": pa.string(),
        "size": pa.int64(),
        "token": pa.string(),
        "format": pa.string(),
        "folder": pa.string(),
        "rows": pa.int64(),
        "action": pa.string(),
        "reason": pa.string(),
        "partitions": pa.list_(pa.list_(pa.string())),
        "spec_id": pa.int32(),
        "snapshot_id": pa.int64(),
        "source": pa.string(),
    }
)
STEP = {"at": "2026-01-02T03:04:05+00:00", "by": "etl@host", "files": 1, "rows": 1, "removed_files": 0}
BEFORE_SHADOWS = {  # as commit cc1d602 wrote them
    "icelift.format-version": "1",
    "icelift.phase": "synced",
    "icelift.source": "/lake/orders",
    "icelift.feeds": '[{"source": "/lake/orders", "strategy": "ctas", "options": {"partition_by": ["day(ts)"]}, '
    '"allowed": {"nanoseconds": "truncate"}, "infers_schema": true, "source_schema": null, '
    '"declared": null, "version": null, "root": "/lake/orders"}]',
    "icelift.snapshot-id": "7",
    "icelift.ledger": "/state/7.parquet",
    "icelift.has-own-rows": "false",
    "icelift.fully-verified": "true",
    "icelift.history": '[{"command": "ctas", "at": "2026-01-02T03:04:05+00:00", "by": "etl@host", '
    '"snapshot_id": 7, "verification": "full", "files": 2, "rows": 30, "removed_files": 0}]',
    "icelift.created": "true",
    "icelift.cutover": "null",
}
MOVE = {"at": STEP["at"], "by": STEP["by"]}
SHADOW = {
    "moves": [
        {"to": "dual-write", **MOVE, "forced_past": [], "wait_seconds": None},
        {"to": "reads-on-iceberg", **MOVE, "forced_past": ["no run", "1d to pass"], "wait_seconds": 86400.0},
    ],
    "sync": False,
    "waits": [86400.0, 0.0, 1.5],
    "keys": "dt date",
    "view": "glue.db.v",
    "dialect": "trino",
    "filled": {"day": "cast(ts as date)", "id": None},
}


def stored(lake, version="1"):
    """A table that has been cut over, with one borrowed file and one that it has let go."""
    path, source = lake.write("a", {"id": [1]}), str(lake.source)
    lake.catalog().create_namespace("db")
    table = lake.catalog().create_table("db.t", pa.schema({"id": pa.int64()}))
    table.add_files([str(path)])
    snapshot, size, ledger = table.current_snapshot().snapshot_id, path.stat().st_size, lake.folder / "ledger.parquet"
    row = {"path": str(path), "size": size, "token": f"{size}:{path.stat().st_mtime_ns}", "format": "parquet"}
    row |= {"folder": "{}", "rows": 1, "action": "register", "partitions": [[]], "spec_id": 0}
    row |= {"snapshot_id": snapshot, "source": source}
    pq.write_table(pa.Table.from_pylist([row, row | {"path": f"{source}/b", "action": "retired"}], LEDGER), ledger)
    tracked = {"source": source, "strategy": "snapshot", "options": {}, "allowed": {"int96": "keep"}}
    tracked |= {"infers_schema": True, "source_schema": None, "declared": None, "version": None, "root": source}
    cutover = {"name": "db.t", "staged": "db.t", "method": "mark", "at": STEP["at"], "snapshot_id": snapshot}
    cutover |= {"entry": None, "unregistered": 0, "mirrored": True, "pause_seconds": 1.5, "written_to": None}
    history = [STEP | {"command": "snapshot", "snapshot_id": snapshot, "verification": "full"}]
    properties = {
        "icelift.format-version": version,
        "icelift.phase": "cutover",
        "icelift.source": source,
        "icelift.feeds": json.dumps([tracked]),
        "icelift.snapshot-id": str(snapshot),
        "icelift.ledger": str(ledger),
        "icelift.has-own-rows": "false",
        "icelift.fully-verified": "true",
        "icelift.history": json.dumps(history),
        "icelift.created": "true",
        "icelift.cutover": json.dumps(cutover),
    }
    table.transaction().set_properties(properties).commit_transaction()
    return properties


def test_version_1_opens_whole_and_can_be_carried_on(dry_lake):
    properties = stored(dry_lake)
    again = read_state(properties, "db.t").properties()
    assert json.loads(again.pop("icelift.history")) == json.loads(properties.pop("icelift.history"))
    assert again == properties | {"icelift.format-version": "2"}

    status = dry_lake.run("status", source=False)
    assert (status["table"]["phase"], status["table"]["registered"]["files"]) == ("cutover", 1)
    assert (status["cutover"]["pause_seconds"], set(status["lag"].values())) == (1.5, {0})
    dry_lake.run("finalize", "--yes", source=False)
    assert dry_lake.table().properties["icelift.phase"] == "finalized"


def test_state_from_before_shadows_opens_and_only_its_version_changes():
    state = read_state(BEFORE_SHADOWS, "db.t")
    assert (state.phase, state.snapshot_id, state.shadow, state.has_ledger) == (Phase.SYNCED, 7, None, True)
    assert [str(term) for term in state.sources[0].recorded.partition_by] == ["day(ts)"]
    assert state.properties() == BEFORE_SHADOWS | {"icelift.format-version": "2"}


def test_a_shadow_opens_whole_and_is_stored_in_version_2():
    properties = BEFORE_SHADOWS | {"icelift.shadow": json.dumps(SHADOW)}
    state = read_state(properties, "db.t")
    moves = Move("dual-write", **MOVE), Move("reads-on-iceberg", *MOVE.values(), ("no run", "1d to pass"), 86400)
    assert state.shadow == Shadow(moves, False, (86400, 0, 1.5), "dt date", "glue.db.v", "trino", SHADOW["filled"])
    assert (state.shadow.stage, state.has_ledger) == (Stage.READS, False)
    assert state.properties()["icelift.format-version"] == "2"
    assert json.loads(state.properties()["icelift.shadow"]) == SHADOW | {"defaulted": [], "state_folder": None}

    moved = replace(state, shadow=state.shadow.moved(Stage.ICEBERG_ONLY, ("no run",), 0.0))
    again = read_state(moved.properties(), "db.t")
    assert (again, again.shadow.stage, again.shadow.moves[:2]) == (moved, Stage.ICEBERG_ONLY, moves)


@pytest.mark.parametrize("text", ["", "null", "{}", json.dumps(SHADOW)[:-9], json.dumps(SHADOW | {"waits": 3})])
def test_a_damaged_shadow_is_refused(text):
    with pytest.raises(RefusedError, match=r"properties of db\.t are damaged"):
        read_state(BEFORE_SHADOWS | {"icelift.shadow": text}, "db.t")


def test_a_published_branch_is_no_state():
    assert read_state({"icelift-published-branches": '["nightly"]'}, "db.t") is None


def test_a_damaged_list_of_published_branches_is_refused_until_it_is_unset(dry_lake):
    stored(dry_lake)
    dry_lake.table().transaction().set_properties({"icelift-published-branches": '["night'}).commit_transaction()
    assert "state-unreadable" in dry_lake.refused("wap discard", "--branch", "nightly", source=False).codes
    dry_lake.table().transaction().remove_properties("icelift-published-branches").commit_transaction()
    dry_lake.run("wap discard", "--branch", "nightly", source=False)


def test_a_later_version_is_refused(dry_lake):
    stored(dry_lake, "3")
    assert "Upgrade icelift" in dry_lake.refused("status", source=False)["error"]


def test_the_history_keeps_its_first_step_and_the_changes_of_phase(dry_lake):
    state = read_state(stored(dry_lake), "db.t")
    for number, command in enumerate(["cutover", *["sync"] * 30]):
        state = state.after(Step(command, "", "", number, None, 0, 0))
    assert [step.command for step in state.history] == ["snapshot", "cutover", *["sync"] * 20]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["cutover", "--pause-command", "true"], "--resume-command"),
        (["cutover", "--pause-command", " ", "--resume-command", "true"], "is empty"),
        (["cutover", "--max-pause", "15"], "--max-pause"),
        (["cutover", "--switch", "swap"], "update, recreate, mark"),
        (["rollback", "--yes", "please"], "true, false"),
        (["finalize", "--retention", "a week"], "--retention"),
    ],
)
def test_bad_controls_change_nothing(dry_lake, arguments, complaint):
    stored(dry_lake)
    assert complaint in dry_lake.refused(*arguments, source=False, expect=2)["error"]


@pytest.mark.parametrize(("flags", "code"), [(["--yes"], 0), (["--yes", "TRUE"], 0), (["--yes=false"], 3), ([], 3)])
def test_a_switch_is_given_bare_or_with_a_value(dry_lake, flags, code):
    stored(dry_lake)
    dry_lake.run("finalize", *flags, "--retention", "1d", source=False, expect=code)
