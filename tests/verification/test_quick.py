"""The quick way passes a sound table by itself, and vouches for no table that the long way would fail."""

import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.typedef import Record

from icelift.core.iceberg_types import from_schema
from icelift.spark.tallies import Pass, Use, tallying
from icelift.verification import comparison, quick, reconciler
from icelift.verification.checksum import SUMS, row_hash
from support.foreign_files import register_edited, table_of

EVERY_TYPE = {
    "n": pa.array([1, None, -5], pa.int32()),
    "a.b": ["é" * 40, None, ""],
    "raw": [b"\xff", b"", None],
    "fixed": pa.array([b"ab", b"\xff\x00", None], pa.binary(2)),
    "x": [float("nan"), -0.0, None],
    "price": pa.array([Decimal("-1.50"), None, Decimal(3)], pa.decimal128(20, 2)),
    "day": [date(1, 1, 1), None, date(9999, 12, 31)],
    "at": [datetime(1969, 12, 31, 23, tzinfo=UTC)] * 3,
    "local": [datetime(2026, 1, 1), None, None],
    "tags": [[1], None, []],
    "who": [{"all": [1], "n": 1}, None, {"all": None, "n": 9}],
    "ok": [True, False, None],
}


@pytest.fixture
def only_the_quick_way(monkeypatch):
    def fail(*_):
        raise AssertionError("the long way was taken")

    monkeypatch.setattr(comparison, "scan_table", fail)
    monkeypatch.setattr(reconciler, "scan_table", fail)


@pytest.mark.core
@pytest.mark.parametrize(
    "command",
    [("snapshot",), ("ctas", "--partition-by", "day(at), bucket(4, n), truncate(2, price), void(ok), p")],
    ids=lambda command: command[0],
)
def test_a_sound_table_needs_no_other(lake, only_the_quick_way, command):
    lake.write("p=x/a", EVERY_TYPE)
    lake.write("p=__HIVE_DEFAULT_PARTITION__/b", {"n": [2**40]})
    made = lake.run(*command)["verification"]
    assert (made["rows_compared"], made["probes"]) == (4, 4)
    assert made["partitions_compared"] == len({repr(file.partition) for file in lake.data_files()})
    figures = {one["name"]: one["table"] for one in lake.run("verify")["reconciliation"]["columns"]}
    assert [(figures[name]["minimum"], figures[name]["maximum"]) for name in ("a.b", "raw", "p")] == [
        ("", "é" * 40),
        ("0x", "0xFF"),
        ("x", "x"),
    ]


FLAT = {name: values for name, values in EVERY_TYPE.items() if name not in ("tags", "who")} | {
    "small": pa.array([Decimal("-1.50"), None, Decimal(3)], pa.decimal128(18, 2)),
    "single": pa.array([float("-inf"), 0.0, -0.0], pa.float32()),
    "nan": [float("nan"), None, float("nan")],
    "big": [2**63 - 1, 2**63 - 1, -(2**63)],
    "widest": pa.array([Decimal(10**38 - 1)] * 3, pa.decimal128(38, 0)),
}


@pytest.mark.core
def test_batches_and_rows_are_hashed_as_sql_hashes_them(lake, spark):
    lake.write("a", FLAT | {f"more{n}": [n, None, None] for n in range(120)})
    lake.run("ctas", "--verify", "metadata")
    columns, rows = from_schema(lake.table().schema()), lake.frame()
    expected = tuple(rows.selectExpr(row_hash(columns)).selectExpr(*SUMS.values()).first())
    with (
        quick.summing(lambda: rows, columns) as in_batches,
        quick.summing(lambda: rows.where("rand() < 2"), columns) as row_by_row,
    ):
        assert in_batches() == row_by_row() == expected


TEXTS = ["", "\0", "a", "a\0", "abcdefg", "abcdefg\0", "abcdefgh", "abcdefgi", "abcdefgiz", "é"]


def test_extremes_are_counted_among_texts_that_start_alike(spark, tmp_path):
    columns = {f"from{n}to{m}": TEXTS[n : m + 1] for n in range(len(TEXTS)) for m in range(n, len(TEXTS))}
    data = {name: [*(texts * 30)[:29], None] for name, texts in columns.items()}
    pq.write_table(pa.table(data), tmp_path / "a.parquet", row_group_size=7)
    rows = spark.read.parquet(str(tmp_path)).selectExpr("*", "input_file_name()")
    with tallying([Pass(rows, [Use(index, is_watched=True) for index in range(len(data))])]) as wait:
        [found] = wait()
    for (name, texts), seen in zip(columns.items(), found.columns, strict=True):
        ends = [(text.encode(), data[name].count(text), 1) for text in (texts[0], texts[-1])]
        assert (seen.nulls, seen.low, seen.high) == (1, *ends), name


@pytest.mark.core
def test_a_pass_takes_the_sessions_settings_along_and_ends_when_it_is_left(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.mapKeyDedupPolicy", "LAST_WIN")
    session.conf.set("spark.sql.codegen.wholeStage", "false")  # so the executors look the policy up
    doubled = session.range(1).selectExpr("map_from_arrays(array(id, id), array(5, 7))[id]", "''")
    with tallying([Pass(doubled, [Use(0, is_watched=True)])]) as wait:
        assert wait()[0].columns[0].whole_sum == 7
    with tallying([Pass(session.range(2**62).selectExpr("id", "''"), [Use(0, is_hashed=True)])]) as wait:
        pass
    with pytest.raises(Exception, match=r"(?i)cancel"):
        wait()
    with tallying([Pass(doubled, [Use(0, is_hashed=True)])]) as wait:  # for which a core must be free
        assert wait()[0].sums[0] == 1


@pytest.mark.core
def test_a_flat_table_gets_the_figures_that_the_long_way_finds(lake, monkeypatch, request):
    lake.write("p=x/a", FLAT | {"single": pa.array([float("-inf"), 0.1, -0.0], pa.float32())})
    lake.write("p=__HIVE_DEFAULT_PARTITION__/b", {"n": pa.array([7], pa.int32())})
    with monkeypatch.context() as patched:
        patched.setattr(quick, "sound_table", lambda *_: None)
        lake.run("snapshot", "--verify", "metadata")
        usual = lake.run("verify")["reconciliation"]
    request.getfixturevalue("only_the_quick_way")
    assert lake.run("verify")["reconciliation"] == usual


def test_among_many_files_the_probes_take_the_columns_that_open_the_fewest(lake, monkeypatch, only_the_quick_way):
    probed, make = [], quick.extremes_probe
    monkeypatch.setattr(quick, "_FEW_FILES", 2)
    monkeypatch.setattr(quick, "extremes_probe", lambda path, *rest: probed.append(path) or make(path, *rest))
    for number in range(3):
        lake.write(str(number), {"empty": pa.nulls(2, pa.int64()), "everywhere": [0, 1], "id": [number, number]})
    lake.run("snapshot")
    assert probed == [("id",)]


def test_executors_share_a_large_file_and_each_share_is_audited(lake, monkeypatch):
    data = {"n": list(range(600))}
    lake.write("a", data, row_group_size=100)
    table = table_of(lake, data)
    table.transaction().set_properties({"read.split.target-size": "1000"}).commit_transaction()
    register_edited(lake, table, lambda file: file.upper_bounds.update({1: struct.pack("<q", 598)}))
    assert lake.run("verify", expect=1).codes == {"wrong-bounds"}
    monkeypatch.delattr(comparison, "scan_table")
    assert (
        lake.run("snapshot", "--property", "read.split.target-size=1000", target="db.sound")["verification"]["probes"]
        == 1
    )


FAULTS = {
    "bound in a struct": lambda file: file.upper_bounds.update({4: struct.pack("<q", 1)}),
    "no nulls under a null struct": lambda file: file.null_value_counts.update({4: 0}),
    "all null": lambda file: file.null_value_counts.update({2: 3}),
    "no NaN": lambda file: file.nan_value_counts.update({2: 0}),
    "bound beside a NaN": lambda file: file.upper_bounds.update({2: struct.pack("<d", 1.5)}),
    "bound of a decimal": lambda file: file.lower_bounds.update({3: b"\x00"}),
}


FLAT_FAULTS = {
    "text": lambda file: file.upper_bounds.update({1: b"z"}),
    "bytes": lambda file: file.lower_bounds.update({2: b"\x80"}),
    "date": lambda file: file.lower_bounds.update({3: struct.pack("<i", 0)}),
    "small decimal": lambda file: file.upper_bounds.update({4: b"\xff"}),
    "float": lambda file: file.lower_bounds.update({5: struct.pack("<f", -1)}),
    "boolean": lambda file: file.lower_bounds.update({6: b"\x01"}),
    "no nulls": lambda file: file.null_value_counts.update({1: 0}),
}


@pytest.mark.parametrize("fault", FLAT_FAULTS)
def test_each_wrong_claim_is_caught_in_batches_too(lake, fault):
    data = {
        "text": ["a", "é", None],
        "raw": [b"\x7f", b"\xff", b"\x90"],
        "day": [date(1969, 12, 31)] * 3,
        "price": pa.array([Decimal(-1), Decimal(0), Decimal(1)], pa.decimal128(9, 0)),
        "x": pa.array([-2, 0, 1], pa.float32()),
        "ok": [True, False, True],
    }
    lake.write("a", data, store_decimal_as_integer=True)
    register_edited(lake, table_of(lake, data), FLAT_FAULTS[fault])
    assert lake.run("verify", expect=1).codes == {"wrong-bounds"}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_wrong_claim_is_caught(lake, fault):
    data = {
        "who": [{"n": 1}, None, {"n": 9}],
        "x": [1.0, float("nan"), 2.0],
        "price": pa.array([Decimal(-1), Decimal(0), Decimal(1)], pa.decimal128(20, 0)),
    }
    lake.write("a", data)
    register_edited(lake, table_of(lake, data), FAULTS[fault])
    assert lake.run("verify", expect=1).codes == {"wrong-bounds"}


def test_an_identity_partition_that_the_file_contradicts_is_caught(lake):
    lake.write("a", {"n": [7, 7]})
    table = table_of(lake, {"n": [1]})
    table.update_spec().add_identity("n").commit()
    register_edited(lake, table, lambda file: file.__setitem__(3, Record(8)))
    assert "rows-differ" in lake.run("verify", expect=1).codes


def test_a_claim_about_a_column_that_the_file_lacks_is_caught(lake):
    lake.write("a", {"n": [1]})
    register_edited(lake, table_of(lake, {"n": [1], "m": [1]}), lambda file: file.null_value_counts.update({2: 0}))
    assert "wrong-bounds" in lake.run("verify", expect=1).codes
