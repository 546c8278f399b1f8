"""The searches for what depends on a table's entry, and for other tables that use its folders."""

import base64
import json
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from thrift.Thrift import TApplicationException

from icelift.catalogs.config import Config
from icelift.catalogs.glue_client import glue_client
from icelift.catalogs.target import parse_target
from icelift.consumers.dependents import find_dependents
from icelift.consumers.sql_trees import tables_named
from icelift.core.findings import Code, Severity
from icelift.core.progress import Silent
from icelift.metastore import thrift
from icelift.migration import table_search
from icelift.migration.folder_use import Folders
from icelift.migration.table_search import find_neighbours
from icelift.storage import Stores
from support import delta_logs
from support.catalogs import rest_config, sql_config
from support.hive_tables import GlueTables, MetastoreTables, Partition, spark_parameters
from support.rest_catalog import answer, refusal
from support.servers.proxy import proxy

COLUMNS = {"id": "int"}
P = {"p": "int"}
ROWS = pa.table({"id": [1]})


@pytest.fixture
def hive(metastore, fresh_name, monkeypatch):
    """The metastore is shared, so other tests' databases are kept out of sight."""
    every = Client.get_all_databases
    monkeypatch.setattr(Client, "get_all_databases", lambda self: [d for d in every(self) if d.startswith(fresh_name)])
    monkeypatch.setattr(thrift, "BATCH", 3)
    return MetastoreTables(metastore, "lake")


@pytest.fixture
def glue(moto):
    """In an account of its own."""
    tables = GlueTables(moto, "lake")
    tables.spec = with_properties(tables.spec, {"glue.id": f"{uuid.uuid4().int % 10**12:012}"})
    tables.glue = glue_client(tables.spec)
    return tables


@pytest.fixture(params=["hive", "glue"])
def tables(request):
    return request.getfixturevalue(request.param)


def with_properties(spec, properties):
    return replace(spec, properties=spec.properties | properties)


def add_view(tables, database, name, original, expanded=None, kind="VIRTUAL_VIEW", parameters=None):
    texts = {"ViewOriginalText": original, "ViewExpandedText": expanded or original}
    if tables.spec.kind == "glue":
        entry = {"Name": name, "TableType": kind, "Parameters": parameters or {}, **texts}
        tables.glue.create_table(DatabaseName=database, TableInput=entry)
        return
    storage = ttypes.StorageDescriptor([ttypes.FieldSchema("id", "int")], serdeInfo=ttypes.SerDeInfo(parameters={}))
    entry = ttypes.Table(name, database, sd=storage, partitionKeys=[], parameters=parameters or {}, tableType=kind)
    entry.viewOriginalText, entry.viewExpandedText = texts.values()
    with tables.client() as client:
        client.create_table(entry)


def presto(sql, schema):
    encoded = base64.b64encode(json.dumps({"originalSql": sql, "schema": schema}).encode()).decode()
    return f"/* Presto View: {encoded} */", "/* Presto View */"


def messages(findings, code):
    return [finding.message for finding in findings if finding.code is code]


# Dependents


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("SELECT * FROM `DB` . /* c */ `T` x JOIN u ON x.a = u.a, v", "db.t u v"),
        ("select t, db.t from (select 1 from u) t, db.t_old where a in (b, t) order by a, t", "u db.t_old"),
        ("select 'from t', 'it\\'s from t', \"from t\" -- from t\n from u /* join t */", "u"),
        ("select extract(year from t), a is distinct from t, `from` t from u", "u"),
        ("select distinct a from (t join cat.db.u using (a, b)) union table v", "t cat.db.u v"),
        ("select (select max(a) from t), b from `db.u`, cluster, v", "t db.u cluster v"),
        ("select from_", ""),
        ("select x from t lateral view explode(m) e as k, v lateral view outer inline(s) i as a, b", "t"),
        ("with t as (select * from t), u as (select * from t) select * from u, range(3)", "t"),
    ],
)
def test_only_the_names_of_tables_count_in_a_view(sql, named):
    assert {".".join(path) for path in tables_named(sql, standard=False)} == set(named.split())


def test_views_that_read_the_table_are_found_in_every_database(tables, fresh_name, tmp_path):
    db, other = fresh_name, f"{fresh_name}_other"
    for database in (db, other):
        tables.create(database, "t", tmp_path / database, COLUMNS)
    spark = {"view.catalogAndNamespace.part.0": "spark_catalog", "view.catalogAndNamespace.part.1": db}
    add_view(tables, db, "bare", "select * from T")
    add_view(tables, db, "longer", f"select 'from t' from {db}.t2")
    add_view(tables, db, "made_elsewhere", "select * from t", f"select * from `{other}`.`t`")
    add_view(tables, other, "own", "select * from t")
    add_view(tables, other, "expanded", "select * from t", f"select `t`.`id` from `{db}`.`t`")
    add_view(tables, other, "spark", "select * from t", parameters=spark)
    add_view(tables, other, "athena", *presto(f"select '\\' from awsdatacatalog.\"{db}\".\"t\" where a = ''", other))
    add_view(tables, other, "athena_bare", *presto("select * from t", db))
    add_view(tables, other, "kept", f"select * from {db}.t", kind="MATERIALIZED_VIEW")
    add_view(tables, db, "damaged", "/* Presto View: e30 */")

    findings = find_dependents(tables.spec, (db, "t"), [])

    found = {message.partition(" reads ")[0] for message in messages(findings, Code.DEPENDENT_VIEW)}
    assert found == {
        f"The view lake.{db}.bare",
        *(f"The view lake.{other}.{name}" for name in ("expanded", "spark", "athena", "athena_bare")),
        f"The materialized view lake.{other}.kept",
    }
    [unknown] = messages(findings, Code.DEPENDENTS_UNKNOWN)
    assert f"{db}.damaged" in unknown
    assert {finding.severity for finding in findings} == {Severity.WARNING}


def test_a_metastore_without_the_newer_calls_gives_its_views_and_grants(hive, fresh_name, tmp_path, monkeypatch):
    def unknown(*_):
        raise TApplicationException(TApplicationException.UNKNOWN_METHOD)

    hive.create(fresh_name, "t", tmp_path, COLUMNS)
    add_view(hive, fresh_name, "v", "select * from t")
    table = ttypes.HiveObjectRef(ttypes.HiveObjectType.TABLE, fresh_name, "t")
    grants = [
        ttypes.HiveObjectPrivilege(table, "bob", ttypes.PrincipalType.USER, ttypes.PrivilegeGrantInfo(name, 0, "al", 1))
        for name in ("SELECT", "INSERT")
    ]
    with hive.client() as client:
        client.grant_privileges(ttypes.PrivilegeBag(grants))
    monkeypatch.setattr(Client, "get_tables_by_type", unknown)
    monkeypatch.setattr(Client, "get_table_objects_by_name_req", unknown)

    view, grant = find_dependents(hive.spec, (fresh_name, "t"), [])

    assert (view.code, grant.code, grant.severity) == (Code.DEPENDENT_VIEW, Code.DEPENDENT_GRANT, Severity.INFO)
    assert f"INSERT, SELECT on lake.{fresh_name}.t to user bob" in grant.message


def test_crawlers_and_lake_formation_grants_are_found(glue, moto, fresh_name):
    root = f"s3://{fresh_name}/lake/t"
    crawlers = {
        "above": {"S3Targets": [{"Path": f"s3://{fresh_name}/"}]},
        "inside": {"S3Targets": [{"Path": f"{fresh_name}/lake/t/p=1"}]},
        "named": {"CatalogTargets": [{"DatabaseName": fresh_name, "Tables": ["u", "T"]}]},
        "beside": {"S3Targets": [{"Path": f"{root}2"}], "CatalogTargets": [{"DatabaseName": "x", "Tables": ["t"]}]},
    }
    for name, targets in crawlers.items():
        moto.client("glue").create_crawler(Name=f"{name}-{fresh_name}", Role="role", Targets=targets)
    account = {"CatalogId": glue.spec.properties["glue.id"]}
    for principal, table in (("analyst", "t"), ("stranger", "u")):
        moto.client("lakeformation").grant_permissions(
            Principal={"DataLakePrincipalIdentifier": principal},
            Resource={"Table": {**account, "DatabaseName": fresh_name, "Name": table}},
            Permissions=["SELECT"],
            **account,
        )

    findings = find_dependents(glue.spec, (fresh_name, "t"), [root.replace("s3:", "s3a:")])

    found = [message.split()[3] for message in messages(findings, Code.DEPENDENT_CRAWLER)]
    assert found == [f"{name}-{fresh_name}" for name in ("above", "inside", "named")]
    [grant] = messages(findings, Code.DEPENDENT_GRANT)
    assert f"SELECT on lake.{fresh_name}.t to analyst" in grant
    assert not messages(findings, Code.DEPENDENTS_UNKNOWN)


def test_glue_and_lake_formation_are_paged_to_the_end_at_the_catalogs_endpoint(glue, moto):
    text = {"Dialect": "ATHENA", "ViewOriginalText": 'select * from "t"'}
    last_pages = {
        "GetDatabases": {"DatabaseList": [{"Name": "db"}]},
        "GetTables": {
            "TableList": [{"Name": "v", "TableType": "VIRTUAL_VIEW", "ViewDefinition": {"Representations": [text]}}]
        },
        "GetCrawlers": {"Crawlers": [{"Name": "c", "Targets": {"DeltaTargets": [{"DeltaTables": ["s3://b/t/"]}]}}]},
        "/ListPermissions": {
            "PrincipalResourcePermissions": [
                {"Principal": {"DataLakePrincipalIdentifier": "p"}, "Permissions": ["ALL"]}
            ]
        },
    }

    def page(request):
        call = request.headers.get("X-Amz-Target", request.path).rpartition(".")[2]
        return answer(last_pages[call] if "NextToken" in json.loads(request.body) else {"NextToken": "more"})

    with proxy(moto.endpoint) as front:
        front.intercept = page
        own = {"glue.endpoint": front.endpoint, "glue.region": "eu-west-2", "glue.access-key-id": "its-own"}
        findings = find_dependents(with_properties(glue.spec, own), ("db", "t"), ["s3://b/t"])

    assert [finding.code for finding in findings] == [Code.DEPENDENT_VIEW, Code.DEPENDENT_CRAWLER, Code.DEPENDENT_GRANT]
    signature = front.requests[-1].headers["Authorization"]
    assert "Credential=its-own/" in signature
    assert "/eu-west-2/lakeformation/" in signature


def test_each_denied_lookup_is_a_warning(glue, moto):
    with proxy(moto.endpoint) as front:
        front.intercept = lambda _: answer({"__type": "AccessDeniedException", "Message": "not for you"}, 400)
        findings = find_dependents(with_properties(glue.spec, {"glue.endpoint": front.endpoint}), ("db", "t"), [])
    for what, finding in zip(("views", "crawlers", "grants"), findings, strict=True):
        assert (finding.code, finding.severity) == (Code.DEPENDENTS_UNKNOWN, Severity.WARNING)
        assert what in finding.message
        assert "not for you" in finding.message


# Neighbours


class Estate:
    """A folder of data that is being handed over, and the catalogs around it."""

    def __init__(self, folder, catalogs):
        self.folder, self.root = folder, folder / "data" / "t"
        self.root.mkdir(parents=True)
        self.file = str(self.root / "a.parquet")
        pq.write_table(ROWS, self.file)
        self.config = Config(warehouse=str(folder / "embedded"), catalog=catalogs)

    def iceberg(self, name, *files, location=None):
        target = parse_target(name, self.config)
        target.ensure_namespace()
        location = str(location or self.folder / "tables" / name)
        table = target.catalog.create_table(target.identifier, ROWS.schema, location)
        if files:
            table.add_files(list(files))
        return table

    def findings(self, own=None, names=()):
        folders = [str(self.root), *([own.location()] if own else [])]
        own_uuid = own.metadata.table_uuid if own else uuid.uuid4()
        found = find_neighbours(self.config, Stores(), folders, own_uuid=own_uuid, own_names=names, progress=Silent())
        assert all(finding.severity is Severity.ERROR for finding in found)
        return found


def declared(tables):
    return {"type": tables.spec.kind, **tables.spec.properties}


def sharing(findings):
    assert not messages(findings, Code.DEPENDENTS_UNKNOWN)
    return {finding.message.split()[0].rpartition(".")[2]: finding for finding in findings}


def test_locations_are_compared_however_they_are_spelled(tmp_path):
    (tmp_path / "t").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "t")
    (tmp_path / "file").symlink_to(tmp_path / "t" / "a")
    folders = Folders(["s3://b/lake/a b", str(tmp_path / "t")])
    held = ["s3a://b/lake//a b/x", "s3n://b/lake/a%20b/x", f"file://{tmp_path}/link/x", f"file:{tmp_path}/file"]
    assert [file for file in held if folders.first_held([file])] == held
    assert folders.overlap("s3a://b") == "which is above s3://b/lake/a b"
    assert not any(map(folders.overlap, ["", "db.table", "s3://b/lake/a", "s3://b2", f"{tmp_path}/t2"]))


def test_hive_and_delta_entries_that_use_the_folder_are_found(tables, fresh_name, tmp_path):
    estate = Estate(tmp_path, {"lake": declared(tables)})
    root, above, away = estate.root, estate.root.parent, tmp_path / "away"

    def create(name, location, **options):
        tables.create(fresh_name, name, location, COLUMNS, **options)

    for name, file in (("clone", f"file://{estate.file}"), ("delta_apart", "own.parquet")):
        delta_logs.DeltaLog(away / name).commit(delta_logs.protocol(), delta_logs.metadata(), delta_logs.add(file))
        create(name, away / name, parameters={"spark.sql.sources.provider": "delta"})
    create("t", root)
    create("same", root)
    create("inside", root / "sub", keys=P)
    create("above", above)
    create("beside", f"{root}2")
    create("above_apart", above, keys=P, partitions=["1"])
    create("above_untracked", above, keys=P, parameters=spark_parameters({"id": "integer"}, "parquet", tracked=False))
    create("partition", away / "p", keys=P, partitions=[*"1234", Partition("5", location=root / "p=5")])
    create("spark", away / "s", serde_parameters={"path": str(root)}, parameters=spark_parameters({}, "parquet"))
    template = {"projection.enabled": "true", "storage.location.template": f"{root}/p=${{p}}"}
    create("projected", away / "j", keys=P, parameters=template)
    (away / "links").mkdir()
    (away / "links" / "manifest").write_text(f"{away}/x\nfile:{estate.file}\n")
    create("symlink", away / "links", stored="symlink")
    add_view(tables, fresh_name, "v", "select * from t")

    found = sharing(estate.findings(names=[f"lake.{fresh_name}.t"]))

    expected = "clone same inside above above_untracked partition spark projected symlink"
    assert found.keys() == set(expected.split())
    assert found["clone"].file == estate.file
    assert found["partition"].file == f"file:{root}/p=5"
    assert not (tmp_path / "embedded").exists()


def test_an_entry_seen_under_two_catalog_names_is_one_entry(tables, fresh_name, tmp_path):
    alias = {key: value.replace("127.0.0.1", "localhost") for key, value in declared(tables).items()}
    estate = Estate(tmp_path, {"alias": alias, "lake": declared(tables)})
    tables.create(fresh_name, "source", estate.root, COLUMNS)
    own = estate.iceberg(f"lake.{fresh_name}.t", estate.file)
    names = [f"lake.{fresh_name}.t", f"lake.{fresh_name}.source"]
    assert estate.findings(own, names) == []

    own.catalog.register_table((fresh_name, "twin"), own.metadata_location)
    estate.iceberg(f"lake.{fresh_name}.borrower", estate.file)
    findings = estate.findings(own, names)
    assert (len(findings), sharing(findings).keys()) == (2, {"twin", "borrower"})


def test_iceberg_tables_are_searched_through_every_snapshot(tmp_path):
    catalogs = sql_config(tmp_path)["catalog"] | sql_config(tmp_path, "unused")["catalog"]
    estate = Estate(tmp_path, catalogs | {"icelift": {"uri": f"sqlite:///{tmp_path}/embedded/catalog.db"}})
    own = estate.iceberg("db.t", estate.file)
    past = estate.iceberg("lake.a.nested.past", estate.file)
    past.overwrite(ROWS)
    past.append(ROWS)
    apart = estate.iceberg("db.apart")
    apart.append(ROWS)
    apart.transaction().set_properties({"icelift.feeds": json.dumps([{"root": str(estate.root)}])}).commit_transaction()
    estate.iceberg("db.inside", location=f"{own.location()}/inner")
    estate.iceberg("db.above", location=estate.root.parent)
    past.catalog.create_namespace("db")
    past.catalog.register_table("db.t", own.metadata_location)

    found = sharing(estate.findings(own, ["db.t"]))

    assert found.keys() == {"past", "inside", "above", "t"}
    assert found["past"].file == estate.file
    assert found["t"].message.startswith("lake.db.t is a second entry")
    assert not (tmp_path / "unused.db").exists()


def test_a_rest_catalog_is_searched_past_a_namespace_that_is_denied(tmp_path):
    listings = {
        "/v1/namespaces": answer({"namespaces": [["closed"], ["db"]]}),
        "/v1/namespaces?parent=db": refusal(400, "no nested namespaces"),
        "/v1/namespaces/closed/tables": refusal(403, "not for you"),
        "/v1/namespaces/db/tables": answer({"identifiers": [{"namespace": ["db"], "name": n} for n in ("gone", "u")]}),
    }
    with rest_config(tmp_path) as (config, front):
        estate, server = Estate(tmp_path, config["catalog"]), front.intercept
        estate.iceberg("lake.db.u", estate.file)
        front.intercept = lambda request: listings.get(request.path) or server(request)
        shared, unknown = estate.findings()
    assert (shared.code, shared.file) == (Code.SHARED_LOCATION, estate.file)
    assert unknown.code is Code.DEPENDENTS_UNKNOWN
    assert "closed of the catalog 'lake'" in unknown.message


def test_what_cannot_be_read_is_a_fault_unless_it_has_gone(glue, fresh_name, tmp_path, monkeypatch):
    estate = Estate(tmp_path, {"lake": declared(glue), "secret": {"uri": "${ICELIFT_NO_SUCH_VARIABLE}"}})
    glue.create(fresh_name, "dropped", tmp_path / "dropped", COLUMNS, keys=P, partitions=["1"])
    for name in ("broken", "purged"):
        shutil.rmtree(Path(estate.iceberg(f"lake.{fresh_name}.{name}").location(), "metadata"))
    tables_in = table_search.tables_in

    def dropping_after_the_listing(catalog, *arguments):
        yield from tables_in(catalog, *arguments)
        if catalog.spec:
            glue.glue.batch_delete_table(DatabaseName=fresh_name, TablesToDelete=["dropped", "purged"])

    monkeypatch.setattr(table_search, "tables_in", dropping_after_the_listing)
    catalog, table = messages(estate.findings(), Code.DEPENDENTS_UNKNOWN)
    assert "ICELIFT_NO_SUCH_VARIABLE" in catalog
    assert f"lake.{fresh_name}.broken" in table
