"""Hive tables that icelift does not parse: Hive's own classes, or Spark's, read them."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyspark
import pytest
from pyarrow import orc

from icelift.spark.java_classes import add_to_driver
from support.avro_files import avro_file
from support.hive_tables import GlueTables, MetastoreTables, spark_parameters
from support.live import QUICK, LiveHive
from support.remedies import flags_in
from support.servers.installs import java, run
from support.spark_sessions import with_hive
from support.spark_tables import SparkTable

pytestmark = pytest.mark.extra
ID_AND_NAME = {"id": "int", "name": "string"}
SHOUTING = """
import org.apache.hadoop.hive.serde2.SerDeException;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;

public class ShoutingSerDe extends org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe {
  public ShoutingSerDe() throws SerDeException {}

  public Object doDeserialize(Writable line) throws SerDeException {
    return super.doDeserialize(new Text(line.toString().toUpperCase()));
  }
}
"""


@pytest.fixture
def declare(lake, moto, fresh_name):
    """Gives a function that declares the table, and gives one that runs a command on it."""
    tables = GlueTables(moto)
    lake.configure({"catalog": {"glue": {"type": "glue", **tables.spec.properties}}})

    def declared(columns, location=lake.source, **options):
        tables.create(fresh_name, "t", location, columns, **options)
        return lambda *arguments, **more: lake.run(*arguments, source=f"glue.{fresh_name}.t", **more)

    return declared


@pytest.mark.core
@pytest.mark.parametrize(
    "stored",
    [
        "stored as sequencefile",
        "row format serde 'org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe' stored as rcfile",
    ],
    ids=["sequence", "rc"],
)
def test_what_hives_serde_wrote_comes_back_in_every_type(lake, metastore, fresh_name, stored):
    hive, spec = with_hive(lake.spark, metastore), MetastoreTables(metastore).spec
    lake.configure({"catalog": {"hive": {"type": "hive", **spec.properties}}})
    hive.sql(f"create database {fresh_name}")
    columns = (
        "n tinyint, d decimal(9,2), f double, s string, b binary, day date, at timestamp, ok boolean, "
        "l array<struct<x: int>>, m map<string, bigint>"
    )
    hive.sql(f"create table {fresh_name}.t ({columns}) partitioned by (p int) {stored} location '{lake.source}'")
    hive.sql(f"alter table {fresh_name}.t add partition (p = 1)")
    hive.sql(
        f"insert into {fresh_name}.t partition (p = 1) values (-1, 1.50, 0.1, 'é', X'00FF', date'2020-02-29', "
        "timestamp'2020-01-01 00:00:00.000001', true, array(named_struct('x', 1)), map('k', 2)), "
        f"({', '.join(['null'] * 10)})"
    )
    for file in list(lake.source.glob("p=1/part*")):
        file.rename(file.with_name(f"{file.name} [a+b 100%],{{1}}"))
    result = lake.run("snapshot", source=f"hive.{fresh_name}.t")
    assert result.finding("shared-reader")["message"].startswith("Hive read")
    values = [-1, Decimal("1.50"), 0.1, "é", b"\0\xff", date(2020, 2, 29), datetime(2020, 1, 1, 0, 0, 0, 1, UTC), True]
    row = dict(zip(result.types, [*values, [{"x": 1}], [("k", 2)], 1], strict=True))
    lake.assert_rows([row, dict.fromkeys(row) | {"p": 1}])


def test_a_regex_table_refuses_what_hive_would_null_unless_told(lake, declare):
    lake.put("a.log.gz", gzip.compress(b"# head\n1 ann\n bo\n# foot\n"))
    settings = {"input.regex": r"(\S*) (\w+)"}
    skipped = {"skip.header.line.count": "1", "skip.footer.line.count": "1"}
    run = declare(ID_AND_NAME, stored="regex", serde_parameters=settings, parameters=skipped)
    run("snapshot")
    lake.put("b.log", b"# head\n- cy\n# foot\n")
    assert "such as '-'" in run("snapshot", expect=3)["error"]
    lake.put("b.log", b"# head\n- cy\nno-match\n# foot\n")
    assert "makes nothing of some lines" in run("snapshot", expect=3)["error"]
    run("snapshot", "--incompatible-values", "set-null")
    lake.assert_rows({"id": [1, None, None, None], "name": ["ann", "bo", "cy", None]})


def test_a_regex_table_keeps_or_refuses_what_hive_would_bend(lake, declare):
    columns, pattern = {"at": "timestamp", "ok": "boolean", "s": "string"}, {"input.regex": "(.*);(.*);(.*)"}
    run = declare(columns, stored="regex", serde_parameters=pattern)
    lake.put("a", b"2020-01-01 01:02:03.5;TRUE;x\n;;\n")
    for line, complaint in (
        (b"2020-02-30 00:00:00;true;x", "such as '2020-02-30 00:00:00'"),
        (b"2020-01-01 00:00:00;perhaps;x", "such as 'perhaps'"),
        (b"2020-01-01 00:00:00;true;caf\xe9", "not UTF-8"),
        (b"2020-01-01 00:00:00.123456789;true;x", "--nanoseconds truncate"),
    ):
        lake.put("b", line)
        assert complaint in run("plan", expect=3)["error"]
    run("snapshot", "--nanoseconds", "truncate", "--source-timezone", "Europe/Oslo")
    times = [datetime(2020, 1, 1, 0, 2, 3, 500000, UTC), None, datetime(2019, 12, 31, 23, 0, 0, 123456, UTC)]
    lake.assert_rows({"at": times, "ok": [True, None, True], "s": ["x", "", "x"]})
    run("ctas", "--cast", "at string", target="db.text")
    assert ("2020-01-01 00:00:00.123456789",) in SparkTable(lake, "db.text").rows("nvl(at, '')")


def test_a_sound_file_that_this_spark_cannot_read_is_not_called_damaged(lake, declare):
    lake.put("a.zst", pa.compress(b"1 ann\n", "zstd", asbytes=True))
    result = declare(ID_AND_NAME, stored="regex", serde_parameters={"input.regex": "(.*) (.*)"})("plan", expect=3)
    assert result.finding("unreadable-file")["message"].endswith("or decompress the file.")


def test_a_nested_value_that_hive_would_null_is_refused(lake, declare):
    lake.put("a", b"1\x02x\x010\x027\n")
    assert "'x'" in declare({"l": "array<int>", "u": "uniontype<int,string>"}, stored="text")("plan", expect=3)["error"]


def test_a_damaged_file_is_named(lake, declare):
    path = lake.put("000000_0", b"SEQ\x06 and then nothing")
    run = declare(ID_AND_NAME, stored="sequence")
    assert f"{path} cannot be read" in run("plan", expect=3)["error"]


@pytest.mark.parametrize("stored", ["sequencefile", "rcfile"])
def test_a_file_that_ends_within_a_block_is_refused(lake, metastore, fresh_name, stored):
    hive, spec = with_hive(lake.spark, metastore), MetastoreTables(metastore).spec
    lake.configure({"catalog": {"hive": {"type": "hive", **spec.properties}}})
    blocks = {"io.seqfile.compress.blocksize": 2000, "hive.io.rcfile.record.buffer.size": 2000}
    blocks |= {"hive.exec.compress.output": "true", "mapreduce.output.fileoutputformat.compress.type": "BLOCK"}
    for key, value in blocks.items():
        hive.conf.set(key, str(value))
    hive.sql(f"create database {fresh_name}")
    hive.sql(f"create table {fresh_name}.t (id bigint, s string) stored as {stored} location '{lake.source}'")
    hive.sql(f"insert into {fresh_name}.t select id, md5(string(id)) from range(0, 500, 1, 1)")
    (path,), source = lake.source.glob("part*"), f"hive.{fresh_name}.t"
    (path.parent / f".{path.name}.crc").unlink(missing_ok=True)  # which no object store has
    whole = path.read_bytes()
    assert lake.run("plan", source=source, target=None)["plan"]["rewrite"]["rows"] == 500
    last_block = whole.rindex(b"\xff" * 4)
    for end in (last_block + 2, last_block + 30, len(whole) - 1):
        path.write_bytes(whole[:end])
        assert f"{path} cannot be read" in lake.run("plan", source=source, target=None, expect=3)["error"], end


def test_a_serde_whose_jar_is_missing_is_named(lake, declare):
    lake.put("a", b"1")
    assert "com.example.OwnSerDe, which Spark lacks" in declare(ID_AND_NAME, stored="own")("plan", expect=3)["error"]


def test_a_serde_from_the_users_jar(lake, declare):
    (code := lake.folder / "ShoutingSerDe.java").write_text(SHOUTING)
    run(java("javac"), "-proc:none", "-cp", f"{pyspark.__path__[0]}/jars/*", code)
    run(java("jar"), "cf", jar := lake.folder / "own.jar", "ShoutingSerDe.class", cwd=lake.folder)
    add_to_driver(lake.spark, str(jar))  # as --jars does
    lake.spark.sql(f"add jar {jar}")  # which gives the thread another class loader
    lake.put("a", b"1\x01ann\n")
    declare(ID_AND_NAME, stored="shouting")("snapshot")
    lake.assert_rows({"id": [1], "name": ["ANN"]})


def test_cloudtrail(lake, declare):
    records = {"Records": [{"id": 1, "name": {"a": [1]}}, {"id": 2}]}
    lake.put("2026/a.json.gz", gzip.compress(json.dumps(records).encode()))
    lake.put("CloudTrail-Digest/2026/b.json.gz", gzip.compress(b'{"logFiles": []}'))
    run = declare(ID_AND_NAME, stored="cloudtrail")
    (remedy,) = flags_in(run("snapshot", expect=3)["error"])
    run("snapshot", *remedy)
    lake.assert_rows({"id": [1, 2], "name": ['{"a":[1]}', None]})


def test_multi_line_csv(lake, declare):
    lake.put("a.csv", b'id,name,at\n1,"two\nlines",2020-01-01 01:00:00\n2,,\n')
    fields = spark_parameters({"id": "integer", "name": "string", "at": "timestamp"}, "csv")
    options = {"multiLine": "true", "header": "true", "path": str(lake.source)}
    run = declare({"col": "array<string>"}, stored="sequence", serde_parameters=options, parameters=fields)
    run("snapshot", "--source-timezone", "Europe/Oslo")
    lake.assert_rows({"id": [1, 2], "name": ["two\nlines", None], "at": [datetime(2020, 1, 1, tzinfo=UTC), None]})
    lake.put("b.csv", b"id,name,at\nthree,x,\n")
    assert "b.csv cannot be read" in lake.run("sync", source=False, expect=3)["error"]


def test_symlink_manifests_are_followed_synced_and_written_back(lake, moto, fresh_name):
    live = LiveHive(lake, GlueTables(moto), fresh_name, stored="symlink")
    live.tables.add_partitions(fresh_name, "t", [1])
    files = [lake.write(f"../data/{name}", {"id": [n]}).resolve() for n, name in enumerate(("a", "old", "more/b"))]

    def link(*paths):
        lake.put("p=1/manifest", "".join(f"file://{path}\r\n" for path in paths).encode())

    link(files[0], files[0])
    assert "twice" in live.start(expect=3)["error"]
    link(files[0], files[0].with_name("gone"))
    assert "does not exist" in live.start(expect=3)["error"]
    link(lake.write("../acid/delta_0000001_0000001_0000/000000_0", {"id": [9]}).resolve().parents[1])
    assert "folder of an ACID table" in live.start(expect=3)["error"]
    link(*files[:2])
    assert live.start().split == (2, 0)
    link(files[0], files[2].parent)
    live.run("cutover")
    live.append(live.name, id=[5], p=[2])
    assert live.main("rollback", "--yes") == 0
    assert live.visible() == ("hive", [(0, 1), (2, 1), (5, 2)])
    assert "Parquet" in live.name_switch.save().hive_table().descriptor.input_format


@pytest.mark.parametrize("stored", ["avro", "orc", "text"])
def test_a_union_becomes_a_struct(lake, declare, stored):
    path = lake.put("a", b"1\x010\x027\n2\x011\x02seven\n3\x01\\N\n")
    if stored == "avro":
        path.write_bytes(avro_file({"id": "int", "u": ["null", "int", "string"]}, [(1, 1, 7), (2, 2, "seven"), (3, 0)]))
    elif stored == "orc":
        members = [pa.array([7, None, None], pa.int32()), pa.array([None, "seven", None])]
        union = pa.UnionArray.from_sparse(pa.array([0, 1, 0], pa.int8()), members)
        orc.write_table(pa.table({"id": pa.array([1, 2, 3], pa.int32()), "u": union}), path)
    declare({"id": "int", "u": "uniontype<int,string>"}, stored=stored)("snapshot", *QUICK)
    members = [{"member0": 7, "member1": None}, {"member0": None, "member1": "seven"}, None]
    lake.assert_rows([{"id": n, "u": value} for n, value in enumerate(members, 1)])
