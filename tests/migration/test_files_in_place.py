"""Files that are safe with the right metadata: each must be registered, and read right by all three readers."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from support.footers import as_old_writer, edit_footer

NOON = datetime(2024, 3, 10, 12, 0, 0, 123456, tzinfo=UTC)
NAN = float("nan")


def with_id(name, kind, field_id):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(field_id)})


@pytest.mark.parametrize("strategy", ["add-files", "ctas"])
@pytest.mark.core
def test_every_plain_type(lake, strategy):
    data = {
        "flag": [True, False, None],
        "tiny": pa.array([-128, 127, None], pa.int8()),
        "small": pa.array([-32768, 1, None], pa.int16()),
        "int": pa.array([-(2**31), 2**31 - 1, None], pa.int32()),
        "long": [-(2**63), 2**63 - 1, None],
        "float": pa.array([-1.5, 2.5, None], pa.float32()),
        "double": [float("-inf"), NAN, None],
        "cents": pa.array([Decimal("-0.01"), Decimal("99.99"), None], pa.decimal128(4, 2)),
        "huge": pa.array(
            [Decimal("-" + "9" * 28 + "." + "9" * 10), Decimal("1.0000000001"), None], pa.decimal128(38, 10)
        ),
        "day": [date(1, 1, 1), date(9999, 12, 31), None],
        "zoned": [NOON, datetime(1969, 12, 31, 23, 59, 59, 999999, tzinfo=UTC), None],
        "local": [NOON.replace(tzinfo=None), datetime(1500, 1, 1), None],
        "text": ["", "\U0010ffff" * 20, None],
        "large": pa.array(["a" * 40, "é" * 40, None], pa.large_string()),
        "bytes": [b"\x00", b"\xff" * 20, None],
        "fixed": pa.array([b"ab", b"\xff\xfe", None], pa.binary(2)),
        "list": [[1, None], [], None],
        "map": pa.array([[("k", None)], [], None], pa.map_(pa.string(), pa.int64())),
        "struct": [{"a": 1, "b": [{"c": "x"}]}, {"a": None, "b": None}, None],
    }
    lake.write("a.parquet", data)
    result = lake.run(strategy)
    assert result.split == ((1, 0) if strategy == "add-files" else (0, 1))
    lake.assert_rows(data)


def test_drift_that_needs_only_metadata(lake):
    cents, wide = pa.decimal128(9, 2), pa.decimal128(20, 2)
    old = {"UserId": pa.array([1], pa.int32()), "price": pa.array([Decimal("1.50")], cents), "fax": ["f"]}
    lake.write("1.parquet", old | {"home": [{"City": "Oslo", "street": "A"}], "tags": [[{"a": 1}]]})
    new = {"home": [{"zip": 7, "city": "Lima"}], "price": pa.array([Decimal("-" + "9" * 18 + ".01")], wide)}
    lake.write("2.parquet", new | {"userid": [2**40], "tags": [[{"b": "x", "a": 2}]]})
    result = lake.run("snapshot")
    assert result.split == (2, 0)
    assert {"type-widened", "name-case-drift", "column-missing", "borrowed-files"} <= result.codes
    lake.assert_rows(
        {
            "UserId": [1, 2**40],
            "price": [Decimal("1.50"), Decimal("-" + "9" * 18 + ".01")],
            "fax": ["f", None],
            "home": [{"City": "Oslo", "street": "A", "zip": None}, {"City": "Lima", "street": None, "zip": 7}],
            "tags": [[{"a": 1, "b": None}], [{"a": 2, "b": "x"}]],
        }
    )
    assert lake.table().properties["gc.enabled"] == "false"


def test_drift_under_maps(lake):
    def maps(**fields):
        kind = pa.map_(pa.string(), pa.struct([(name, value.type) for name, value in fields.items()]))
        return pa.array([[("k", {name: value.as_py() for name, value in fields.items()}), ("none", None)]], kind)

    lake.write("1.parquet", {"m": maps(Old=pa.scalar(1, pa.int32()), gone=pa.scalar("g"))})
    lake.write("2.parquet", {"M": maps(new=pa.scalar(True), old=pa.scalar(2))})
    lake.run("snapshot")
    values = [{"Old": 1, "gone": "g", "new": None}, {"Old": 2, "gone": None, "new": True}]
    lake.assert_rows([{"m": [("k", value), ("none", None)]} for value in values])


def test_structs_that_share_no_field(lake):
    lake.write("1.parquet", {"id": [1, 2], "s": [{"a": 1}, None]})
    lake.write("2.parquet", {"id": [3, 4], "s": [{"b": "x"}, None]})
    lake.run("snapshot")
    lake.assert_rows({"id": [1, 2, 3, 4], "s": [{"a": 1, "b": None}, None, {"a": None, "b": "x"}, None]})


def test_bounds_are_left_out_where_they_could_lie(lake):
    lake.write_with_spark("clean.parquet", "select * from values (1.0D), (2.0D) t(x)")
    lake.write_with_spark("nan-spark.parquet", "select * from values (3.0D), (double('nan')) t(x)")
    lake.write("nan-arrow.parquet", {"x": [4.0, NAN]})
    lake.write("none.parquet", {"x": [5.0]}, write_statistics=False)
    assert lake.run("snapshot").split == (4, 0)
    assert [bool(file.upper_bounds) for file in lake.data_files()] == [True, False, False, False]
    lake.assert_rows({"x": [1.0, 2.0, 3.0, NAN, 4.0, NAN, 5.0]})


def test_text_statistics_of_old_writers_are_not_used(lake):
    path = lake.write("old.parquet", {"name": ["a", "z", "mé"]}, store_schema=False)
    edit_footer(path, as_old_writer("parquet-mr version 1.8.1 (build 4aba4da)", b"a", b"z"))
    lake.write("long.parquet", {"name": ["m" * 5000, "n"]})
    assert lake.run("snapshot").split == (2, 0)
    assert not lake.data_files()[1].lower_bounds
    lake.assert_rows({"name": ["a", "z", "mé", "m" * 5000, "n"]})


def test_three_level_legacy_lists_and_modern_dates_in_a_legacy_file(lake):
    query = (
        "select array('a', null) tags, map('k', 1) m, 12.34BD d, date'2024-02-29' day, "
        "array(named_struct('deep', array(array(2, null), null)), null) s"
    )
    legacy = {"parquet.writeLegacyFormat": "true", "parquet.datetimeRebaseModeInWrite": "LEGACY"}
    lake.write_with_spark("legacy.parquet", query, **legacy)
    lake.write_with_spark("modern.parquet", query)
    assert lake.run("snapshot").split == (2, 0)
    lists = {"tags": ["a", None], "m": [("k", 1)], "s": [{"deep": [[2, None], None]}, None]}
    lake.assert_rows([lists | {"d": Decimal("12.34"), "day": date(2024, 2, 29)}] * 2)


def test_consistent_field_ids_become_the_tables(lake):
    first, second = with_id("a", pa.int64(), 7), with_id("b", pa.string(), 3)
    lake.write("1.parquet", pa.table([[1], ["x"]], schema=pa.schema([first, second])))
    lake.write("2.parquet", pa.table([[2]], schema=pa.schema([first])))
    lake.write("3.parquet", {"a": [3], "c": [True]})
    assert lake.run("snapshot").split == (3, 0)
    assert {field.name: field.field_id for field in lake.table().schema().fields} == {"a": 7, "b": 3, "c": 8}
    lake.assert_rows({"a": [1, 2, 3], "b": ["x", None, None], "c": [None, None, True]})


def test_version_two_pages_without_booleans_and_several_row_groups(lake):
    data = {"n": [None, None, 9, 1, 5, 3], "s": list("abcdef")}
    lake.write("a.parquet", data, data_page_version="2.0", row_group_size=2, compression="zstd")
    assert lake.run("snapshot").split == (1, 0)
    assert len(lake.data_files()[0].split_offsets) == 3
    lake.assert_rows(data)


@pytest.mark.extra
@pytest.mark.parametrize("strategy", ["add-files", "ctas"])
def test_awkward_names_and_values_stay_text(lake, strategy):
    names = [
        "a.b",
        "back`tick",
        "it's",
        'say "hi"',
        "x; drop table t --",
        "${env:HOME}",
        "名前",
        "_metadata",
        "1 st",
        "value",
    ]
    data = {name: [f"{name}'\\"] for name in names}
    lake.write("p q`.'=o'%22`%5C ${x} [*?]{a,b}#+/f [1]*.parquet", data | {"s t": [{"u.v`": 1}]})
    lake.write("p q`.'=b/g.parquet", data | {"s t": [{"u.v`": 2, "w'": 3}]})
    lake.run(strategy, "--sort-by", "`back``tick` desc, a.b")
    lake.assert_rows(
        {name: values * 2 for name, values in data.items()}
        | {"s t": [{"u.v`": 1, "w'": None}, {"u.v`": 2, "w'": 3}], "p q`.'": ["o'\"`\\ ${x} [*?]{a,b}#+", "b"]}
    )
    lake.run("verify", source=False)


@pytest.mark.parametrize("strategy", ["add-files", "ctas"])
def test_partition_values_of_every_type(lake, strategy):
    folders = [
        "n=0/d=1969-12-31/b=false/m=-0.50/z=2024-03-10 12%3A00%3A00.123456/l=2024-01-01 00:00:00/f=1.5/s=",
        "/".join(f"{key}=__HIVE_DEFAULT_PARTITION__" for key in "ndbmzlfs"),
    ]
    for number, folder in enumerate(folders):
        lake.write(f"{folder}/f.parquet", {"id": [number]})
    types = "b boolean, m decimal(5,2), z timestamptz, l timestamp, f double"
    result = lake.run(strategy, "--partition-types", types)
    assert result.split == ((2, 0) if strategy == "add-files" else (0, 2))
    values = (0, date(1969, 12, 31), False, Decimal("-0.50"), NOON, datetime(2024, 1, 1), 1.5, "")
    lake.assert_rows([{"id": 0, **dict(zip("ndbmzlfs", values, strict=True))}, {"id": 1, **dict.fromkeys("ndbmzlfs")}])


def test_int96_can_be_kept_where_its_range_allows(lake):
    lake.write_with_spark("a.parquet", "select * from values (timestamp'2024-03-10 12:00:00.123456'), (null) t(ts)")
    lake.write_with_spark("far.parquet", "select timestamp'9999-01-01' ts")
    result = lake.run("snapshot", "--int96", "keep")
    assert result.split == (1, 1)
    assert result.finding("int96-timestamp")["file"].endswith("far.parquet")
    assert "int96-kept" in result.codes
    assert lake.table().properties["read.parquet.vectorization.enabled"] == "false"
    lake.assert_rows({"ts": [NOON, None, datetime(9999, 1, 1, tzinfo=UTC)]}, filters=False)


@pytest.mark.extra
@pytest.mark.core
def test_many_files_are_handled_on_executors(lake):
    for number in range(240):
        lake.write(
            f"p={number % 4}/{number}.parquet", {"id": pa.array([number], pa.uint8() if number == 7 else pa.int32())}
        )
    assert lake.run("add-files").split == (239, 1)
    assert lake.column("id") == list(range(240))
    summary = lake.table().current_snapshot().summary
    assert (summary["total-records"], summary["total-data-files"]) == ("240", "240")
    assert json.loads(lake.table().properties["icelift.fully-verified"])


def test_files_without_rows_give_an_empty_table(lake):
    lake.write("a.parquet", {"id": pa.array([], pa.int64())})
    assert "no-rows" in lake.run("snapshot").codes
    lake.assert_rows([])
    lake.run("verify", source=False)


@pytest.mark.extra
@pytest.mark.parametrize("codec", ["snappy", "brotli"])
def test_a_hundred_layouts_of_optional_columns(lake, codec):
    values = {"a": 1, "b": "x", "c": [1], "d": {"e": 1.5}, "f": True, "g": NOON, "h": Decimal("1.5")}
    rows = [{name: value for bit, (name, value) in enumerate(values.items()) if n >> bit & 1} for n in range(1, 101)]
    for number, row in enumerate(rows):
        lake.write(f"p={number % 2}/{number}", pa.Table.from_pylist([row]), compression=codec)
    lake.run("snapshot")
    lake.assert_rows([dict.fromkeys(values) | row | {"p": n % 2} for n, row in enumerate(rows)], filters=False)
