"""Parquet as other writers leave it. Each table comes out with the values that its writer meant, or is refused."""

import json
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from thrift.Thrift import TType

from support.delta_logs import DeltaLog, field, metadata, protocol
from support.footers import claim, edit_footer, element_named, signed, statistics
from support.remedies import flags_in

MR = "parquet-mr version 1.8.1 (build 1)"
INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)


def test_exclude_is_remembered_and_a_sync_can_add_to_it(lake):
    lake.write("a.parquet", {"id": [1]})
    lake.put("notes.csv", b"id\n9\n")
    (way_on,) = flags_in(lake.refused("snapshot")["error"])
    assert lake.run("snapshot", *way_on).finding("excluded")["file"].endswith("notes.csv")
    assert not lake.run("sync", source=False)["committed"]

    lake.write("backup/a.parquet", {"id": [1]})
    assert lake.run("sync", "--exclude", "backup", source=False)["committed"]
    assert lake.run("status", source=False)["lag"]["new_files"] == 0
    lake.write("b.parquet", {"id": [2]})
    lake.run("sync", source=False)
    assert lake.run("verify")["verification"]["rows_compared"] == 2

    lake.run("sync", "--exclude", "none", "--exclude", "*.csv", source=False)
    assert lake.column("id") == [1, 1, 2]


def test_no_file_can_be_left_out_of_a_delta_table(lake):
    log = DeltaLog(lake.source)
    log.commit(protocol(), metadata(), log.data_file("a.parquet", pa.table({"id": [1]})))
    assert "log alone" in lake.refused("plan", "--exclude", "a.*", expect=2)["error"]


def test_the_data_folder_of_an_iceberg_table_is_refused(lake):
    lake.write("a", {"id": [1]})
    lake.run("ctas", "--verify", "metadata")
    data = lake.data_files()[0].file_path.rpartition("/")[0]
    assert lake.refused("ctas", source=data, target="db.other").codes == {"other-table-format"}
    signed(lake.write("b", {"file_path": ["a"], "pos": [0]}), keys={"delete-type": "position"})
    assert lake.refused("plan").codes == {"other-table-format"}


def test_frames_with_no_rows_or_no_name(lake):
    for day, frame in enumerate((pd.DataFrame(), pd.DataFrame(index=pd.Index([], dtype=object)))):
        frame.to_parquet(lake.put(f"day={day}/part.parquet", b""))
    pl.DataFrame({"_c1": ["a"], "": [7]}).write_parquet(lake.put("day=2/part.parquet", b""))
    assert lake.run("snapshot").split == (0, 1)
    lake.assert_rows({"_c1": ["a"], "_c1_": [7], "day": [2]})


def as_hive(lake, name, days, **keys):
    """Hive 2 counts days as java.sql.Date does."""
    at = pa.array([day * 86_400_000_000 + 3_600_000_000 for day in days], pa.timestamp("us"))
    return signed(lake.write(name, {"d": pa.array(days, pa.date32()), "at": at}, **INT96), MR, "hive_schema", keys)


def test_old_dates_of_hive_need_a_word_on_their_calendar(lake):
    as_hive(lake, "modern", [19_782])
    lake.run("snapshot")
    as_hive(lake, "old", [-171_503])
    refused = lake.refused("sync", source=False)
    assert "'1500-06-01'" in refused["error"]
    julian, gregorian = flags_in(refused["error"])

    for way_on, day in ((julian, date(1500, 6, 1)), (gregorian, date(1500, 6, 11))):
        lake.run("sync", *way_on, source=False)
        days = [day, date(2024, 2, 29)]
        lake.assert_rows({"d": days, "at": [datetime(d.year, d.month, d.day, 1, tzinfo=UTC) for d in days]})
    lake.run("verify", source=False)


def test_hives_own_key_settles_its_dates_and_leaves_int64_timestamps(lake):
    data = {"d": pa.array([-171_503], pa.date32()), "at": [datetime(1500, 6, 1, tzinfo=UTC)]}
    signed(lake.write("a", data, store_schema=False), MR, "hive_schema", {"writer.date.proleptic": "false"})
    lake.run("snapshot", "--calendar", "gregorian")
    lake.assert_rows(data | {"d": [date(1500, 6, 1)]})


def test_a_zone_is_not_applied_to_what_hive_3_has_turned_into_utc(lake):
    for number, keys in enumerate(({"writer.time.zone": "Europe/Oslo"}, {"writer.time.zone": "Etc/UTC"}, {})):
        signed(lake.write(str(number), {"id": [number], "at": [NOON]}, **INT96), MR, "hive_schema", keys)
    lake.run("ctas", "--source-timezone", "Europe/Oslo")
    lake.assert_rows({"id": [0, 1, 2], "at": [NOON, *[NOON - timedelta(hours=1)] * 2]})


@pytest.mark.core
def test_sparks_intervals_are_refused_and_either_cast_keeps_them(lake):
    lake.write_with_spark(
        "a", "select interval '-1 00:00:01.5' day to second wait, array(interval '1-2' year to month) terms"
    )
    refused = lake.refused("snapshot")
    ways = [flags_in(finding["message"]) for finding in refused["findings"] if finding["code"] == "unsupported-type"]
    as_text, as_number = ([*wait, *terms] for wait, terms in zip(*ways, strict=True))
    lake.run("snapshot", *as_text)
    lake.assert_rows({"wait": ["PT-86401.500000S"], "terms": [["P14M"]]})
    lake.catalog().drop_table("db.t")
    lake.run("snapshot", *as_number)
    lake.assert_rows({"wait": [-86_401_500_000], "terms": [[14]]})


@pytest.mark.parametrize("as_parquet_mr", [False, True])
def test_parquets_own_interval(lake, as_parquet_mr):
    path = lake.put("a", b"")
    values = "(interval '1 month 2 days 3.5 seconds'), (interval '2 days'), (null)"
    duckdb.sql(f"copy (from (values {values}) t(i)) to '{path}' (format parquet)")
    if as_parquet_mr:  # which adds the logical type of nulls
        edit_footer(path, lambda f: element_named(f, "i").update({10: [TType.STRUCT, {11: [TType.STRUCT, {}]}]}))
    (way_on,) = flags_in(lake.refused("snapshot")["error"])
    if as_parquet_mr:
        assert flags_in(lake.refused("snapshot", "--cast", "i long")["error"])[0] == way_on
    lake.run("snapshot", *way_on)
    lake.assert_rows({"i": ["P1M2DT3.500S", "P0M2DT0.000S", None]})


def test_a_time_past_midnight_is_not_wrapped(lake):
    pd.DataFrame({"took": [timedelta(hours=51)]}).to_parquet(lake.put("a", b""), engine="fastparquet")
    keep, _ = flags_in(lake.refused("snapshot", "--cast", "took string")["error"])
    lake.run("snapshot", *keep)
    lake.assert_rows({"took": [51 * 3_600_000_000]})


def durations(unit, *seconds):
    took = pa.array([timedelta(seconds=one) for one in seconds], pa.duration(unit))
    return {"took": took, "laps": pa.ListArray.from_arrays(range(len(took) + 1), took)}


def test_durations_in_two_units_are_cast_to_microseconds(lake):
    for unit in ("s", "ns", "us"):
        lake.write(unit, durations(unit, 90))
    ways = [flags_in(f["message"])[0] for f in lake.refused("snapshot")["findings"] if f["code"] == "type-conflict"]
    lake.run("snapshot", *ways[0], *ways[1])
    lake.assert_rows({"took": [90_000_000] * 3, "laps": [[90_000_000]] * 3})


def test_a_later_file_is_counted_in_the_unit_of_the_first(lake):
    lake.write("a", {"took": durations("ms", 1)["took"]})
    assert "milliseconds" in lake.run("snapshot").finding("duration-as-number")["message"]
    lake.write("b", {"took": durations("ns", 2)["took"]})
    lake.run("sync", source=False)
    lake.run("verify", source=False)
    assert lake.column("took") == [1000, 2000]
    lake.write("c", {"took": pa.array([1], pa.duration("us"))})
    assert "incompatible-value" in lake.refused("sync", source=False).codes


def test_an_optional_map_key_beside_int96(lake):
    # A list of optional pairs has the levels of such a map, but for the one of the pair.
    pairs = pa.list_(pa.field("element", pa.struct([("key", pa.string()), ("value", pa.int32())]), False))
    rows = [None, [], [{"key": "a", "value": None}, {"key": "b", "value": 2}]]
    path = lake.write("a", {"at": [NOON] * 3, "m": pa.array(rows, pairs)}, **INT96)

    def as_map(footer):
        footer[2][1][1].remove(element_named(footer, "element"))
        element_named(footer, "list").update({4: [TType.STRING, b"map"], 5: [TType.I32, 2]})
        element_named(footer, "m").update({6: [TType.I32, 1]})
        del element_named(footer, "m")[10]

    edit_footer(path, as_map)
    lake.run("snapshot")
    lake.assert_rows({"at": [NOON] * 3, "m": pa.array([None, [], [("a", None), ("b", 2)]], pa.map_("string", "int32"))})


def test_a_bignumeric_takes_the_digits_that_its_values_need(lake):
    values = {"usual": ["-1999.99", "0"], "fine": ["1e-30", "12.5"], "large": ["1e34", "0.25"]}
    data = {name: pa.array(map(Decimal, texts), pa.decimal256(76, 38)) for name, texts in values.items()}
    lake.write("a", data | {"inner": pa.ListArray.from_arrays([0, 1, 2], data["usual"])})
    assert list(lake.run("snapshot").types.values()) == [
        *(f"decimal(38,{scale})" for scale in (9, 30, 3)),
        "list<decimal(38,9)>",
    ]
    lake.assert_rows(data | {"inner": [[Decimal("-1999.99")], [Decimal(0)]]}, filters=False)

    lake.write("b", {"usual": pa.array([Decimal("1.00000000000000000000001e-7")], pa.decimal256(76, 38))})
    assert "incompatible-value" in lake.refused("sync", source=False).codes


def test_a_type_that_was_guessed_from_no_values_has_no_say(lake):
    text = pa.string()
    guessed = {
        "items": pa.array([[]], pa.list_(text)),
        "point": pa.array([{"x": None, "y": 1}], pa.struct([("x", text), ("y", pa.int64())])),
        "sizes": pa.array([None], pa.list_(text)),
    }
    lake.write("a", guessed)
    lake.write("uncounted", {"items": guessed["items"]}, write_statistics=False)
    lake.write("b", known := {"items": [[{"qty": 3}]], "point": [{"x": 1.5, "y": 2}], "sizes": [7]})
    lake.run("snapshot")
    lake.assert_rows(
        [*pa.table(guessed).to_pylist(), *pa.table(known).to_pylist(), dict.fromkeys(known) | {"items": []}]
    )


def test_files_that_one_reader_gets_wrong_in_place(lake):
    geo = {"version": "1.0.0", "primary_column": "g", "columns": {"g": {"encoding": "WKB", "geometry_types": []}}}
    point, amount = struct.pack("<bIdd", 1, 1, 10.5, 59.0), Decimal("1.50")

    def write(name, precision, **options):
        return lake.write(name, {"g": [point], "n": pa.array([amount], pa.decimal128(precision, 2))}, **options)

    signed(write("geo", 20), keys={"geo": json.dumps(geo)})
    write("integer", 15, store_decimal_as_integer=True)
    write("bytes", 15)
    result = lake.run("snapshot")
    assert (result.split, result.finding("decimal-storage")["count"]) == ((1, 2), 1)
    lake.assert_rows({"g": [point] * 3, "n": [amount] * 3})


def test_a_sync_that_widens_a_decimal_past_its_integer_rewrites_the_earlier_files(lake):
    lake.write("a", {"n": pa.array([Decimal(1)], pa.decimal128(9))}, store_decimal_as_integer=True)
    lake.run("snapshot", "--verify", "metadata")
    lake.write("b", {"n": pa.array([Decimal(10**19)], pa.decimal128(20))})
    assert lake.run("sync", source=False).split == (1, 1)
    assert lake.column("n") == [1, 10**19]


def test_a_required_partition_column_is_written_into_the_files(lake):
    log = DeltaLog(lake.source)
    columns = metadata(field("id"), field("p", nullable=False), partition_by=["p"])
    log.commit(protocol(), columns, log.data_file("p=7/a.parquet", pa.table({"id": [1]}), {"p": "7"}))
    assert "required-partition-column" in lake.run("snapshot", "--verify", "metadata").codes
    lake.assert_rows({"id": [1], "p": [7]})


FRUITS = ["kiwi", "plum", None, "apple"]
CATEGORIES = json.dumps({"columns": [{"name": "s", "pandas_type": "categorical"}]})


@pytest.mark.parametrize(
    ("created_by", "column", "keys", "claimed"),
    [
        ("parquet-mr version 1.6.0 (build 1)", FRUITS, {}, (b"apple", b"apple")),
        ("fastparquet-python version 2023.4.0 (build 0)", [5, 9, 1], {"pandas": CATEGORIES}, (bytes(8), bytes(8))),
    ],
    ids=["parquet-251", "fastparquet"],
)
def test_known_liars_are_caught_without_verification(lake, created_by, column, keys, claimed):
    signed(lake.write("sound", {"s": column}), created_by, keys=keys)
    edit_footer(
        signed(lake.write("lying", {"s": column}), created_by, keys=keys), lambda f: claim(*statistics(f), *claimed)
    )
    result = lake.run("snapshot", "--verify", "metadata")
    assert (result.split, result.finding("misleading-statistics")["file"]) == ((1, 1), f"{lake.source}/lying")
    lake.assert_rows(pa.table({"s": column}).to_pylist() * 2)


def test_the_bounds_of_old_arrows_categoricals_place_no_file(lake):
    path = signed(lake.write("a", {"s": pa.array(FRUITS).dictionary_encode()}), "parquet-cpp-arrow version 10.0.1")
    edit_footer(path, lambda footer: claim(*statistics(footer), b"kiwi", b"kiwi", 0))
    lake.run("ctas", "--partition-by", "s", "--verify", "metadata")
    lake.assert_rows({"s": FRUITS})


def test_a_categorical_is_rewritten_since_pyiceberg_cannot_join_it_to_other_files(lake):
    lake.write("a", {"s": pa.array(FRUITS).dictionary_encode()})
    lake.write("b", {"s": FRUITS})
    assert lake.run("snapshot").split == (1, 1)
    lake.assert_rows({"s": FRUITS * 2})


@pytest.mark.parametrize("command", ["snapshot", "ctas"])
def test_bounds_that_put_a_file_into_one_partition_wrongly_are_caught_by_the_proof(lake, command):
    lake.write("sound", {"k": [1, 1], "n": [1, 2]})
    one = struct.pack("<q", 1)
    for name in "ab":
        edit_footer(lake.write(name, {"k": [1, 2], "n": [3, 4]}), lambda f: claim(statistics(f)[0], one, one))
    assert lake.run(command, "--partition-by", "k")["verification"]["passed"]
    lake.assert_rows({"k": [1, 1, 1, 2, 1, 2], "n": [1, 2, 3, 4, 3, 4]})
