import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType

START = datetime(2024, 12, 31, 22, 30, tzinfo=UTC)


@pytest.mark.core
def test_every_transform(lake):
    times = [START, START + timedelta(hours=2), datetime(1969, 12, 31, 23, tzinfo=UTC), None]
    data = dict.fromkeys(("y", "m", "d", "h"), times) | {
        "id": [1, 2, -11, None],
        "s": ["éléphant", "", "b", None],
        "dec": pa.array([Decimal("10.65"), Decimal("-0.01"), Decimal("0.00"), None], pa.decimal128(6, 2)),
        "in": [{"k": "x", "n": 1}, {"k": None, "n": 2}, {"k": "y", "n": None}, {"k": "x", "n": 3}],
        "v": [1, 2, 3, 4],
    }
    lake.write("a", data)
    terms = "year(y), months(m), day(d), hour(h), bucket(4, id), truncate(10, id), truncate(s, 2), truncate(50, dec)"
    assert lake.run("ctas", "--partition-by", f"{terms}, in.k, void(v)")["verification"]["partitions_compared"] == 4
    lake.assert_rows(data, filters=False)  # DuckDB's own month() is off before 1970
    first = next(file for file in lake.data_files() if file.partition[6] == "él").partition
    bucket = BucketTransform(4).transform(LongType())(1)
    assert [first[i] for i in range(10)] == [54, 659, 20088, 482134, bucket, 0, "él", Decimal("10.50"), "x", None]
    (entry,) = pq.read_table(lake.table().properties["icelift.ledger"]).to_pylist()
    assert ["54", "659", "20088", "482134", str(bucket), "0", "él", "10.50", "x", None] in entry["partitions"]


def test_the_first_write_obeys_the_sort_order_codec_and_file_size(lake):
    rng = random.Random(1)
    for part in range(2):
        group = [rng.choice([None, 1, 2, 3]) for _ in range(15_000)]
        lake.write(f"{part}", {"g": group, "n": [rng.getrandbits(62) for _ in group]})
    flags = ["--sort-by", "g desc nulls first, n", "--codec", "gzip", "--target-file-size", "64KB"]
    lake.run("ctas", *flags, "--property", "owner=data team,tags=a,b")
    table, files = lake.table(), lake.data_files()
    assert list(map(str, table.sort_order().fields)) == ["1 DESC NULLS FIRST", "2 ASC NULLS FIRST"]
    assert (table.properties["owner"], table.properties["tags"]) == ("data team", "a,b")
    assert "gc.enabled" not in table.properties
    assert len(files) > 2
    assert {file.sort_order_id for file in files} == {table.sort_order().order_id}
    assert {pq.read_metadata(file.file_path).row_group(0).column(0).compression for file in files} == {"GZIP"}
    runs = [[(-(row["g"] or 9), row["n"]) for row in pq.read_table(file.file_path).to_pylist()] for file in files]
    together = [key for run in sorted(runs) for key in run]
    assert together == sorted(together), "each file is sorted, and no two overlap"


@pytest.mark.extra
@pytest.mark.core
def test_z_order_clusters_by_every_column(lake):
    rng = random.Random(2)
    points = [(rng.randrange(1000), rng.randrange(1000)) for _ in range(16_000)]
    lake.write("a", {"x": [x**3 for x, _ in points], "y": [f"a-long-common-prefix-{y:03}" for _, y in points]})
    lake.run(
        "ctas", "--z-order-by", "x, y", "--target-file-size", "1KB", "--property", "write.metadata.metrics.default=full"
    )
    table = lake.table()
    assert len(lake.data_files()) >= 16
    for condition in (f"x = {300**3}", "y = 'a-long-common-prefix-300'"):
        assert len(table.scan(row_filter=condition).plan_files()) <= len(lake.data_files()) * 0.6


@pytest.mark.parametrize("mode", ["hash", "none", "range"])
def test_distribution_modes_pack_small_files(lake, mode):
    for part in range(6):
        lake.write(f"{part}", {"p": ["a", "b"], "n": [part, part]})
    lake.run("ctas", "--partition-by", "p", "--distribution-mode", mode, "--verify", "metadata")
    assert len(lake.data_files()) == 2
    assert lake.table().properties["write.distribution-mode"] == mode
    assert pq.read_metadata(lake.data_files()[0].file_path).row_group(0).column(0).compression == "ZSTD"


@pytest.mark.extra
@pytest.mark.core
def test_casts_renames_drops_and_computed_columns(lake, spark):
    lake.write(
        "r=eu/a",
        {"id": ["007"], "a": [1], "b": [2], "raw": ["31/12/2024"], "s": [{"old": 1, "junk": 2}], "_file": ["f"]},
    )
    flags = [
        *(
            "--cast",
            "id int, s.old: string",
            "--rename",
            "a=b, b=a, s.old=new, r=region, _file=file",
            "--drop",
            "raw, s.junk",
        ),
        *(
            "--compute",
            "day = to_date(raw, 'dd/MM/yyyy'), total = (id + a) * 2",
            "--compute",
            "tag = concat(region, ',')",
        ),
        *("--partition-by", "region, month(day)"),
    ]
    lake.run("ctas", *flags)
    schema = (
        "id int, b long, a long, s struct<new: string>, file string, region string, day date, total long, tag string"
    )
    rows = [(7, 1, 2, ("1",), "f", "eu", date(2024, 12, 31), 16, "eu,")]
    assert_df_equality(lake.frame(), spark.createDataFrame(rows, schema), ignore_nullable=True, ignore_metadata=True)

    lake.write("r=us/b", {"id": ["8"]})  # a later file may lack every column that the options name
    lake.run("ctas", *flags)
    rows.append((8, None, None, None, None, "us", None, None, "us,"))
    expected = spark.createDataFrame(rows, schema)
    assert_df_equality(lake.frame(), expected, ignore_nullable=True, ignore_row_order=True, ignore_metadata=True)
    lake.run("verify", source=False)
    assert lake.refused("ctas", *flags[:-2]).codes >= {"options-changed"}


def test_casts_lose_nothing(lake):
    cases = {
        "int": (["12", "1.5", "x"], 12),
        "long": ([1.0, 1.5, float(2**63)], 1),
        "float": ([0.5, 1e300, 0.1234567891], 0.5),
        "double": (["1.50", "9007199254740993", "1e-400"], 1.5),
        "real": (["0.5", "16777217", "1.5d"], 0.5),
        "decimal(4,2)": (["1.250", "1.255", "100"], Decimal("1.25")),
        "date": (["2024-02-29", "2024-02-29 10:00", "2024"], date(2024, 2, 29)),
        "timestamptz": (["2024-12-31T23:30:00+01:00", "10:00", "2024-01-01 00:00:00.1234567"], START),
        "timestamp": (["2024-12-31 22:30:00", "2024-01-01 00:00:00Z", ""], START.replace(tzinfo=None)),
        "boolean": ([1, 2, -1], True),
        "fixed(2)": ([b"ab", b"abc", b""], b"ab"),
    }
    lake.write("a", {f"c{i}": values for i, (values, _) in enumerate(cases.values())})
    casts = ", ".join(f"c{i} {kind}" for i, kind in enumerate(cases))
    result = lake.run("ctas", "--cast", casts, "--incompatible-values", "set-null")
    kept = {f"c{i}": value for i, (_, value) in enumerate(cases.values())}
    assert {f["column"]: f["count"] for f in result["findings"] if f["code"] == "values-nulled"} == dict.fromkeys(
        kept, 2
    )
    lake.assert_rows([kept, dict.fromkeys(kept), dict.fromkeys(kept)], filters=False)


def test_an_explicit_schema(lake):
    lake.write("a", {"ID": [1, 2], "qty": [5, 2**40], "extra": ["x", "y"], "s": [{"a": 1, "b": 2}] * 2})
    schema = ["--schema", "id long not null comment 'the key', qty int, s struct<a: long>, later string"]
    unmatched = lake.refused("ctas", *schema)
    assert {f["column"] for f in unmatched["findings"] if f["code"] == "unmatched-field"} == {"extra", "s.b"}
    schema += ["--unmatched-fields", "drop"]
    assert lake.refused("ctas", *schema).finding("incompatible-value")["column"] == "qty"
    result = lake.run("ctas", *schema, "--incompatible-values", "set-null")
    assert {"field-dropped", "values-nulled"} <= result.codes
    lake.assert_rows({"id": [1, 2], "qty": [5, None], "s": [{"a": 1}] * 2, "later": [None, None]})
    field = lake.table().schema().find_field("id")
    assert (field.required, field.doc) == (True, "the key")

    lake.write("b", {"id": [None, 3]})
    assert lake.refused("ctas", *schema, "--incompatible-values", "set-null").finding("null-in-required")["count"] == 1


def test_a_schema_file_in_icebergs_json_as_windows_saves_it(lake):
    lake.write("a", {"id": [1]})
    schema = {"type": "struct", "fields": [{"id": 5, "name": "id", "type": "int", "required": False}]}
    path = lake.folder / "schema.json"
    path.write_bytes(json.dumps(schema, indent=2).replace("\n", "\r\n").encode("utf-16"))
    assert lake.run("ctas", "--schema", path, "--verify", "metadata").types == {"id": "int"}
    assert lake.table().schema().find_field("id").field_id == 5


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("uuid()", "another value on each run"),
        ("current_timestamp()", "another value on each run"),
        ("sum(n)", "one value for one row"),
        ("explode(array(n, n))", "one value for one row"),
        ("nope + 1", "nope"),
        ("n +", "Syntax error"),
    ],
)
def test_expressions_that_cannot_be_used(lake, expression, complaint):
    lake.write("a", {"n": [1]})
    assert complaint in lake.refused("ctas", "--compute", f"x = {expression}", expect=2)["error"]


def test_an_expression_that_fails_on_a_value_is_refused(lake):
    lake.write("a", {"n": ["1", "x"]})
    assert "--compute" in lake.refused("ctas", "--compute", "m = cast(n as int)")["error"]


def test_a_time_that_the_clocks_skipped_is_no_instant(lake):
    lake.write("a", {"t": [datetime(2024, 3, 10, 2, 30), datetime(2024, 3, 10, 3, 30)]})
    result = lake.refused("ctas", "--cast", "t timestamptz", "--source-timezone", "America/New_York")
    assert result.finding("incompatible-value")["count"] == 1


def test_a_partition_value_too_long_for_a_folder_has_a_way_on(lake):
    lake.write("a", {"k": ["x" * 300]})
    advice = lake.refused("ctas", "--partition-by", "k", expect=2)["error"].rpartition("--property ")[2]
    lake.run("ctas", "--partition-by", "k", "--property", advice.rstrip("."))


def test_floats_in_a_null_struct_are_found_by_is_null(lake):
    lake.write("a", {"id": [1, 2], "place": [{"lat": 59.9, "name": "Oslo"}, None]})
    lake.run("ctas")
    assert [row.id for row in lake.frame().where("place.lat is null").collect()] == [2]
