"""The list stage for Hive tables, over a Thrift metastore and Glue. Listing opens no data file, so any bytes do."""

import json
import shutil
from dataclasses import replace
from functools import partial

import pytest

from icelift.core.errors import RefusedError, UsageError
from icelift.core.inventory import Match, decode_folder, rows_of
from icelift.core.partition_filter import parse_filter
from icelift.core.progress import Silent
from icelift.core.values import parse_value
from icelift.metastore import thrift
from icelift.metastore.factory import fetch_partitions, find_table
from icelift.sources.hive.inventory import list_table
from icelift.sources.hive.table_types import delta_location
from icelift.storage import Stores
from support.hive_tables import GlueTables, MetastoreTables, Partition, folder_name, spark_parameters
from support.servers.aws import KEY, REGION
from support.servers.proxy import proxy

COLUMNS = {"id": "int", "name": "string"}
P = {"p": "int"}


class Source:
    """One table, `t`, in a database of its own."""

    def __init__(self, tables, database, folder):
        self.tables, self.database, self.root = tables, database, folder / "t"
        self.spec, self.stores = tables.spec, Stores()

    def create(self, *files, columns=COLUMNS, location=None, **options):
        self.tables.create(self.database, "t", location or self.root, columns, **options)
        for name in files:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(b"data")
        return self

    def entry(self):
        return find_table(self.spec, self.database, "t")

    def list(self, condition=""):
        entry = self.entry()
        partitions = partial(fetch_partitions, self.spec, entry)
        return list_table(entry, partitions, self.stores, "lake.db.t", parse_filter(condition), Silent())


@pytest.fixture(params=["metastore", "glue"])
def source(request, fresh_name, tmp_path):
    if request.param == "glue":
        return Source(GlueTables(request.getfixturevalue("moto")), fresh_name, tmp_path)
    return Source(MetastoreTables(request.getfixturevalue("metastore")), fresh_name, tmp_path)


@pytest.fixture
def glue(moto, fresh_name, tmp_path):
    return Source(GlueTables(moto), fresh_name, tmp_path)


def placed(inventory):
    rows = rows_of(inventory.files, "path", "folder")
    return {path.removeprefix(f"{inventory.root}/"): dict(decode_folder(folder)) for path, folder in rows}


def found(inventory):
    return {finding.code: finding for finding in inventory.findings}


def types(columns):
    return [(column.name, column.type_name) for column in columns]


def test_a_missing_table_or_database_is_none(source):
    assert source.entry() is None
    source.create()
    assert find_table(source.spec, source.database, "other") is None
    assert find_table(source.spec, source.database.upper(), "T").name == "t"


@pytest.mark.parametrize("managed", [False, True])
def test_the_declaration_carries_over(source, managed):
    columns = {"id": ("bigint", "the key"), "code": "char(5)", "tags": "array<string>", "at": "timestamp"}
    parameters = {"team": "risk", "numRows": "7", "db.password": "hunter22", "write.data.path": "/elsewhere"}
    inventory = source.create(
        "p=1/f",
        columns=columns,
        keys={"p": ("int", "the part")},
        partitions=["1"],
        parameters=parameters,
        comment="Orders",
        managed=managed,
    ).list()

    declared = inventory.declared
    assert (inventory.source, inventory.root) == ("lake.db.t", str(source.root))
    assert types(declared.columns) == [
        *(("id", "long"), ("code", "string"), ("tags", "list<string>"), ("at", "timestamptz"), ("p", "int"))
    ]
    assert [column.doc for column in declared.columns] == ["the key", None, None, None, "the part"]
    assert declared.columns[1].width == 5
    assert dict(declared.properties) == {"comment": "Orders", "owner": "alice", "team": "risk"}
    assert [(column.name, column.cast) for column in inventory.partition_columns] == [("p", True)]
    assert [(r.columns, r.match, r.settings) for r in inventory.readings] == [(declared.columns[:4], Match.NAME, ())]
    messages = " ".join(finding.message for finding in inventory.findings)
    assert "db.password" in messages
    assert "write.data.path" in messages
    assert "hunter22" not in repr((inventory, source.entry()))


def test_partitions_are_where_the_catalog_says(source):
    outside = source.root.with_name("outside")
    source.create(
        *("p=1/f", "p=1/sub/f", "p=1/_SUCCESS", "../outside/f", "p=9/f", "p=2/f", "stray", "_old/four/f"),
        keys=P,
        partitions=["1", Partition("2", outside), "3", Partition("4", source.root / "_old/four"), "5"],
    )
    shutil.rmtree(source.root / "p=3", ignore_errors=True)
    (source.root / "p=5").mkdir(exist_ok=True)
    inventory = source.list()

    assert placed(inventory) == {
        f"{outside}/f": {"p": "2"},
        "_old/four/f": {"p": "4"},
        "p=1/f": {"p": "1"},
        "p=1/sub/f": {"p": "1"},
    }
    assert inventory.files["path"].to_pylist() == sorted(inventory.files["path"].to_pylist())
    assert inventory.other_roots == (str(outside),)
    assert inventory.locations == (str(outside), f"{source.root}/_old/four", f"{source.root}/p=1")
    assert inventory.skipped.files == 4
    assert {code: (finding.severity, finding.count) for code, finding in found(inventory).items()} == {
        "subfolder": ("info", 1),
        "hidden-file": ("info", 1),
        "outside-table-root": ("info", 1),
        "partition-location-missing": ("warning", 1),
        "unregistered-folder": ("warning", 3),
    }
    assert found(inventory)["partition-location-missing"].file == f"{source.root}/p=3"
    assert "MSCK REPAIR" in found(inventory)["unregistered-folder"].message


def test_partition_values_of_every_type_are_kept(source):
    keys = {"at": "timestamp", "day": "date", "price": "decimal(5,2)", "ok": "boolean", "n": "int", "s": "string"}
    rows = [
        ("2024-03-10 02:30:00.5", "2024-02-29", "1.50", "true", None, "01"),
        ("1969-12-31 23:59:59", "0001-01-01", "-0.01", "false", "7", "a/b"),
    ]
    inventory = source.create(*(f"{folder_name(keys, row)}/f" for row in rows), keys=keys, partitions=rows).list()
    assert placed(inventory) == {f"{folder_name(keys, row)}/f": dict(zip(keys, row, strict=True)) for row in rows}
    assert [column.type_name for column in inventory.partition_columns] == [
        *("timestamptz", "date", "decimal(5,2)", "boolean", "int", "string")
    ]
    assert inventory.findings == ()


def test_each_partition_has_its_own_format(source):
    stored = ["parquet", "orc", "avro", "text", "opencsv", "json", "openx-json"]
    partitions = [Partition(name, stored=name) for name in stored]
    partitions += [
        Partition("narrow", stored="text", columns={"old_name": "int"}, serde_parameters={"field.delim": "|"}),
        Partition("empty", stored="sequence"),
    ]
    files = (f"p={name}/f" for name in (*stored, "narrow"))
    parameters = {"skip.header.line.count": "1"}
    inventory = source.create(*files, keys={"p": "string"}, partitions=partitions, parameters=parameters).list()

    read = {
        decode_folder(folder)["p"]: (name, inventory.readings[index], token)
        for folder, name, index, token in rows_of(inventory.files, "folder", "format", "reading", "token")
    }
    assert {key: name for key, (name, _, _) in read.items()} == {**{name: name for name in stored}, "narrow": "text"}
    assert {key for key in read if read[key][1].match is Match.POSITION} == {"text", "opencsv", "narrow"}
    assert {key for key in read if not read[key][1].settings} == {"parquet", "orc", "avro"}
    assert {key for key in read if read[key][2].count(":") == 1} == {"parquet", "orc", "avro"}
    assert types(read["narrow"][1].columns) == [("id", "int")]
    assert dict(read["narrow"][1].settings) == {"field.delim": "|", **parameters}
    assert inventory.files["deletes"].null_count == len(read)


def test_buckets_and_skew_are_noted_and_the_sort_order_is_kept(source):
    files = [f"00000{bucket}_0" for bucket in range(4)]
    inventory = source.create(*files, buckets=(4, "id"), sorted_by=("name", "id desc"), skewed_by=("name",)).list()
    assert placed(inventory) == {name: {} for name in files}
    assert [one.term.path for one in inventory.declared.sort_by] == [("name",)]
    messages = " ".join(finding.message for finding in inventory.findings if finding.code == "not-carried-over")
    for advice in ('--partition-by "bucket(4, id)"', "SKEWED BY (name)", '--sort-by "name, id desc"'):
        assert advice in messages


def test_a_table_with_no_partitions_is_empty(source):
    inventory = source.create(keys=P).list()
    assert (inventory.files.num_rows, inventory.findings) == (0, ())
    assert types(inventory.declared.columns) == [("id", "int"), ("name", "string"), ("p", "int")]


def test_an_unpartitioned_table_without_its_folder_gets_a_warning(source):
    shutil.rmtree(source.create("f").root)
    inventory = source.list()
    assert inventory.files.num_rows == 0
    assert found(inventory)["partition-location-missing"].severity == "warning"


def test_many_partitions_and_a_filter_on_the_catalogs_values(source, monkeypatch):
    monkeypatch.setattr(thrift, "PARTITION_BATCH", 7)
    partitions = [Partition(str(number), source.root / f"batch{number}") for number in range(23)]
    source.create(*(f"batch{number}/f" for number in range(23)), "p=1/f", "p=99/f", keys=P, partitions=partitions)
    assert placed(source.list()) == {f"batch{number}/f": {"p": str(number)} for number in range(23)}

    inventory = source.list("p > 20")
    assert list(placed(inventory)) == ["batch21/f", "batch22/f"]
    assert [(finding.file, finding.count) for finding in inventory.findings] == [(f"{source.root}/p=99/f", 1)]
    with pytest.raises(UsageError, match=r"no partition key 'q'\. Its keys are: p"):
        source.list("q = 1")


@pytest.mark.parametrize("location", ["p=1", "p=1/inner"])
def test_a_file_in_two_partitions_is_refused(source, location):
    source.create(keys=P, partitions=["1", Partition("2", source.root / location), "3"])
    assert source.list().files.num_rows == 0
    (source.root / location).mkdir(parents=True, exist_ok=True)
    (source.root / location / "f").write_bytes(b"data")
    with pytest.raises(RefusedError, match="count twice") as refusal:
        source.list()
    assert refusal.value.findings[0].code == "ambiguous-folder"
    assert source.list("p = 3").files.num_rows == 0


@pytest.mark.parametrize("tracked", [True, False])
def test_a_spark_datasource_table(source, tracked):
    fields = {"userId": {"type": "long", "nullable": False, "metadata": {"comment": "who"}}, "at": "timestamp_ntz"}
    inventory = source.create(
        *("Day=2024-01-01/f", "Day=2024-01-02/f"),
        location=source.root.with_name("t-__PLACEHOLDER__"),
        columns={"col": "array<string>"},
        keys={"day": "date"},
        stored="sequence",
        serde_parameters={"path": f"file:{source.root}", "serialization.format": "1"},
        parameters=spark_parameters({**fields, "Day": "date"}, "parquet", ["Day"], tracked),
        partitions=[Partition("2024-01-01", source.root / "Day=2024-01-01")] if tracked else [],
    ).list()

    days = ["2024-01-01"] if tracked else ["2024-01-01", "2024-01-02"]
    assert placed(inventory) == {f"Day={day}/f": {"day": day} for day in days}
    assert set(inventory.files["format"].to_pylist()) == {"parquet"}
    assert types(inventory.declared.columns) == [("userId", "long"), ("at", "timestamp"), ("Day", "date")]
    assert (inventory.declared.columns[0].required, inventory.declared.columns[0].doc) == (True, "who")
    assert dict(inventory.declared.properties) == {"owner": "alice"}


def test_a_hive_serde_table_takes_the_case_of_names_from_spark(source):
    inventory = source.create(columns={"userid": "int"}, parameters=spark_parameters({"userId": "integer"})).list()
    assert types(inventory.declared.columns) == [("userId", "int")]


def test_an_avro_table_may_declare_its_columns_in_a_schema_file(source, tmp_path):
    schema = json.dumps({"type": "record", "name": "r", "fields": [{"name": "Id", "type": ["null", "long"]}]})
    (tmp_path / "t.avsc").write_text(schema)
    parameters = {"avro.schema.url": f"file://{tmp_path}/t.avsc"}
    inventory = source.create("f", columns={}, stored="avro", parameters=parameters).list()
    assert types(inventory.declared.columns) == [("Id", "long")]
    assert inventory.readings[0].settings == (("avro.schema.literal", schema),)


def test_a_projected_table_is_listed_from_its_template(source):
    parameters = {
        "projection.enabled": "true",
        "projection.region.type": "enum",
        "projection.region.values": "eu,us",
        "projection.day.type": "date",
        "projection.day.format": "yyyy/MM/dd",
        "projection.day.range": "2024/01/01,NOW",
        "storage.location.template": f"{source.root}/logs/${{region}}/${{day}}",
    }
    source.create(
        "registered/f",
        keys={"region": "string", "day": "date"},
        parameters=parameters,
        partitions=[Partition(("eu", "2020-01-01"), source.root / "registered")],
    )
    with pytest.raises(RefusedError, match="No file fits the partition projection") as refusal:
        source.list()
    assert refusal.value.findings[0].code == "no-data"

    for folder in ("eu/2024/02/29", "eu/2023/12/31", "asia/2024/01/01"):
        (source.root / "logs" / folder).mkdir(parents=True)
        (source.root / "logs" / folder / "f").write_bytes(b"data")
    inventory = source.list()
    assert placed(inventory) == {"logs/eu/2024/02/29/f": {"region": "eu", "day": "2024-02-29"}}
    assert parse_value("2024-02-29", inventory.partition_columns[1]) == 19782
    assert {code: finding.count for code, finding in found(inventory).items()} == {
        "partition-projection": None,
        "unregistered-folder": 2,
    }
    assert dict(inventory.declared.properties) == {"owner": "alice"}


@pytest.mark.parametrize(
    ("options", "code", "way_on"),
    [
        (
            {"managed": True, "stored": "orc", "buckets": (2, "id"), "parameters": {"transactional": "true"}},
            "unsupported-table",
            "become an ACID table",
        ),
        ({"table_type": "VIRTUAL_VIEW"}, "unsupported-table", "is a view. Migrate the tables that it reads"),
        ({"table_type": "MATERIALIZED_VIEW"}, "unsupported-table", "is a materialized view"),
        ({"stored": "hudi"}, "other-table-format", "Hudi table.*CREATE TABLE"),
        ({"parameters": {"table_type": "ICEBERG"}}, "other-table-format", "icelift register"),
    ],
)
def test_tables_that_are_refused(source, options, code, way_on):
    source.create(**options)
    assert delta_location(source.entry()) is None
    with pytest.raises(RefusedError, match=way_on) as refusal:
        source.list()
    assert refusal.value.findings[0].code == code


def test_a_delta_entry_gives_its_location(source):
    source.create(
        location=source.root.with_name("t-__PLACEHOLDER__"),
        stored="sequence",
        serde_parameters={"path": f"file:{source.root}"},
        parameters=spark_parameters({}, "delta"),
    )
    assert delta_location(source.entry()) == str(source.root)


def test_glue_is_paged_in_segments_and_retried_when_throttled(glue, moto):
    glue.create(*(f"p={number}/f" for number in range(20)), keys=P, partitions=map(str, range(20)))
    throttled = set()

    def throttle_each_first_page(request):
        segment = json.loads(request.body).get("Segment", {}).get("SegmentNumber")
        if segment is None or segment in throttled:
            return None
        throttled.add(segment)
        return 400, {}, json.dumps({"__type": "ThrottlingException", "message": "Rate exceeded"})

    with proxy(moto.endpoint) as server:
        server.intercept = throttle_each_first_page
        glue.spec = replace(glue.spec, properties={**glue.spec.properties, "glue.endpoint": server.endpoint})
        assert glue.list().files.num_rows == 20
    assert len(throttled) > 1
    assert any(b"NextToken" in request.body for request in server.requests)


def test_a_resource_link_names_its_target(glue):
    target = {"CatalogId": "111122223333", "DatabaseName": "sales", "Name": "orders"}
    glue.create().tables.glue.create_table(DatabaseName=glue.database, TableInput={"Name": "l", "TargetTable": target})
    with pytest.raises(RefusedError, match=r"link to sales\.orders.*glue\.id: 111122223333"):
        find_table(glue.spec, glue.database, "l")


def test_a_glue_table_on_s3_under_every_scheme(glue, moto):
    bucket, s3 = glue.database, moto.client("s3")
    s3.create_bucket(Bucket=bucket)
    for key in ("t/p=1/f", "t/p=1_$folder$", "t/p=9/f", "two/f", "three/f"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"data", StorageClass="GLACIER" if "three" in key else "STANDARD")
    locations = [f"s3a://{bucket}/t//p=1/", f"s3n://{bucket}/two", f"s3://{bucket}/three", f"s3://{bucket}/gone"]
    partitions = [Partition(str(number), location) for number, location in enumerate(locations, 1)]
    glue.create(location=f"s3a://{bucket}/t/", keys=P, partitions=partitions)
    access = {"s3.region": REGION, "s3.access-key-id": KEY, "s3.secret-access-key": KEY}
    glue.stores = Stores.of({"s3.endpoint": moto.endpoint, **access})
    inventory = glue.list()

    assert inventory.roots == (f"s3://{bucket}/t", f"s3://{bucket}/three", f"s3://{bucket}/two")
    assert placed(inventory) == {
        "p=1/f": {"p": "1"},
        f"s3://{bucket}/two/f": {"p": "2"},
        f"s3://{bucket}/three/f": {"p": "3"},
    }
    assert inventory.archived.to_pylist() == [f"s3://{bucket}/three/f"]
    assert found(inventory)["partition-location-missing"].file == f"s3://{bucket}/gone"
    assert list(placed(glue.list("p = 1"))) == ["p=1/f"]


def test_archived_objects_are_known_through_a_symlink_manifest(glue, moto):
    bucket, s3 = glue.database, moto.client("s3")
    s3.create_bucket(Bucket=bucket)
    for key in ("named", "folder/cold", "folder/warm"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"data", StorageClass="STANDARD" if "warm" in key else "GLACIER")
    s3.put_object(Bucket=bucket, Key="t/manifest", Body=f"s3://{bucket}/named\ns3://{bucket}/folder\n".encode())
    glue.create(location=f"s3://{bucket}/t", stored="symlink")
    access = {"s3.region": REGION, "s3.access-key-id": KEY, "s3.secret-access-key": KEY}
    glue.stores = Stores.of({"s3.endpoint": moto.endpoint, **access})
    inventory = glue.list()
    assert inventory.files.num_rows == 3
    assert sorted(inventory.archived.to_pylist()) == [f"s3://{bucket}/folder/cold", f"s3://{bucket}/named"]
