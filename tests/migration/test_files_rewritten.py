"""Files that some reader would get wrong in place: each is rewritten, alone, and for the reason given."""

import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from thrift.Thrift import TType

from support.footers import SCHEMA, as_old_writer, as_two_level_list, column_chunks, edit_footer, items

NOON = datetime(2024, 3, 10, 12, 0, 0, 123000, tzinfo=UTC)


def reasons(lake):
    ledger = pq.read_table(lake.table().properties["icelift.ledger"]).to_pylist()
    return {row["path"].rpartition("/")[2]: row["reason"] for row in ledger}


def test_timestamps_in_other_units(lake):
    early = datetime(1969, 12, 31, 23, 59, 59, 999000, tzinfo=UTC)
    values = [NOON, early, None]
    lake.write("micros", {"ts": values})
    lake.write("millis", {"ts": pa.array(values, pa.timestamp("ms", "UTC"))})
    lake.write("nanos", {"ts": pa.array(values, pa.timestamp("ns", "UTC"))})
    lake.write("zoned", {"ts": pa.array(values, pa.timestamp("us", "Asia/Tokyo"))})
    lake.write("int96", {"ts": values}, use_deprecated_int96_timestamps=True)
    lake.write_with_spark("spark", "select timestamp'9999-12-31 03:00:00' ts")
    lake.run("snapshot")
    assert reasons(lake) == {
        "micros": None,
        "millis": "timestamp-unit",
        "nanos": "timestamp-unit",
        "zoned": "unportable-annotation",
        "int96": "int96-timestamp",
        "spark": "int96-timestamp",
    }
    lake.assert_rows({"ts": [*values * 5, datetime(9999, 12, 31, 3, tzinfo=UTC)]})


def test_nested_int96_outside_the_nanosecond_range(lake):
    far, old = datetime(9999, 1, 1, tzinfo=UTC), datetime(1200, 1, 1, tzinfo=UTC)
    stamp = pa.timestamp("us", "UTC")
    data = {
        "list": [[far, None], None],
        "struct": [{"at": old, "n": 1}, None],
        "map": pa.array([[("k", NOON)], None], pa.map_(pa.string(), stamp)),
    }
    lake.write("a", data, use_deprecated_int96_timestamps=True)
    lake.run("snapshot")
    lake.assert_rows(data)


def test_source_timezone_applies_to_int96_and_to_zoneless_values_that_become_instants(lake):
    wall = datetime(2024, 7, 1, 12)
    lake.write("a", {"ts": [wall]}, use_deprecated_int96_timestamps=True)
    lake.write("b", {"ts": [wall], "local": [wall]})
    lake.run("snapshot", "--source-timezone", "Europe/Oslo")
    lake.assert_rows({"ts": [datetime(2024, 7, 1, 10, tzinfo=UTC)] * 2, "local": [None, wall]})


@pytest.mark.core
def test_julian_calendar(lake):
    legacy = {f"parquet.{kind}RebaseModeInWrite": "LEGACY" for kind in ("datetime", "int96")}
    query = "select date'1000-01-01' d, timestamp'1500-06-01 12:00:00' ts"
    lake.write_with_spark("a", query, **legacy, **{"parquet.outputTimestampType": "TIMESTAMP_MICROS"})
    lake.write_with_spark("b", query, **legacy)
    lake.run("snapshot")
    assert reasons(lake) == {"a": "legacy-calendar", "b": "int96-timestamp"}
    lake.assert_rows([{"d": date(1000, 1, 1), "ts": datetime(1500, 6, 1, 12, tzinfo=UTC)}] * 2)


@pytest.mark.core
def test_type_drift(lake):
    def file(name, **changed):
        usual = {"dec": pa.array([Decimal("0.1234")], pa.decimal128(12, 4)), "dbl": [0.1], "txt": ["x"], "n": [1]}
        lake.write(name, usual | changed)
        return {"dec": Decimal("0.1234"), "dbl": 0.1, "txt": "x", "n": 1}

    rows = [
        file("usual"),
        file("scale", dec=pa.array([Decimal("12.34")], pa.decimal128(10, 2))) | {"dec": Decimal("12.3400")},
        file("float", dbl=pa.array([0.5], pa.float32()), txt=[7]) | {"dbl": 0.5, "txt": "7"},
        file("long", dbl=[2**60]) | {"dbl": float(2**60)},
        file("half", dbl=pa.array([1.5], pa.float16())) | {"dbl": 1.5},
        file("binary", txt=["é".encode()]) | {"txt": "é"},
        file("unsigned", n=pa.array([2**32 - 1], pa.uint32())) | {"n": 2**32 - 1},
        file("void", n=pa.nulls(1)) | {"n": None},
        file("guessed", n=pa.array([None], pa.timestamp("us"))) | {"n": None},
    ]
    assert lake.run("snapshot").types == {"dec": "decimal(12,4)", "dbl": "double", "txt": "string", "n": "long"}
    assert reasons(lake) == {
        "usual": None,
        "scale": "decimal-scale",
        "float": "type-mismatch",
        "long": "type-mismatch",
        "half": "float16",
        "binary": "binary-as-text",
        "unsigned": "unsigned-integer",
        "void": "null-type",
        "guessed": "type-mismatch",
    }
    lake.assert_rows(rows)


def test_drift_inside_lists_maps_and_structs(lake):
    def file(name, number, text):
        kinds = pa.map_(number.type, pa.struct([("v", text.type)]))
        value = [(number[0].as_py(), {"v": text[0].as_py()})]
        lake.write(
            name,
            {
                "m": pa.array([value, None], kinds),
                "l": pa.array([[number.to_pylist()], None], pa.list_(pa.list_(number.type))),
            },
        )

    file("a", pa.array([2**64 - 1], pa.uint64()), pa.array([5]))
    file("b", pa.array([-1], pa.int8()), pa.array(["x"]))
    result = lake.run("snapshot")
    assert result.types == {"m": "map<decimal(20,0), struct<v: string>>", "l": "list<list<decimal(20,0)>>"}
    rows = [{"m": [(n, {"v": v})], "l": [[n]]} for n, v in ((Decimal(2**64 - 1), "5"), (Decimal(-1), "x"))]
    lake.assert_rows([*rows, *[{"m": None, "l": None}] * 2])


def test_codecs_encodings_and_names(lake):
    data = {"n": [1, 2], "x": [0.5, None], "ok": [True, False]}
    lake.write("plain", data)
    lake.write("brotli", data, compression="brotli")
    lake.write("lz4", data, compression="lz4")
    lake.write("split", data, use_dictionary=False, column_encoding={"x": "BYTE_STREAM_SPLIT"})
    lake.write("delta", data, use_dictionary=False, column_encoding={"n": "DELTA_BINARY_PACKED"})
    lake.write("rle", data, data_page_version="2.0")
    lake.write("10:30", data)
    lake.run("snapshot")
    assert reasons(lake) == {
        "plain": None,
        **dict.fromkeys(["brotli", "lz4"], "unportable-codec"),
        **dict.fromkeys(["split", "delta", "rle"], "unportable-encoding"),
        "10:30": "unportable-path",
    }
    lake.assert_rows({name: values * 7 for name, values in data.items()})


@pytest.mark.core
def test_types_that_only_arrow_knows(lake):
    data = {
        "wait": pa.array([5], pa.duration("ms")),
        "pair": pa.array([[1, 2]], pa.list_(pa.int64(), 2)),
        "doc": pa.array(['{"a": 1}'], pa.json_()),
        "wide": pa.array([Decimal("1.50")], pa.decimal256(50, 2)),
        "nothing": pa.nulls(1),
        "clock": pa.array([time(1, 2, 3, 4000)], pa.time32("ms")),
    }
    lake.write("a", data)
    assert "time of day" in lake.refused("snapshot")["error"]
    assert lake.run("snapshot", "--cast", "clock string").split == (0, 1)
    lake.assert_rows(
        [
            {
                "wait": 5,
                "pair": [1, 2],
                "doc": '{"a": 1}',
                "wide": Decimal("1.50"),
                "nothing": None,
                "clock": "01:02:03.004000",
            }
        ]
    )


def test_string_views_which_pyiceberg_cannot_filter(lake):
    lake.write("a", {"s": pa.array(["a", "b" * 40, None], pa.string_view())})
    assert lake.run("snapshot").split == (0, 1)
    lake.assert_rows({"s": ["a", "b" * 40, None]})


@pytest.mark.extra
def test_uuids(lake):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127 + 5), uuid.UUID(int=2**126)]
    lake.write("a", {"id": pa.array([value.bytes for value in ids], pa.uuid())})
    result = lake.run("snapshot", "--partition-by", "bucket(4, id)")
    assert (result.types, result.split) == ({"id": "uuid"}, (0, 1))
    lake.assert_rows([{"id": value} for value in ids], filters=False)


def test_two_level_lists(lake):
    kind = pa.list_(pa.field("element", pa.int32(), nullable=False))
    data = {"id": [1, 2, 3], "nums": pa.array([[1, 2], [], None], kind)}
    edit_footer(lake.write("a", data, store_schema=False), as_two_level_list)
    lake.run("snapshot")
    assert reasons(lake) == {"a": "legacy-nesting"}
    lake.assert_rows(data)


def test_maps_under_hives_name_for_their_entries(lake):
    def rename_entries(footer):
        items(footer, SCHEMA)[2][4][1] = b"map"
        for chunk in column_chunks(footer):
            items(chunk, 3)[1] = b"map"

    data = {"m": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64()))}
    edit_footer(lake.write("a", data, store_schema=False), rename_entries)
    lake.run("snapshot")
    assert reasons(lake) == {"a": "legacy-nesting"}
    lake.assert_rows(data)


def test_legacy_lists_beside_maps(lake):
    query = "select map('k', array(1, null)) m, array(map('k', 1), null) l"
    lake.write_with_spark("a", query, **{"parquet.writeLegacyFormat": "true"})
    assert lake.run("snapshot").split == (0, 1)
    lake.assert_rows([{"m": [("k", [1, None])], "l": [[("k", 1)], None]}])


def test_decimals_of_variable_length(lake):
    def annotate(footer):
        items(footer, SCHEMA)[1].update({6: [TType.I32, 5], 7: [TType.I32, 2], 8: [TType.I32, 4]})

    edit_footer(lake.write("a", {"d": [b"\x64", b"\xff\x38"]}, store_schema=False, write_statistics=False), annotate)
    assert lake.run("snapshot").split == (0, 1)
    lake.assert_rows({"d": [Decimal("1.00"), Decimal("-2.00")]})


def test_field_ids_that_conflict_or_cover_some_fields(lake):
    def file(name, rows, **ids):
        fields = [
            pa.field(n, pa.string(), metadata={"PARQUET:field_id": str(i)} if i else None) for n, i in ids.items()
        ]
        lake.write(name, pa.table({n: [f"{n}{row}" for row in range(rows)] for n in ids}, pa.schema(fields)))
        return [{"first": f"first{row}", "last": f"last{row}"} for row in range(rows)]

    rows = (
        file("largest", 50, first=1, last=2)
        + file("swapped", 1, first=2, last=1)
        + file("partial", 1, first=1, last=None)
    )
    lake.run("snapshot")
    assert reasons(lake) == {"largest": None, "swapped": "field-ids", "partial": "field-ids"}
    lake.assert_rows(rows)


def test_decimal_statistics_in_signed_order(lake):
    data = {"d": pa.array([Decimal("1.00"), Decimal("2.00")], pa.decimal128(4, 2))}
    path = lake.write("a", data, store_schema=False)
    edit_footer(path, as_old_writer("parquet-mr version 1.8.2 (build c652278)", b"\x00\xc8", b"\x00\x64"))
    lake.run("snapshot")
    assert reasons(lake) == {"a": "misleading-statistics"}
    lake.assert_rows(data)


def test_text_statistics_in_signed_order(lake):
    data = {"s": [{"name": "a"}, {"name": "zé"}, {"name": "zz"}]}
    path = lake.write("a", data, store_schema=False)
    edit_footer(path, as_old_writer("parquet-mr version 1.8.1 (build 4aba4da)", b"a", b"zz"))
    assert lake.run("snapshot").finding("misleading-statistics")["column"] == "s.name"
    lake.assert_rows(data)


def test_partition_column_inside_the_files(lake):
    lake.write("month=01/same", {"id": [1], "month": [1]})
    lake.write("month=02/other", {"id": [2, 3], "month": [2, 9]})
    lake.write("month=03/absent", {"id": [4]})
    lake.write("unfoldered", {"id": [5], "month": [4]})
    lake.write("bare", {"id": [6]})
    result = lake.run("snapshot")
    assert {name: why for name, why in reasons(lake).items() if why} == {"other": "partition-value-conflict"}
    assert result.finding("values-replaced")["count"] == 1
    assert result.finding("partition-folder-missing")["count"] == 2
    lake.assert_rows({"id": [1, 2, 3, 4, 5, 6], "month": [1, 2, 2, 3, 4, None]})


def test_nanoseconds_are_refused_unless_the_user_lets_them_go(lake):
    stamps = pa.array([1_700_000_000_123_456_789, -1, 1000], pa.timestamp("ns", "UTC"))
    lake.write("int64", {"event_time": stamps})
    lake.write("int96", {"seen": stamps}, use_deprecated_int96_timestamps=True)
    result = lake.refused("snapshot")
    lost = {(f["column"], f["count"]) for f in result["findings"] if f["code"] == "incompatible-value"}
    assert lost == {("event_time", 2), ("seen", 2)}
    assert "nanoseconds-truncated" in lake.run("snapshot", "--nanoseconds", "truncate").codes
    cut = pa.array([1_700_000_000_123_456, -1, 1], pa.timestamp("us", "UTC")).to_pylist()
    lake.assert_rows({"event_time": cut + [None] * 3, "seen": [None] * 3 + cut})


@pytest.mark.extra
def test_values_that_the_merged_type_cannot_hold(lake):
    lake.write("a", {"x": [0.5], "t": ["ok"]})
    lake.write("b", {"x": [2**53 + 1, 2**63 - 1, 3], "t": [b"\xff", b"fine", None]})
    result = lake.refused("snapshot")
    assert {(f["column"], f["count"]) for f in result["findings"] if f["severity"] == "error"} == {("x", 2), ("t", 1)}
    assert f"{lake.source}/b" in result["error"]
    assert "values-nulled" in lake.run("snapshot", "--incompatible-values", "set-null").codes
    lake.assert_rows({"x": [0.5, None, None, 3.0], "t": ["ok", None, "fine", None]})
    lake.run("verify")


def test_pages_that_sparks_vectorized_reader_garbles(lake):
    options = {"parquet.writer.version": "v2", "parquet.enable.dictionary": "false", "compression": "none"}
    lake.spark.range(0, 3, 1, 1).selectExpr("concat('a', id) as s").write.options(**options).parquet(str(lake.source))
    lake.run("ctas", "--compute", "one = 1")
    assert lake.column("s") == ["a0", "a1", "a2"]


def test_such_pages_beside_timestamps_that_only_spark_can_rebase(lake):
    options = {"parquet.writer.version": "v2", "parquet.enable.dictionary": "false"}
    session = lake.spark.newSession()
    for key in ("datetimeRebaseModeInWrite", "int96RebaseModeInWrite"):
        session.conf.set(f"spark.sql.parquet.{key}", "LEGACY")
    session.sql("select 'a' s, timestamp'1500-06-01 12:00:00Z' at").write.options(**options).parquet(str(lake.source))
    lake.run("snapshot")
    lake.assert_rows({"s": ["a"], "at": [datetime(1500, 6, 1, 12, tzinfo=UTC)]})
