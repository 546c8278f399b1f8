"""Which files count, by the markers and names that writers leave and by the user's patterns."""

import json
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from icelift.core.columns import Column, Kind
from icelift.core.errors import RefusedError, UsageError
from icelift.core.globs import Globs, exclude_flag, split_globs
from icelift.core.inventory import decode_folder
from icelift.core.options import parse_options
from icelift.core.partition_filter import parse_filter
from icelift.core.progress import Silent
from icelift.core.read_options import ReadOptions
from icelift.formats.footer import Layout
from icelift.formats.writer_signs import Calendar, Signs, habits_of
from icelift.readers.calendar import in_gregorian_calendar
from icelift.sources.file_folder import list_folder
from icelift.sources.listing import check_not_inside_a_table
from icelift.storage import Stores
from support.footers import signed
from support.remedies import flags_in

MR = "parquet-mr version {} (build 1)"


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


def listed(root, *flags, condition=""):
    given = {name[2:].replace("-", "_"): value for name, value in flags}
    return list_folder(Stores(), str(root), parse_filter(condition), Silent(), parse_options(given).read)


def names(root, *flags):
    return [path.removeprefix(f"{root}/") for path in listed(root, *flags).files["path"].to_pylist()]


def refusal(root):
    with pytest.raises(RefusedError) as caught:
        listed(root)
    return str(caught.value)


def part(job, number=0):
    return f"part-{number:05}-tid-{job}-0a1b-7-1-c000.snappy.parquet"


def test_databricks_markers_disown_dead_speculative_and_overwritten_files(tmp_path):
    live = [f"d=1/{part(3)}", f"d=1/{part(4)}", "d=1/plain.parquet", f"d=2/{part(1)}"]
    dead = [f"d=1/{name}" for name in (part(1), part(2), part(3, 1), "before.parquet")]
    markers = {f"d=1/_started_{job}": "" for job in (1, 2, 3)}
    markers["d=1/_committed_2"] = {"added": [part(2)], "removed": ["before.parquet"]}
    markers["d=1/_committed_3"] = {"added": [part(3)], "removed": [part(2)]}
    markers["d=1/_committed_vacuum99"] = {"added": [], "removed": ["long-gone.parquet"]}
    fill(tmp_path, dict.fromkeys(live + dead, "data") | markers)
    assert names(tmp_path) == names(tmp_path, ["--exclude", "_*"]) == live
    assert {f.code: f.count for f in listed(tmp_path).findings} == {"hidden-file": 6, "uncommitted-file": 4}


@pytest.mark.parametrize("content", ["", '{"added": ["a', '{"added": 1, "removed": []}', "[]"])
def test_a_marker_that_is_cut_off_is_refused_and_can_be_taken_as_a_failure(tmp_path, content):
    fill(tmp_path, {part(1): "data", part(2): "data", "_started_2": "", "_committed_2": content})
    (way_on,) = flags_in(refusal(tmp_path))
    assert names(tmp_path, way_on) == [part(1)]


def test_unfinished_copies_and_redshifts_manifests_are_no_data(tmp_path):
    data = ["d=1/orders_0000_part_00.parquet", "d=2/orders_0000_part_00.parquet", "shipping_manifest"]
    manifest = {"entries": [{"url": "s3://elsewhere/unload/d=2/orders_0000_part_00.parquet"}]}
    fill(tmp_path, dict.fromkeys([*data, "d=1/a.parquet._COPYING_"], "data") | {"orders_manifest": manifest})
    assert names(tmp_path) == data


def test_a_part_that_the_manifest_lacks_is_refused_with_both_ways_on(tmp_path):
    parts = ["0000_part_00.parquet", "0001_part_00.parquet"]
    fill(tmp_path, dict.fromkeys(parts, "data") | {"manifest": {"entries": [{"url": f"s3://b/{parts[0]}"}]}})
    assert [names(tmp_path, way_on) for way_on in flags_in(refusal(tmp_path))] == [parts[:1], parts]


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("*.csv", ["a.parquet", "backup/a.parquet", "d=1/backup/b.parquet"]),
        ("backup", ["a.csv", "a.parquet", "d=1/c.csv"]),
        ("backup/**", ["a.csv", "a.parquet", "d=1/backup/b.parquet", "d=1/c.csv"]),
        ("./d=?/*.csv, **/a.{csv,parquet}", ["d=1/backup/b.parquet"]),
        ("[!a].*", ["a.csv", "a.parquet", "backup/a.parquet"]),
        ("file:{root}/**.parquet", ["a.csv", "d=1/c.csv"]),
    ],
)
def test_patterns(tmp_path, glob, left):
    fill(tmp_path, dict.fromkeys(["a.csv", "a.parquet", "backup/a.parquet", "d=1/backup/b.parquet", "d=1/c.csv"], "x"))
    assert names(tmp_path, ["--exclude", glob.replace("{root}", str(tmp_path))]) == left


def test_the_flag_for_one_file_matches_no_other():
    path = "/t/it's [a], {b}*?\\$x.csv"
    (glob,) = split_globs(shlex.split(exclude_flag(path))[1])
    assert [Globs.below("/t", [glob]).match(one) for one in (path, path.replace("*", "z"))] == [True, False]


def test_a_bad_pattern_and_the_patterns_of_earlier_runs():
    with pytest.raises(UsageError, match="brace that is not closed"):
        parse_options({"exclude": "{a,b"})
    recorded = ReadOptions(("a",), calendar="julian")
    assert ReadOptions(("b",)).over(recorded) == ReadOptions(("a", "b"), calendar="julian")
    assert ReadOptions(("none", "b")).over(recorded).exclude == ("b",)


@pytest.mark.parametrize(
    "odd",
    ["inner/_delta_log/0.json", "inner/metadata/v1.metadata.json", "k=1/k=2/a", "k=caf%E9/a", "caf\udce9.parquet"],
)
def test_what_cannot_be_listed_can_be_left_out(tmp_path, odd):
    fill(tmp_path, {"k=caf%C3%A9/a": "data", odd: "data"})
    assert names(tmp_path, flags_in(refusal(tmp_path))[-1]) == ["k=caf%C3%A9/a"]


def test_a_link_that_loops_or_doubles_can_be_left_out(tmp_path):
    fill(tmp_path, {"a": "data"})
    for target in (tmp_path, tmp_path / "a"):
        (tmp_path / "link").symlink_to(target)
        assert names(tmp_path, *flags_in(refusal(tmp_path))) == ["a"]
        (tmp_path / "link").unlink()


@pytest.mark.parametrize("below", ["data", "data/d=1", "data/0101/1100/d=1", "d=1"])
def test_an_iceberg_tables_folders_are_refused(tmp_path, below):
    fill(tmp_path, {f"{below}/a": "data", "metadata/notes.json": "{}"})
    check_not_inside_a_table(Stores().at(str(tmp_path)), f"{tmp_path}/{below}")
    fill(tmp_path, {"metadata/00001-ab.metadata.json": "{}"})
    with pytest.raises(RefusedError, match=f"of {tmp_path}, which is an Iceberg table"):
        check_not_inside_a_table(Stores().at(str(tmp_path)), f"{tmp_path}/{below}")


def null_folder(root, other, created_by, name="part.parquet"):
    for value in (other, "NULL"):
        (root / f"k={value}").mkdir()
        pq.write_table(pa.table({"id": [1]}), root / f"k={value}/{name}")
        signed(root / f"k={value}/{name}", created_by)


def values(inventory):
    (key,) = inventory.partition_columns
    return key.type_name, [decode_folder(folder)["k"] for folder in inventory.files["folder"].to_pylist()]


@pytest.mark.parametrize(
    ("other", "created_by", "expected"),
    [
        ("7", "DuckDB version v1.1.3 (build 1)", ("int", ["7", None])),
        ("A", "DuckDB", ("string", ["A", None])),
        ("7", MR.format("1.13.1"), ("string", ["7", "NULL"])),
        ("A", None, ("string", ["A", "NULL"])),
    ],
)
def test_a_null_folder_means_what_its_writer_meant(tmp_path, other, created_by, expected):
    null_folder(tmp_path, other, created_by)
    assert values(listed(tmp_path)) == expected
    assert values(listed(tmp_path, condition="k is null"))[1] == [value for value in expected[1] if value is None]


@pytest.mark.parametrize(
    "made", [("7", None), ("A", None, "data_0.parquet"), ("A", "DuckDB version v1.5.5 (build 1)")], ids=str
)
def test_a_null_folder_that_nothing_settles_is_refused(tmp_path, made):
    null_folder(tmp_path, *made)
    assert [values(listed(tmp_path, way_on))[1][1] for way_on in flags_in(refusal(tmp_path))] == [None, "NULL"]


@pytest.mark.parametrize(
    ("root", "keys", "dates", "int96"),
    [
        ("m", {}, "GREGORIAN", "GREGORIAN"),
        ("hive_schema", {}, "UNKNOWN", "UNKNOWN"),
        ("hive_schema", {"writer.date.proleptic": "false"}, "JULIAN", "UNKNOWN"),
        ("hive_schema", {"writer.date.proleptic": "true"}, "GREGORIAN", "UNKNOWN"),
        ("spark_schema", {"org.apache.spark.sql.parquet.row.metadata": ""}, "JULIAN", "JULIAN"),
        ("spark_schema", {"org.apache.spark.version": "2.4.8"}, "JULIAN", "JULIAN"),
        ("spark_schema", {"org.apache.spark.version": "3.0.1"}, "GREGORIAN", "JULIAN"),
        ("spark_schema", {"org.apache.spark.version": "10.0.0"}, "GREGORIAN", "GREGORIAN"),
        (
            "spark_schema",
            {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyINT96": ""},
            "GREGORIAN",
            "JULIAN",
        ),
    ],
)
def test_calendars_by_writer(root, keys, dates, int96):
    habits = habits_of(Signs(MR.format("1.10.1"), root, tuple(keys.items())))
    assert (habits.dates, habits.int96) == (Calendar[dates], Calendar[int96])


def test_julian_days_keep_their_year_month_and_day():
    written = {"0001-01-01": -719_164, "1000-03-01": -354_220, "1500-02-28": -171_597, "1582-10-04": -141_428}
    written |= {"1582-10-15": -141_427, "2024-02-29": 19_782}
    days, layout = pa.array([*written.values(), None], pa.date32()), Layout("parquet", (), julian_dates=True)
    assert in_gregorian_calendar(days, Column("d", Kind.DATE), layout).cast(pa.string()).to_pylist() == [*written, None]
