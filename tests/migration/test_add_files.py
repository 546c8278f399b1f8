import os
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

from icelift.catalogs.history import EVER_HELD
from support.lake import TARGET, contents
from support.live import QUICK
from support.upkeep import ROWS, foreign_table


def at(day, hour):
    return datetime(2024, 3, day, hour, tzinfo=UTC)


def existing_table(lake, **properties):
    catalog = lake.catalog()
    catalog.create_namespace("db")
    schema = Schema(NestedField(1, "id", LongType(), required=True), NestedField(2, "name", StringType()))
    table = catalog.create_table(TARGET, schema, properties=properties)
    table.append(pa.Table.from_pylist([{"id": 0, "name": "own"}], table.schema().as_arrow()))
    return table


@pytest.mark.core
def test_hidden_partitioning_registers_a_file_inside_one_day(lake):
    files = {"inside": [at(1, 0), at(1, 23)], "across": [at(1, 23), at(2, 0)], "some-null": [at(3, 1), None]}
    for name, times in files.items():
        lake.write(name, {"ts": times})
    lake.write("all-null", {"ts": pa.array([None], pa.timestamp("us", "UTC"))})
    result = lake.run("add-files", "--partition-by", "day(ts)")
    assert result.finding("spans-partitions")["count"] == 2
    borrowed = [Path(file.file_path).name for file in lake.data_files() if str(lake.source) in file.file_path]
    assert borrowed == ["all-null", "inside"]
    lake.assert_rows({"ts": [None, *(time for times in files.values() for time in times)]})


def test_folder_columns_outside_the_spec_force_a_rewrite_unless_dropped(lake):
    lake.write("year=2024/a", {"ts": [at(1, 0)]})
    flags = ["--partition-by", "day(ts)", "--strategy", "add-files"]
    assert lake.run("plan", *flags).finding("folder-value-not-in-spec")["column"] == "year"
    assert lake.run("add-files", "--partition-by", "day(ts)", "--drop", "year").split == (1, 0)
    lake.assert_rows({"ts": [at(1, 0)]})


def test_a_filter_lists_only_what_matches_and_a_rerun_adds_only_what_is_new(lake):
    for number, folder in enumerate(["dt=2024-01-01/r=eu", "dt=2024-01-01/r=us", "dt=2024-01-02/r=eu"]):
        lake.write(f"{folder}/a", {"id": [number]})
    stray = lake.put("dt=2024-01-02/r=eu/stray.csv", b"never listed")
    lake.run("add-files", "--partition-filter", "dt < 2024-01-02 and r = 'eu'")
    assert lake.column("id") == [0]
    assert lake.run("add-files", "--partition-filter", "dt=2024-01-01").split == (1, 0)
    stray.unlink()
    assert lake.run("status", source=False)["lag"]["new_files"] == 1
    assert lake.run("add-files").split == (1, 0)
    assert lake.column("id") == [0, 1, 2]

    before = contents(lake.warehouse)
    again = lake.run("add-files")
    assert (again["committed"], again["metadata_location"]) == (False, lake.table().metadata_location)
    assert contents(lake.warehouse) == before
    status = lake.run("status", source=False)["table"]
    assert (len(status["history"]), status["registered"]["files"], status["fully_verified"]) == (3, 3, True)


@pytest.mark.parametrize("strategy", ["snapshot", "ctas"])
def test_a_rerun_follows_new_and_wider_columns(lake, strategy):
    lake.write("a", {"id": pa.array([1], pa.int32()), "s": [{"x": 1}]})
    lake.run(strategy)
    lake.write("b", {"ID": [2**40], "s": [{"y": "new"}], "more": [True]})
    assert {"column-added", "type-widened"} <= lake.run(strategy).codes
    lake.assert_rows({"id": [1, 2**40], "s": [{"x": 1, "y": None}, {"x": None, "y": "new"}], "more": [None, True]})


def test_a_later_folder_does_not_lose_its_leading_zero(lake):
    lake.write("zip=94110/a", {"id": [1]})
    lake.run("add-files", "--verify", "metadata")
    lake.write("zip=02134/a", {"id": [2]})
    assert "--partition-types" in lake.refused("add-files")["error"]
    lake.run("add-files", "--partition-types", "zip int")
    assert lake.column("zip") == [2134, 94110]


@pytest.mark.parametrize("version", [pytest.param("1", marks=pytest.mark.extra), "2"])
def test_an_existing_table_keeps_its_rows_and_its_schema(lake, version):
    existing_table(lake, **{"format-version": version})
    lake.write("a", {"ID": pa.array([1], pa.int32()), "name": ["a"]})
    lake.write("b", {"id": [2], "extra": [True]})
    assert lake.refused("add-files").finding("unmatched-field")["column"] == "extra"
    assert lake.run("add-files", "--unmatched-fields", "drop").split == (1, 1)
    lake.assert_rows({"id": [0, 1, 2], "name": ["own", "a", None]})
    assert lake.table().properties["gc.enabled"] == "false"
    assert lake.table().current_snapshot().summary["total-records"] == "3"
    assert "containment-only" in lake.run("verify", source=False).codes


def test_a_name_that_the_mapping_gives_to_another_column(lake):
    table = existing_table(
        lake,
        **{"schema.name-mapping.default": '[{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["name"]}]'},
    )
    table.update_schema().rename_column("name", "former").commit()
    table.update_schema().add_column("name", StringType()).commit()
    lake.write("a", {"id": [1], "name": ["new"]})
    lake.run("add-files")
    lake.assert_rows({"id": [0, 1], "former": ["own", None], "name": [None, "new"]})


def test_files_that_another_tool_added_are_not_added_again(lake):
    table = existing_table(lake)
    table.add_files(
        [f"file://{lake.write('a', pa.table({'id': [1]}, pa.schema([pa.field('id', pa.int64(), False)])))}"]
    )
    lake.write("b", {"id": [2]})
    assert lake.run("add-files").finding("already-added")["count"] == 1
    assert lake.column("id") == [0, 1, 2]


def test_files_whose_rows_were_deleted_are_skipped_with_a_word(lake):
    for day in (1, 2):
        lake.write(f"day={day}/a", {"id": [day]})
    lake.run("add-files", "--verify", "metadata")
    lake.table().append(pa.table({"id": [3], "day": pa.array([3], pa.int32())}))
    assert "rows-deleted-since" not in lake.run("add-files").codes
    lake.table().delete("day = 1")
    told = lake.run("add-files").finding("rows-deleted-since")
    assert (told["file"], told["count"], lake.column("id")) == (f"{lake.source}/day=1/a", 1, [2, 3])

    lake.put("../again/day=1/a", (lake.source / "day=1/a").read_bytes())
    lake.run("add-files", source=lake.folder / "again")
    assert lake.column("id") == [1, 2, 3]


def test_a_path_that_the_table_once_removed_is_never_registered_again(lake):
    table, required = existing_table(lake), pa.schema([pa.field("id", pa.int64(), False)])
    table.add_files([str(lake.write("000000_0", pa.table({"id": [1]}, required)))])
    table.delete("id = 1")
    lake.write("000000_0", pa.table({"id": [2, 3]}, required))
    assert "path-used-before" in lake.run("add-files").codes
    assert lake.column("id") == [0, 2, 3]


def test_a_second_source_is_added_with_a_warning(lake):
    lake.write("one/a", {"id": [1]})
    lake.write("two/a", {"id": [2]})
    lake.run("ctas", source=lake.source / "one")
    assert lake.refused("snapshot", source=lake.source / "two").codes == {"target-taken"}
    assert "another-source" in lake.run("add-files", source=lake.source / "two").codes
    assert lake.column("id") == [1, 2]
    assert lake.run("verify", source=False)["verification"]["rows_compared"] == 2


def test_a_changed_or_vanished_borrowed_file_is_refused_and_shows_in_status(lake):
    lake.write("a", {"id": [1]})
    path = lake.write("b", {"id": [2]})
    lake.run("add-files", "--verify", "metadata")
    assert not lake.run("status", source=False)["table"]["fully_verified"]
    lake.write("b", {"id": [3]})
    os.utime(path, ns=(1, 1))
    for command, code in (("add-files", 3), ("status", 1), ("verify", 1)):
        assert str(path) in lake.refused(command, expect=code, source=command == "add-files")["error"]
    path.unlink()
    assert lake.refused("add-files").finding("source-changed")["file"] == str(path)
    assert "is missing" in lake.refused("verify", expect=1, source=False)["error"]


def test_foreign_writes_stop_a_snapshot_from_being_updated(lake):
    lake.write("a", {"id": [1]})
    ours = lake.run("snapshot")["snapshot_id"]
    lake.table().append(pa.table({"id": [9]}))
    lake.write("b", {"id": [2]})
    assert str(ours) in lake.refused("snapshot").finding("foreign-write")["message"]
    lake.table().delete("id = 9")  # the rows are ours again, which a checksum shows
    lake.run("snapshot")
    assert lake.column("id") == [1, 2]


def test_a_table_rolled_back_past_our_snapshot_is_refused(lake):
    table = existing_table(lake)
    own = table.current_snapshot().snapshot_id
    lake.write("a", {"id": [1]})
    lake.run("add-files", "--verify", "metadata")
    lake.table().manage_snapshots().rollback_to_snapshot(own).commit()
    assert "rolled back" in lake.refused("add-files")["error"]


def test_an_overwritten_partition_is_not_added_on_top_of_its_old_rows(lake):
    old = lake.write("p=1/old", {"id": [1]}, compression="brotli")
    lake.run("add-files", "--verify", "metadata")
    old.unlink()
    lake.write("p=1/new", {"id": [2]})
    assert "--removed-files keep" in lake.refused("add-files")["error"]
    assert "no row can be compared" in lake.refused("verify", source=False)["error"]
    lake.run("add-files", "--removed-files", "keep")
    assert lake.column("id") == [1, 2]


def test_later_text_is_not_parsed_into_a_number_column(lake):
    lake.write("a", {"zip": pa.array([None], pa.float64())})
    lake.run("add-files", "--verify", "metadata")
    lake.write("b", {"zip": ["02134"]})
    assert "new --target" in lake.refused("add-files")["error"]


def test_one_partitions_folder_is_not_added_under_null(lake):
    lake.write("dt=1/a", {"id": [1]})
    lake.run("add-files", "--verify", "metadata")
    lake.write("dt=2/a", {"id": [2]})
    assert '--partition-filter "dt=2"' in lake.refused("add-files", source=lake.source / "dt=2")["error"]


@pytest.mark.extra
def test_columns_that_the_table_renamed_or_dropped(lake):
    lake.write("a", {"v": [1], "secret": ["x"]})
    lake.run("add-files", "--verify", "metadata")
    lake.table().update_schema().rename_column("v", "value").delete_column("secret").commit()
    lake.run("verify", source=False)
    lake.write("b", {"v": [2], "secret": ["y"]})
    assert lake.refused("add-files").finding("unmatched-field")["column"] == "secret"
    lake.run("add-files", "--unmatched-fields", "drop")
    assert lake.table().scan().to_arrow().sort_by("value").to_pydict() == {"value": [1, 2]}

    lake.table().append(pa.table({"value": [2]}))
    lake.run("verify", source=False, expect=1)


def test_a_new_table_does_not_move_in_with_one_that_was_renamed(lake):
    lake.write("a", {"id": [1]})
    lake.run("snapshot", "--verify", "metadata")
    renamed = lake.catalog().rename_table(TARGET, "db.renamed")
    lake.run("snapshot", "--verify", "metadata")
    assert lake.table().location() == f"{renamed.location()}.2"


@pytest.mark.extra
def test_a_table_of_format_version_1_knows_the_files_that_it_holds(lake, monkeypatch):
    table = foreign_table(lake, appends=0, properties={"format-version": "1"})
    table.add_files([str(lake.write("a", pa.table({"id": [1], "p": [1]}, ROWS)))])
    lake.write("b", pa.table({"id": [2], "p": [1]}, ROWS))
    lake.run("add-files", *QUICK)
    assert lake.column("id") == [1, 2]
    lake.run("cutover", source=False)
    finalize = ("finalize", "--retention", "0", "--delete-source", "--yes")
    with monkeypatch.context() as blind:
        blind.setattr("icelift.switchover.finalize.files_ever_held", lambda *_: EVER_HELD.empty_table())
        assert "Iceberg's reader finds" in lake.run(*finalize, source=False, expect=3)["error"]
    lake.run(*finalize, source=False)
    assert lake.column("id") == [1, 2]
