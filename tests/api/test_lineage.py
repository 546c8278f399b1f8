"""--lineage, through OpenLineage's own client."""

import json
import os
import sys
import uuid
from unittest import mock

import pytest
from urllib3 import Retry

import icelift
from icelift.api.lineage import dataset_name
from icelift.catalogs.spec import CatalogSpec
from support import catalogs
from support.live import QUICK, Live
from support.servers.process import nowhere
from support.servers.proxy import proxy


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """The client adds variables of its own."""
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, HOME=str(tmp_path)):
        yield


@pytest.fixture
def server():
    with proxy("http://127.0.0.1:9") as front:
        front.intercept = lambda request: (201, {}, "")
        os.environ["OPENLINEAGE_URL"] = front.endpoint
        yield front


def events(server):
    sent = [json.loads(request.body) for request in server.requests]
    server.requests.clear()
    return sent


def lineage_warnings(result):
    return [one["message"] for one in result["findings"] if one["code"] == "lineage-not-sent"]


def names(datasets):
    return [(dataset["namespace"], dataset["name"]) for dataset in datasets]


def test_a_migration_reads_its_source_and_writes_its_table(dry_lake, server):
    live, parent = Live(dry_lake), str(uuid.uuid4())
    live.put(1, [1, 2, 3])
    os.environ.update(OPENLINEAGE_NAMESPACE="prod", OPENLINEAGE_PARENT_ID=f"airflow/lake.orders/{parent}")
    result = live.start("snapshot", "--lineage", *QUICK)

    start, end = events(server)
    assert [start["eventType"], end["eventType"]] == ["START", "COMPLETE"]
    assert (start["run"]["runId"], start["job"]) == (end["run"]["runId"], end["job"])
    assert (end["job"]["namespace"], end["job"]["name"]) == ("prod", "icelift.snapshot.db.t")
    assert end["run"]["facets"]["parent"]["run"]["runId"] == parent
    source, table = ("file", str(dry_lake.source)), ("file", dry_lake.table().location().removeprefix("file://"))
    assert (names(end["inputs"]), names(end["outputs"])) == ([source], [table])
    [output] = end["outputs"]
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 3
    assert output["facets"]["version"]["datasetVersion"] == str(result["snapshot_id"])
    assert [field["name"] for field in output["facets"]["schema"]["fields"]] == ["id", "p"]

    live.run("status", "--lineage")
    end = events(server)[-1]
    assert (names(end["inputs"]), end["outputs"]) == ([source, table], [])
    live.run("status")
    assert events(server) == []


def test_a_table_links_to_its_name_in_the_metastore(dry_lake, server, metastore, fresh_name):
    dry_lake.write("a.parquet", {"id": [1]})
    dry_lake.configure(catalogs.hive_config(metastore))
    dry_lake.run("snapshot", "--lineage", *QUICK, target=f"lake.{fresh_name}.t")
    [output] = events(server)[-1]["outputs"]
    assert names(output["facets"]["symlinks"]["identifiers"]) == [
        (metastore.uri.replace("thrift", "hive"), f"{fresh_name}.t")
    ]


def test_a_registration_is_one_job_from_its_start_to_its_end(dry_lake, server):
    dry_lake.write("a.parquet", {"id": [1]})
    dry_lake.run("snapshot", *QUICK)
    dry_lake.run("register", "--lineage", source="db.t", target="db.moved")
    assert [event["job"]["name"] for event in events(server)] == ["icelift.register.db.moved"] * 2


def test_a_refusal_is_a_failed_run(dry_lake, server):
    dry_lake.put("a.parquet", b"not Parquet")
    with pytest.raises(icelift.RefusedError, match=r"a\.parquet"):
        icelift.snapshot(dry_lake.source, "db.t", warehouse=dry_lake.warehouse, lineage=True)
    end = events(server)[-1]
    assert (end["eventType"], end["outputs"]) == ("FAIL", [])
    assert "a.parquet" in end["run"]["facets"]["errorMessage"]["message"]


@pytest.mark.parametrize("fault", ["down", "denied"])
def test_a_server_that_takes_no_event_fails_no_migration(dry_lake, server, tmp_path, capsys, fault):
    key = "lineage-key-0123456789"
    server.intercept = lambda request: (401, {}, f"bad key {key}")
    url = f"http://{nowhere()}" if fault == "down" else server.endpoint
    transport = {"type": "http", "url": url, "auth": {"type": "api_key", "apiKey": key}, "retry": {"total": 0}}
    del os.environ["OPENLINEAGE_URL"]
    (tmp_path / "openlineage.yml").write_text(json.dumps({"transport": transport}))
    dry_lake.write("a.parquet", {"id": [1]})

    result = dry_lake.run("snapshot", "--lineage", *QUICK)

    assert [one["severity"] for one in result["findings"] if one["code"] == "lineage-not-sent"] == ["warning"]
    assert dry_lake.column("id") == [1]
    assert key not in json.dumps(result) + "".join(capsys.readouterr())


@pytest.mark.parametrize("form", ["variable", "file", "composite", "file with retries"])
def test_a_server_that_is_down_is_waited_for_only_if_the_settings_say_so(dry_lake, tmp_path, monkeypatch, form):
    waits = []
    monkeypatch.setattr(Retry, "sleep", lambda retry, response=None: waits.append(retry.get_backoff_time()))
    http = {"type": "http", "url": f"http://{nowhere()}"}
    transports = {
        "file": http,
        "composite": {"type": "composite", "transports": {"one": http}},
        "file with retries": http | {"retry": {"total": 5}},
    }
    if form == "variable":
        os.environ["OPENLINEAGE_URL"] = http["url"]
    else:
        (tmp_path / "openlineage.yml").write_text(json.dumps({"transport": transports[form]}))
    dry_lake.write("a.parquet", {"id": [1]})
    assert len(lineage_warnings(dry_lake.run("plan", "--lineage"))) == 1
    assert len(waits) == (10 if form == "file with retries" else 0)


def test_a_server_that_is_busy_for_a_moment_gets_the_event(dry_lake, server):
    server.intercept = lambda request: (503 if len(server.requests) == 1 else 201, {}, "")
    dry_lake.write("a.parquet", {"id": [1]})
    assert lineage_warnings(dry_lake.run("plan", "--lineage")) == []
    assert [event["eventType"] for event in events(server)] == ["START", "START", "COMPLETE"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"transport:\n  auth: {apiKey: *hunter2}", "openlineage.yml, which is not valid YAML at line 2"),
        (b"\xff\xfe", "cannot read (UnicodeDecodeError)"),
    ],
)
@pytest.mark.parametrize("has_other_transport", [True, False])
def test_a_malformed_file_is_one_warning(dry_lake, server, tmp_path, caplog, content, complaint, has_other_transport):
    (tmp_path / "openlineage.yml").write_bytes(content)
    dry_lake.write("a.parquet", {"id": [1]})
    if not has_other_transport:
        del os.environ["OPENLINEAGE_URL"]
    result = dry_lake.run("plan", "--lineage", expect=0 if has_other_transport else 2)
    [message] = lineage_warnings(result)
    assert (complaint in message, "\n" in message, "hunter2" in json.dumps(result)) == (True, False, False)
    assert [record.message for record in caplog.records if record.name.startswith("openlineage")] == []
    assert len(events(server)) == (2 if has_other_transport else 0)


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({}, "has no transport"),
        ({"OPENLINEAGE__TRANSPORT__TYPE": "pigeon"}, "settings are wrong"),
        ({"OPENLINEAGE_URL": "http://127.0.0.1:9", "OPENLINEAGE_PARENT_ID": "a/b/c"}, "NAMESPACE/JOB/RUN_ID"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(dry_lake, variables, complaint):
    os.environ.update(variables)
    dry_lake.write("a.parquet", {"id": [1]})
    assert complaint in dry_lake.refused("snapshot", "--lineage", expect=2)["error"]


def test_without_the_extra(dry_lake, monkeypatch):
    monkeypatch.delitem(sys.modules, "icelift.api.lineage")
    monkeypatch.setitem(sys.modules, "openlineage.client", None)
    assert 'the extra "lineage"' in dry_lake.refused("snapshot", "--lineage", expect=2)["error"]


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("s3a://lake/sales/orders/", ("s3://lake", "sales/orders")),
        ("s3://lake", ("s3://lake", "/")),
        ("gs://lake/orders", ("gs://lake", "orders")),
        ("hdfs://name:8020/orders", ("hdfs://name:8020", "/orders")),
        ("file:///data/orders", ("file", "/data/orders")),
    ],
)
def test_a_folder_is_named_by_the_conventions(location, expected):
    assert dataset_name(location) == expected


def test_glue_is_named_only_with_its_account():
    known = CatalogSpec("lake", "glue", {"glue.region": "eu-west-1", "glue.id": "123456789012"})
    assert known.lineage_name(("db", "t")) == ("arn:aws:glue:eu-west-1:123456789012", "table/db/t")
    assert CatalogSpec("lake", "glue", {}).lineage_name(("db", "t")) is None
