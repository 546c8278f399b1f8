"""Each kind of record opens whole as commit 80d0679 stored it, and is stored again as that release reads it.

That commit's own writers made the files under `stored/`, with every field away from its default. Never remake them.
"""

import gzip
import json
import shutil
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from icelift.aws.spark.records import Record, Records
from icelift.core.errors import RefusedError, RetryableError
from icelift.core.results.aws import Migration
from icelift.core.results.shadow import Move, Run, SyncFailure
from icelift.core.results.switchover import Step
from icelift.estate.run_table import last_failure, record_failure
from icelift.shadow.leases import holding_writers, writing
from icelift.state import locate
from icelift.state.ledger import read_with_retired
from icelift.state.locate import Note, leave_note, read_entry, read_note, write_entry
from icelift.state.model import Cutover, Phase, Shadow, State, TrackedSource, read_state
from icelift.state.shadow_records import ShadowRecords, Signpost
from icelift.storage import Stores
from icelift.writers.journal import PENDING_FORMAT, Journal, PendingBatch

STORED = Path(__file__).parent / "stored"
CONTEXT = SimpleNamespace(stores=Stores())
AT, BY, SNAPSHOT = "2026-01-02T03:04:05+00:00", "etl@host", 8795319724861932771
NAMES, ENTRY, LEDGER = (
    ["hive.db.orders", "hive.db.orders_iceberg"],
    "/state/entries/1.json.gz",
    "/state/ledgers/7.parquet",
)
OPTIONS, ALLOWED = {"partition_by": ["day(ts)"], "rename": ["größe = size"]}, {"nanoseconds": "truncate"}
SOURCE = TrackedSource(
    NAMES[0], "ctas", OPTIONS, ALLOWED, True, "id long, ts timestamp", {"id": ["id", "long"]}, 12, "/lake/orders"
)
HISTORY = Step("ctas", AT, BY, 7, "full", 2, 30, 1), Step("switch", AT, BY, SNAPSHOT, None, 0, 0)
CUTOVER = Cutover(*NAMES, "update", AT, SNAPSHOT, ENTRY, 3, False, 1.5, "/lake/orders-back")
MOVES = Move("dual-write", AT, BY), Move("reads-on-iceberg", AT, BY, ("no run",), 86400.0)
FILLED = {"day": "cast(ts as date)", "id": None}
SHADOW = Shadow(MOVES, True, (86400, 0, 1.5), "dt date", "hive.db.v", "trino", FILLED, ("day",), "/state")
SOURCES = SOURCE, TrackedSource("/lake/more", "add-files")
STATES = {
    1: State(Phase.ROLLING_BACK, SOURCES, SNAPSHOT, LEDGER, True, True, HISTORY, False, CUTOVER),
    2: State(Phase.SYNCED, (SOURCE,), 7, LEDGER, False, False, HISTORY[:1], True, None, SHADOW),
}


def at(folder):
    return SimpleNamespace(state_folder=str(folder))


def assert_stored_alike(folder, pattern):
    """Byte for byte, so the release goes on reading what a later icelift writes beside it."""
    (ours,), (released,) = folder.glob(pattern), STORED.glob(pattern)
    assert ours.read_bytes() == released.read_bytes()


@pytest.mark.parametrize("version", STATES)
def test_table_state(version):
    properties = json.loads((STORED / f"properties-{version}.json").read_text())
    assert properties["icelift.format-version"] == str(version)
    assert read_state(properties, "db.t") == STATES[version]
    assert STATES[version].properties() == properties | {"icelift.format-version": "2"}


def test_a_ledger():
    files, retired = read_with_retired(Stores(), str(STORED / "ledgers/7.parquet"))
    row = {"path": "/lake/orders/p=1/a.parquet", "size": 10, "token": "10:5", "format": "parquet"}
    row |= {"folder": '{"p": "1"}', "rows": 30, "action": "register", "reason": "why", "partitions": [["1"]]}
    row |= {"spec_id": 0, "snapshot_id": 7, "source": NAMES[0]}
    assert files.to_pylist() == [row]
    assert retired.to_pylist() == [row | {"path": "/lake/orders/p=1/b.parquet", "action": "retired"}]


HIVE_ENTRY = {
    "table": {
        "dbName": "db",
        "tableName": "orders",
        "sd": {"location": "/lake/orders", "cols": [{"name": "id", "type": "int"}]},
    },
    "partitions": ({"values": ["1"], "sd": {"location": "/lake/orders/p=1"}},),
    "indexes": (),
    "constraints": ({"column_name": "id", "enable_cstr": True},),
    "dropped": {("2",), ("3",)},
}
GLUE_ENTRY = {
    "table": {
        "Name": "orders",
        "StorageDescriptor": {"Location": "s3://lake/orders", "Columns": [{"Name": "id", "Type": "int"}]},
    },
    "partitions": ({"Values": ["1"], "StorageDescriptor": {"Location": "s3://lake/orders/p=1"}},),
    "indexes": ({"IndexName": "by_p", "Keys": ["p"]},),
    "constraints": (),
    "dropped": set(),
}


@pytest.mark.parametrize(("kind", "parts"), [("hive", HIVE_ENTRY), ("glue", GLUE_ENTRY)])
def test_a_saved_entry(tmp_path, kind, parts):
    released = STORED / f"entries/{kind}.json.gz"
    saved = read_entry(CONTEXT, str(released))
    assert asdict(saved) == {"kind": kind, "database": "db", "name": "orders", **parts, "displaced": None}
    ours = Path(write_entry(CONTEXT, at(tmp_path), saved))
    assert gzip.decompress(ours.read_bytes()) == gzip.decompress(released.read_bytes())


def test_a_note(tmp_path, monkeypatch):
    note = Note("restoring", "0b6e2f0c-5d7a-4c1e-9f3b-2a8d4e6c1f70", NAMES, ENTRY)
    assert read_note(CONTEXT, at(STORED)) == note
    monkeypatch.setattr(locate, "named", lambda *_: at(tmp_path))
    leave_note(CONTEXT, note)
    assert_stored_alike(tmp_path, "whereabouts.json")


def test_a_shadows_records(tmp_path):
    table = SimpleNamespace(metadata=SimpleNamespace(table_uuid="0b6e2f0c"))
    found = locate.LocatedTable(at("/state"), table, STATES[2])
    failure = SyncFailure(AT, "2026-01-02T04:00:00+00:00", 2, "The catalog is down.", 9, "2026-01-02T05:00:00+00:00")
    unsynced = ("/lake/orders/p=1/c.parquet",)
    run = Run(AT, BY, "reads-on-iceberg", False, True, 7, 30, 3, 0.1, 0.05, ("rows-differ",), unsynced)
    released = ShadowRecords(CONTEXT, str(STORED))
    assert released.signpost() == Signpost(NAMES[0], "dt date", OPTIONS)
    assert (released.failure(), released.runs(found)) == (failure, [run])

    ours = ShadowRecords(CONTEXT, str(tmp_path))
    ours.point(STATES[2])
    ours.record_failure(failure)
    ours.add_run(found, run)
    for pattern in ("source.json", "failure.json", "reconciliations/0b6e2f0c-20260102T030405/002-reads-on-iceberg/*"):
        assert_stored_alike(tmp_path, f"shadow/{pattern}")


def test_a_journal(tmp_path):
    released, ours = Journal(CONTEXT, str(STORED)), Journal(CONTEXT, str(tmp_path))
    assert (released.is_done("first"), released.is_done("second"), released.unsynced()) == (True, False, ["first"])
    staging, home = "/lake/orders/_icelift_staging", "/lake/orders/p=1"
    moves = [(f"{staging}/2/p=1/d.parquet", f"{home}/icelift-d.parquet")]
    pending = PendingBatch(NAMES[0], f"{staging}/2", moves, [f"{home}/a.parquet"], [(["1"], home)])
    assert PENDING_FORMAT.read(Stores(), str(STORED / "shadow/pending/second.json")) == pending

    PENDING_FORMAT.write(Stores(), str(tmp_path / "shadow/pending/second.json"), pending)
    ours.mark_done("first", f"{staging}/1")
    ours.mark_unsynced("first")
    for pattern in ("pending/second.json", "done/first.json", "unsynced/first.json"):
        assert_stored_alike(tmp_path, f"shadow/{pattern}")


def test_a_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1767323045.5)
    monkeypatch.setattr("icelift.shadow.leases.who", lambda: BY)
    with writing(Stores(), str(tmp_path), 0):
        assert_stored_alike(tmp_path, "shadow/writers/*")
    shutil.copy(STORED / "shadow/writers/lease.json", tmp_path / "shadow/writers")
    with pytest.raises(RetryableError, match=f"by {BY}"), holding_writers(Stores(), str(tmp_path), 0):
        pass


def test_a_requests_record(tmp_path):
    arn = "arn:aws:s3tables:us-east-1:111122223333:bucket/b/table/t"
    outcome = True, "InternalError", "It broke.", 5, 4, 3, 1, 0, {"plan": "/reports/plan.json"}, True
    migration = Migration("spark", "5c1d", "start", "failed", AT, AT, arn, *outcome)
    reviewed = {"layout": ["day(ts)"], "source_version": 12}
    settings = 7, ALLOWED, reviewed, True, "/lake/iceberg", ("tags",), True
    record = Record(migration, 1, {"name": "orders"}, "/lake/orders", {"plan": "/reports"}, *settings)
    released, ours = Records(Stores(), str(STORED)), Records(Stores(), str(tmp_path))
    assert (released.all(), released.verdict_on(record)) == ([record], "publish")
    assert [ours.add(record), ours.add(record), ours.decide(record, "publish")] == [True, False, True]
    assert_stored_alike(tmp_path, "migrations/*.json")
    assert_stored_alike(tmp_path, "migrations/*.verdict")


def test_the_last_failure_of_an_estates_table(tmp_path, monkeypatch):
    assert last_failure(CONTEXT, at(STORED)) == f"The run of {AT} ended as refused: It was refused."
    monkeypatch.setattr("icelift.estate.run_table.now", lambda: AT)
    record_failure(CONTEXT, at(tmp_path), RefusedError("It was refused."))
    assert_stored_alike(tmp_path, "last-failure.json")
