"""A step that switches, compacts, drops or deletes looks first, and its refusal leaves a way on."""

import shutil
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.types import LongType

import icelift
from support.live import QUICK, Live, live_in
from support.remedies import flags_in

NOW = ("--retention", "0", "--yes")
ROWS = [(1, 1), (2, 2)]


@pytest.fixture
def live(lake):
    live = Live(lake)
    for value, p in ROWS:
        live.put(p, [value], "f")
    return live


@pytest.mark.extra
def test_a_lost_file_of_the_tables_own_stops_a_cutover_and_a_finalize(live):
    live.start("ctas")
    Path(live.lake.data_files()[0].file_path).unlink()
    assert "file-differs" in live.run("status", expect=1).codes
    assert "sync --repair --yes" in live.run("cutover", expect=3)["error"]
    live.run("sync", "--repair", "--yes")
    live.run("cutover")

    own = Path(live.lake.data_files()[0].file_path)
    content = own.read_bytes()
    own.unlink()
    assert "file-differs" in live.run("finalize", *NOW, "--delete-source", expect=3).codes
    own.write_bytes(bytes(len(content)))
    assert "table-unreadable" in live.run("finalize", *NOW, "--delete-source", expect=3).codes
    own.write_bytes(content)
    assert live.main("finalize", *NOW, "--delete-source") == 0
    assert (live.rows(), live.source_rows()) == (ROWS, [])


def test_a_source_file_is_deleted_only_if_its_content_was_migrated(live):
    live.start("ctas")
    live.run("cutover")
    # What the table's users do after the cutover does not count against the source's files.
    live.table().delete("p = 2")
    live.table().update_schema().add_column("more", LongType()).commit()
    live.table().update_spec().add_identity("more").commit()

    live.overwrite_unseen(path := live.lake.source / "p=1/f", [7])
    assert live.run("finalize", *NOW, "--delete-source", expect=3).finding("rows-differ")["file"].endswith("p=1/f")
    live.overwrite_unseen(path, [1])
    assert live.main("finalize", *NOW, "--delete-source") == 0
    assert live.source_rows() == []


@pytest.mark.extra
def test_a_trial_delete_is_not_hidden_by_a_sync_and_a_repair_undoes_it(live):
    live.start("add-files")
    live.table().delete("p = 1")
    live.put(3, [3])
    live.run("sync")
    assert "sync --repair" in live.run("cutover", expect=1)["error"]
    live.run("sync", "--repair", "--yes")
    live.run("cutover")
    assert live.rows() == [*ROWS, (3, 3)]


@pytest.mark.extra
def test_a_trial_insert_and_a_removed_file_are_no_dead_end(live):
    live.start("add-files")
    live.append(None, id=[9], p=[9])
    live.put(3, [3])
    live.run("sync")
    live.drop(1)
    live.run("sync", expect=3)
    assert "not-confirmed" in live.run("sync", "--repair", expect=3).codes
    live.run("sync", "--repair", "--yes")
    live.run("cutover")
    assert live.rows() == [(2, 2), (3, 3)]


@pytest.mark.extra
def test_a_column_that_was_dropped_and_added_again_is_verified(lake):
    lake.write("a", {"id": [1], "n": [5]})
    lake.run("ctas")
    lake.table().update_schema().delete_column("n").commit()
    lake.table().update_schema().add_column("n", LongType()).commit()
    assert "rows-differ" in lake.run("cutover", source=False, expect=1).codes
    lake.run("sync", "--repair", "--yes", source=False)
    lake.run("cutover", source=False)
    lake.assert_rows({"id": [1], "n": [5]})


def test_an_overwritten_borrowed_file_is_not_compacted(live):
    live.start("snapshot", "--verify", "metadata")
    live.put(1, [7], "f")
    compact = ("maintain", "--steps", "compact", "--rewrite-all")
    assert "Run sync first" in live.run(*compact, expect=3)["error"]
    live.run("sync", "--verify", "metadata")
    live.run(*compact, "--verify", "metadata")
    assert live.rows() == [(2, 2), (7, 1)]


@pytest.mark.extra
def test_nor_is_one_of_the_same_size_after_a_cutover(live):
    live.start("snapshot")
    live.run("cutover")
    live.put(1, [7], "f")
    compact = ("maintain", "--steps", "compact", "--rewrite-all", *QUICK)
    (way_on,) = flags_in(live.run(*compact).finding("source-changed")["message"])
    live.put(1, [1], "f")
    assert live.rows() == ROWS
    live.run(*compact, *way_on)
    shutil.rmtree(live.lake.source)
    assert live.rows() == ROWS


def test_a_rollback_does_not_drop_the_last_copy(live):
    live.start("ctas", "--verify", "metadata")
    shutil.rmtree(live.lake.source)
    assert "last copy of 2 rows" in live.run("rollback", "--yes", expect=3)["error"]
    assert live.rows() == ROWS
    live.run("rollback", "--yes", "--discard-changes")
    assert live.table() is None


@pytest.mark.extra
@pytest.mark.parametrize("is_cut_over", [False, True])
def test_a_rollback_sees_a_file_that_was_rewritten_at_its_size_and_time(live, is_cut_over):
    live.start("ctas")
    if is_cut_over:
        live.run("cutover")
    live.overwrite_unseen(path := live.lake.source / "p=1/f", [7])
    assert str(path) in live.run("rollback", "--yes", expect=3)["error"]
    live.overwrite_unseen(path, [1])
    live.run("rollback", "--yes")


@pytest.mark.parametrize("is_cut_over", [False, True])
def test_a_rollback_does_not_lose_a_branch_in_silence(live, is_cut_over):
    live.start()
    if is_cut_over:
        live.run("cutover")
    table = live.table()
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "trial").commit()
    live.run("rollback", "--dry-run")
    table.append(pa.Table.from_pydict({"id": [9], "p": [9]}, table.schema().as_arrow()), branch="trial")
    assert "branch 'trial'" in live.run("rollback", "--yes", expect=3)["error"]
    table.manage_snapshots().create_tag(table.refs()["trial"].snapshot_id, "kept").remove_branch("trial").commit()
    assert "tag 'kept'" in live.run("rollback", "--yes", expect=3)["error"]
    live.run("rollback", "--yes", "--discard-changes")


def test_an_old_version_is_never_cut_over(dry_lake):
    dry_lake.write("a", {"id": [1]})
    with pytest.raises(icelift.UsageError, match="no option 'source_version'"):
        icelift.migrate(dry_lake.source, "db.t", source_version=0, warehouse=dry_lake.warehouse)


@pytest.mark.extra
@pytest.mark.parametrize("strategy", ["ctas", "snapshot"])
def test_a_file_that_was_rewritten_at_its_size_and_time_is_not_missed(live, strategy):
    live.start(strategy, *QUICK)
    (live.lake.source / "p=2/f").chmod(0o600)
    assert [live.run("sync", *QUICK)["committed"] for _ in range(2)] == [True, False]  # the check is recorded
    live.overwrite_unseen(live.lake.source / "p=1/f", [7])
    assert "sync --repair" in live.run("sync", *QUICK, expect=1)["error"]
    live.run("sync", "--repair", "--yes", *QUICK)
    assert live.table().scan("id = 7").to_arrow().to_pylist() == [{"id": 7, "p": 1}]


@pytest.mark.extra
def test_an_own_file_that_was_overwritten_at_its_size_stops_a_cutover(live):
    live.start("ctas")
    own = Path(live.lake.data_files()[0].file_path)
    own.write_bytes(bytes(own.stat().st_size))
    assert "Nothing was switched" in live.run("cutover", expect=1)["error"]
    live.run("sync", "--repair", "--yes")
    live.run("cutover")
    assert live.rows() == ROWS


@pytest.mark.extra
@pytest.mark.parametrize("kind", ["raw", "glue"])
def test_a_table_whose_source_has_gone_can_become_the_table_of_record(request, lake, kind):
    live = live_in(kind, request, lake)
    live.put(1, [1])
    live.start("ctas", *QUICK)
    shutil.rmtree(lake.source)
    if kind == "glue":
        live.tables.glue.delete_table(DatabaseName=live.database, Name="t")
    assert "last copy of 1 row" in live.run("cutover", expect=3)["error"]
    assert not live.run("cutover", "--dry-run")["committed"]
    assert live.run("cutover", "--yes")["cutover"]["method"] == "mark"
    assert "last copy" in live.run("rollback", "--yes", expect=3)["error"]
    live.run("rollback", "--yes", "--discard-changes")
    live.run("cutover")
    live.run("status")
    live.run("finalize", *NOW)
    assert live.rows() == [(1, 1)]


def test_a_table_that_borrowed_from_a_source_that_has_gone_cannot(live):
    live.start("snapshot", *QUICK)
    shutil.rmtree(live.lake.source)
    assert "borrows 2 files" in live.lake.refused("cutover", "--yes", source=False)["error"]


@pytest.mark.extra
def test_rows_whose_files_the_source_has_lost_are_kept_as_the_refusal_says(live):
    live.start("ctas", *QUICK)
    live.drop(1)
    method, keep, *_ = flags_in(live.run("rollback", "--yes", expect=3)["error"])
    live.put(3, [3])
    live.run("cutover", *method, *keep)
    assert live.rows() == [*ROWS, (3, 3)]


@pytest.mark.parametrize("sign", ["partition-location-missing", "unregistered-folder", "unfinished-job"])
def test_a_source_that_may_lack_rows_keeps_its_name_unless_that_is_accepted(request, lake, sign):
    live = live_in("glue", request, lake)
    lake.write("p=1/f", {"id": [1]}) if sign == "unregistered-folder" else live.put(1, [1])
    if sign == "partition-location-missing":
        live.tables.add_partitions(live.database, "t", [2])
    if sign == "unfinished-job":
        (lake.source / "_temporary/0").mkdir(parents=True)
    migrate = partial(lake.run, "migrate", *QUICK, source=live.source, target=None)
    refusal = migrate(expect=3)
    assert (refusal.finding(sign)["severity"], live.names()) == ("error", ["t"])
    assert migrate(*flags_in(refusal["error"])[-1], "--dry-run")["cutover"]["method"] == "update"


@pytest.mark.extra
def test_a_cutover_looks_before_it_follows_and_again_once_writers_are_paused(request, lake):
    live = live_in("glue", request, lake)
    for value, p in ROWS:
        live.put(p, [value])
    live.start("ctas")
    aside = (lake.source / "p=1").rename(lake.folder / "aside")
    assert "partition-location-missing" in live.run("cutover", expect=3).codes
    assert live.rows() == ROWS
    aside.rename(lake.source / "p=1")

    (staging := lake.source / ".spark-staging-1").mkdir()
    assert (
        "unfinished-job" in live.run("cutover", "--pause-command", "true", "--resume-command", "true", expect=3).codes
    )
    assert live.visible() == ("hive", ROWS)
    live.run("cutover", "--pause-command", f"rmdir {staging}", "--resume-command", "true")
    assert live.visible() == ("iceberg", ROWS)


@pytest.mark.extra
def test_a_delta_log_is_no_proof_that_its_files_are_there(lake):
    write_deltalake(lake.source, pa.table({"id": [1, 2], "p": [1, 2]}), partition_by="p")
    live = Live(lake)
    live.start("ctas", *QUICK)
    live.drop(1)
    method, keep, *_ = flags_in(live.run("rollback", "--yes", expect=3)["error"])
    log = (lake.source / "_delta_log").rename(lake.folder / "log")
    live.run("sync", expect=2)
    log.rename(lake.source / "_delta_log")
    live.run("cutover", *method, *keep)
    assert live.rows() == ROWS


@pytest.mark.extra
def test_rows_are_not_kept_beside_the_files_that_replace_them(live):
    live.start("ctas", *QUICK)
    (live.lake.source / "p=1/f").unlink()
    live.put(1, [1], "compacted")
    assert "stand in" in live.lake.refused("cutover", "--removed-files", "keep", source=False)["error"]


@pytest.mark.extra
def test_a_dropped_column_and_a_changed_name_mapping_stop_a_cutover(lake):
    lake.write("a", {"id": [1], "n": [5]})
    lake.run("snapshot")
    mapping = lake.table().properties[key := "schema.name-mapping.default"]
    lake.table().transaction().set_properties({key: mapping.replace('"n"', '"m"')}).commit_transaction()
    lake.run("cutover", source=False, expect=1)
    lake.table().transaction().set_properties({key: mapping}).commit_transaction()
    lake.table().update_schema().delete_column("n").commit()
    (way_on,) = flags_in(lake.run("cutover", source=False, expect=3)["error"])
    lake.run("cutover", *way_on, source=False)


@pytest.mark.extra
def test_a_borrowed_file_that_was_rewritten_unseen_is_neither_compacted_nor_handed_over(live):
    live.start("add-files")
    live.append(None, id=[9], p=[9])
    live.overwrite_unseen(path := live.lake.source / "p=1/f", [7])
    live.put(3, [3])
    live.run("sync")
    assert "source-changed" in live.run("maintain", "--steps", "compact", "--rewrite-all", *QUICK).codes
    live.overwrite_unseen(path, [1])
    live.run("cutover")
    live.overwrite_unseen(path, [7])
    assert str(path) in live.run("finalize", *NOW, expect=3)["error"]
    live.overwrite_unseen(path, [1])
    live.run("finalize", *NOW)


@pytest.mark.extra
def test_a_lost_file_is_missed_in_an_earlier_data_folder_too(live):
    live.start("ctas", *QUICK)
    live.table().transaction().set_properties({"write.data.path": str(live.lake.folder / "new")}).commit_transaction()
    Path(live.lake.data_files()[0].file_path).unlink()
    assert "file-differs" in live.run("status", expect=1).codes


@pytest.mark.extra
@pytest.mark.parametrize("start", ["snapshot", "shadow start"])
def test_a_compacted_snapshot_and_a_shadow_outlive_their_source_too(live, start):
    live.start(start, *QUICK)
    live.run("maintain", "--steps", "compact", "--rewrite-all", *QUICK)
    shutil.rmtree(live.lake.source)
    live.run("cutover", "--yes")
    assert (live.run("status")["shadow"], live.rows()) == (None, ROWS)


@pytest.mark.extra
def test_kept_rows_can_be_given_up_again(live):
    live.start("ctas", *QUICK)
    live.drop(1)
    live.run("cutover", "--removed-files", "keep")
    live.run("rollback", "--yes", "--discard-changes")
    assert "--discard-changes" in live.run("sync", "--repair", "--yes", expect=3)["error"]
    live.run("sync", "--repair", "--yes", "--discard-changes", *QUICK)
    live.drop(2)
    live.put(3, [3])
    live.run("sync", *QUICK)
    assert live.rows() == [(3, 3)]


@pytest.mark.extra
def test_rows_that_were_deleted_on_purpose_from_an_older_table_can_be_accepted(live):
    live.lake.catalog().create_namespace("db")
    live.lake.catalog().create_table("db.t", pa.schema({"id": pa.int64(), "p": pa.int32()}))
    live.start("add-files", *QUICK)
    live.table().delete("p = 1")
    (way_on,) = flags_in(live.run("cutover", expect=1)["error"])
    live.run("cutover", *way_on)
    assert live.rows() == [(2, 2)]


@pytest.mark.extra
@pytest.mark.parametrize("lost", ["snap-*.avro", "*-m0.avro"])
def test_a_table_that_has_lost_a_manifest_can_be_dropped(live, lost):
    live.start("snapshot", *QUICK)
    next(live.lake.warehouse.glob(f"db/t/metadata/{lost}")).unlink()
    assert "table-unreadable" in live.run("status", expect=3).codes
    live.run("rollback", "--discard-changes", "--yes")
    assert (live.table(), live.source_rows()) == (None, ROWS)


@pytest.mark.extra
def test_a_branch_that_has_the_last_copy_of_earlier_rows_is_not_dropped(live):
    live.start("ctas", *QUICK)
    live.table().manage_snapshots().create_branch(live.table().current_snapshot().snapshot_id, "old").commit()
    live.drop(1)
    live.run("sync", *QUICK)
    assert "branch 'old'" in live.run("rollback", "--yes", expect=3)["error"]
