import json
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from icelift.core.errors import RefusedError, RetryableError, UsageError
from icelift.core.progress import Silent
from icelift.formats.deletion_vector import cardinality, deleted_rows
from icelift.sources.delta import is_delta, list_delta, read_snapshot, replay
from icelift.storage import Stores
from icelift.storage.local import LocalStorage
from support.delta_logs import (
    CHECKPOINT_KINDS,
    TABLE_ID,
    DeltaLog,
    add,
    domain,
    features,
    inline,
    metadata,
    protocol,
    remove,
    write_json,
)
from support.servers.aws import KEY, REGION

HEAD = (features("v2Checkpoint", "deletionVectors", for_writers=["domainMetadata"]), metadata())


@pytest.fixture
def log(tmp_path):
    return DeltaLog(tmp_path / "table")


def with_checkpoint(log, kind):
    """Version 1 holds b, c and d, and has a checkpoint. Version 2 holds c, d and e."""
    log.commit(*HEAD, add("a"), add("b"), domain("owner", {"team": 1}))
    log.commit(remove("a"), add("c"), add("d"))
    files = log.checkpoint(*HEAD, domain("owner", {"team": 1}), remove("a"), add("b"), add("c"), add("d"), kind=kind)
    log.commit(remove("b"), add("e"))
    return files


def damage(log, version=None):
    with pytest.raises(RefusedError) as caught:
        log.inventory(version)
    (finding,) = caught.value.findings
    assert finding.code == "damaged-log"
    assert finding.file in finding.message
    return finding


def test_every_version_agrees_with_deltalake(log):
    def write(ids, parts, mode="append"):
        write_deltalake(log.root, pa.table({"id": ids, "p": parts}), partition_by=["p"], mode=mode)

    write([1, 2, 3, 4], ["a b", "50%/x:y", None, "é+%20"])
    write([5, 6], ["a b", "a b"])
    DeltaTable(log.root).delete("id = 5")
    DeltaTable(log.root).create_checkpoint()
    DeltaTable(log.root).optimize.compact()
    write([7], ["z"], "overwrite")
    DeltaTable(log.root).restore(2)
    assert log.inventory().version == DeltaTable(log.root).version() == 5
    for version in range(6):
        theirs = pa.table(DeltaTable(log.root, version=version).get_add_actions(flatten=False)).to_pylist()
        ours = log.inventory(version).files.to_pylist()
        assert {(f["path"].rpartition("/")[2], f["size"], json.loads(f["folder"])["p"]) for f in ours} == {
            (f["path"].rpartition("/")[2], f["size_bytes"], f["partition"]["p"]) for f in theirs
        }
        assert [LocalStorage().stat(f["path"]).size for f in ours] == [f["size"] for f in ours]


@pytest.mark.parametrize("kind", CHECKPOINT_KINDS)
def test_a_checkpoint_stands_in_for_the_commits_before_it(log, kind):
    with_checkpoint(log, kind)
    log.clean_up(before=1)
    assert sorted(pa.table(DeltaTable(log.root).get_add_actions())["path"].to_pylist()) == ["c", "d", "e"]
    log.clean_up(before=2)
    assert log.names() == ["c", "d", "e"]
    assert log.names(1) == ["b", "c", "d"]
    snapshot = log.snapshot()
    assert (snapshot.version, snapshot.table_id, snapshot.domains) == (2, TABLE_ID, {"owner": '{"team": 1}'})


@pytest.mark.parametrize("kind", CHECKPOINT_KINDS)
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_damaged_checkpoint_is_passed_over_while_the_commits_remain(log, kind, keep):
    broken = with_checkpoint(log, kind)[-1]
    broken.write_bytes(broken.read_bytes()[: int(broken.stat().st_size * keep)])
    assert log.names() == ["c", "d", "e"]
    log.clean_up(before=1)
    assert damage(log).file == str(broken)


def test_a_checkpoint_with_damaged_pages(log):
    (broken,) = with_checkpoint(log, "classic")
    broken.write_bytes(b"PAR1" + b"\xff" * 60 + broken.read_bytes()[64:])
    log.clean_up(before=1)
    assert damage(log).file == str(broken)


@pytest.mark.parametrize(("kind", "named"), [("multi-part", f"{0:020}.json"), ("v2-json", "_sidecars/")])
def test_a_checkpoint_that_lacks_a_file_is_never_used(log, kind, named):
    with_checkpoint(log, kind)[-1].unlink()
    assert log.names() == ["c", "d", "e"]
    log.clean_up(before=1)
    assert named in damage(log).file


@pytest.mark.parametrize("line", [0, 1, -1])
def test_a_json_checkpoint_that_lost_a_line(log, line):
    path = with_checkpoint(log, "v2-json")[0]
    lines = path.read_text().splitlines()
    del lines[line]
    path.write_text("\n".join(lines))
    log.clean_up(before=1)
    assert damage(log).file == str(path)


@pytest.mark.parametrize("hint", ['{"version": 0, "size": 3}', '{"version": 99, "size": 3, "parts": 2}', "{", ""])
def test_the_last_checkpoint_hint_cannot_mislead(log, hint):
    with_checkpoint(log, "classic")
    (log.folder / "_last_checkpoint").write_text(hint)
    assert log.names() == ["c", "d", "e"]


def test_other_files_in_the_log_add_nothing(log):
    with_checkpoint(log, "classic")
    (log.folder / "_staged_commits").mkdir()
    for name in (f"{1:020}.{2:020}.compacted.json", f"_staged_commits/{3:020}.json", f".{3:020}.json.tmp", "3.json"):
        write_json(log.folder / name, [add("stray")])
    assert log.names() == ["c", "d", "e"]


def test_a_gap_names_the_missing_commit(log):
    log.commit(*HEAD, add("a"))
    lost = log.commit(add("b"))
    log.commit(add("c"))
    lost.unlink()
    assert damage(log).file == damage(log, 1).file == str(lost)
    assert log.names(0) == ["a"]


@pytest.mark.parametrize("witness", [f"{0:020}.{1:020}.compacted.json", f"{1:020}.checkpoint.{1:010}.{2:010}.parquet"])
def test_a_lost_last_commit_shows_where_another_file_proves_it(log, witness):
    log.commit(*HEAD, add("a"))
    (log.folder / witness).write_text("x")
    assert damage(log).file == str(log.path(1))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\0\0\0\0",
        b'{"add": {"path": "b", "si',
        b"[1]",
        b'{"add": {"path": "b"}}',
        b'{"add": {"path": "b", "size": -1}}',
        b'{"add": {"path": "%FF", "size": 1}}',
        b'{"add": {"path": "\\ud800", "size": 1}}',
        b'{"add": {"path": "b", "size": 1, "partitionValues": {"p": [1]}}}',
        b'{"remove": {}}',
        b'{"protocol": {"minReaderVersion": "one"}}',
        b'{"metaData": {"id": "x"}}',
        b'{"metaData": {"id": "x", "schemaString": "{"}}',
        json.dumps(add("b", vector=inline([1]) | {"storageType": "z"})).encode(),
        json.dumps(add("b", vector=inline([1]) | {"storageType": "u", "pathOrInlineDv": "short"})).encode(),
    ],
)
def test_a_damaged_commit_is_named(log, content):
    log.commit(*HEAD, add("a"))
    log.path(1).write_bytes(content)
    assert damage(log).file == str(log.path(1))


def test_the_writers_totals_show_a_commit_cut_between_lines(log):
    log.commit(*HEAD, add("a"))
    log.path(0, "crc").write_text('{"numFiles": 2, "tableSizeBytes": 200}')
    assert "2 files of 200 bytes" in damage(log).message
    for content in ('{"numFiles": 1, "tableSizeBytes": 100}', "not JSON"):
        log.path(0, "crc").write_text(content)
        assert log.names() == ["a"]


def test_lines_may_cross_chunks(log, monkeypatch):
    monkeypatch.setattr(replay, "CHUNK_BYTES", 7)
    path = log.commit(*HEAD, {"commitInfo": {}}, {"unknown": 1, "add": None}, add("é"), add("b"))
    path.write_bytes(path.read_text().replace("\\u00e9", "é").replace("\n", "\r\n\r\n").strip().encode())
    assert log.names() == ["b", "é"]


@pytest.mark.parametrize(("version", "words"), [(0, "can no longer rebuild"), (3, "has no"), (-1, "has no")])
def test_a_version_out_of_reach_gives_the_range(log, version, words):
    with_checkpoint(log, "classic")
    log.clean_up(before=1)
    with pytest.raises(UsageError, match=f"--source-version: .* {words} version {version}. It has 1 to 2."):
        log.inventory(version)


def test_a_folder_with_no_log_or_an_empty_one(log, tmp_path):
    assert is_delta(Stores(), str(log.root))
    assert not is_delta(Stores(), str(tmp_path))
    with pytest.raises(UsageError, match="not a Delta table"):
        read_snapshot(Stores(), str(tmp_path), None)
    assert "holds no commit" in damage(log).message
    log.commit(protocol(), add("a"))
    assert "no metaData" in damage(log).message


def test_a_file_is_its_path_and_its_deletion_vector(log):
    first, second = log.vectors([1], [1, 2])
    log.commit(*HEAD, add("a"))
    log.commit(add("a", vector=first), remove("a"))
    log.checkpoint(*HEAD, add("a", vector=first), remove("a"))
    log.commit(add("a", vector=second), remove("a", vector=first))
    log.commit(remove("a", vector=second), add("a"))
    files = [file for version in range(4) for file in log.inventory(version).files.to_pylist()]
    assert [file["deletes"] and cardinality(file["deletes"]) for file in files] == [None, 1, 2, None]
    assert len({file["token"] for file in files}) == 3
    log.commit(add("a", vector=first))
    assert "live twice" in damage(log).message


def test_the_last_action_on_a_file_decides(log):
    log.commit(*HEAD, add("a%20b", size=1), add("gone"), domain("x", 1), domain("y", 1))
    log.commit(remove("a%20b"), remove("g%6Fne"), remove("never-added"), domain("x", 1, removed=True))
    assert log.names() == []
    log.commit(add("a%20b", size=2))
    log.commit(add("a%20b", size=3), domain("y", 2))
    assert log.snapshot().files["size"].to_pylist() == [3]
    assert log.snapshot().domains == {"y": "2"}


def test_row_counts_are_seen_as_text_or_as_a_struct(log):
    log.commit(*HEAD)
    log.checkpoint(*HEAD, add("a", rows=0), add("b"), add("c", stats_parsed={"numRecords": 1}), add("d", stats="{}"))
    log.commit(add("e", rows=1), add("f"), add("g", stats='{"numRecords": null}'))
    assert log.snapshot().files["has_row_count"].to_pylist() == [True, False, True, False, True, False, False]


def test_a_copy_of_the_table_keeps_its_tokens(log, tmp_path):
    log.commit(*HEAD, add("a", vector=log.vectors([1])[0]), add("b"))
    copy = DeltaLog(shutil.copytree(log.root, tmp_path / "copy"))
    assert copy.inventory().files["token"] == log.inventory().files["token"]


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(FileNotFoundError, RetryableError), (ConnectionError, RetryableError), (PermissionError, RefusedError)],
)
def test_a_failing_store_is_not_a_damaged_log(log, monkeypatch, failure, expected):
    def fail(*_):
        raise failure("no luck")

    log.commit(*HEAD)
    monkeypatch.setattr(LocalStorage, "read", fail)
    with pytest.raises(expected) as caught:
        log.inventory()
    assert "damaged-log" not in [finding.code for finding in caught.value.findings]


def test_a_table_on_s3(log, moto, fresh_name):
    with_checkpoint(log, "v2-parquet")
    log.clean_up(before=2)
    for number in range(10):
        log.commit(remove(f"n{number - 1}"), add(f"n{number}"))
    log.commit(add(f"s3a://{fresh_name}/other/f%20g", vector=log.vectors([4], [5, 6], prefix="ab")[1]))
    s3 = moto.client("s3")
    s3.create_bucket(Bucket=fresh_name)
    for path in filter(lambda path: path.is_file(), log.root.rglob("*")):
        s3.put_object(Bucket=fresh_name, Key=f"t/{path.relative_to(log.root)}", Body=path.read_bytes())
    settings = {"endpoint": moto.endpoint, "region": REGION, "access-key-id": KEY, "secret-access-key": KEY}
    stores, bucket = Stores.of({f"s3.{key}": value for key, value in settings.items()}), f"s3://{fresh_name}"

    inventory = list_delta(stores, f"{bucket}/t", "t", None, (), Silent())
    names = ["other/f g", "t/c", "t/d", "t/e", "t/n9"]
    assert inventory.files["path"].to_pylist() == [f"{bucket}/{name}" for name in names]
    assert inventory.other_roots == (f"{bucket}/other",)
    assert list(deleted_rows(stores, inventory.files["deletes"][0].as_py())) == [5, 6]
    assert not is_delta(stores, f"{bucket}/other")
