"""What every catalog must do, and then what is special to each."""

import json
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import parse_qs

import pyarrow as pa
import pytest
from hive_metastore import ttypes
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.types import LongType, NestedField, StringType, StructType

from icelift.catalogs.clients import glue_client, metastore_client
from icelift.catalogs.stand_in import adding
from icelift.catalogs.target import PENDING, is_placeholder, parse_target
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RefusedError, RetryableError, UsageError
from icelift.core.locations import contains
from icelift.core.report import Report
from icelift.lifecycle import preflight
from icelift.lifecycle.context import Context
from support import catalogs
from support.catalogs import EXTRA_KINDS, KINDS, NAME, s3_storage
from support.publishing import ROWS, first_commit, next_commit, publish, rows_of, shape
from support.rest_catalog import answer, refusal
from support.servers.process import HOST, free_ports
from support.servers.proxy import proxy

every_kind = pytest.mark.parametrize("kind", [*KINDS, *EXTRA_KINDS])
IN_ORDER = (1, 2, 3, 4, 5)
SECRET = "s3cr3t-value"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def open_target(tmp_path, fresh_name, stack):
    def open_target(config, properties=(), table="t", location=None):
        name = catalogs.table_name("declared" if "catalog" in config else "embedded", fresh_name, table)
        if properties:
            config = config | {"catalog": {NAME: config["catalog"][NAME] | properties}}
        return stack.enter_context(closing(parse_target(name, catalogs.loaded(config, tmp_path), location)))

    return open_target


@pytest.fixture
def config(kind, request, tmp_path, fresh_name, stack):
    return stack.enter_context(catalogs.config_for(kind, request, tmp_path, fresh_name))


@pytest.fixture
def target(config, open_target):
    return open_target(config)


@pytest.fixture
def rest(tmp_path, stack):
    return stack.enter_context(catalogs.rest_config(tmp_path))


def intercepting(front, first):
    otherwise = front.intercept or front.forward
    front.intercept = lambda request: first(request, otherwise) or otherwise(request)


def is_commit(request):
    return b'"requirements"' in request.body


def nowhere():
    return f"{HOST}:{free_ports(1)[0]}"


@every_kind
@pytest.mark.parametrize("wanted", [shape(), shape(IN_ORDER)], ids=["sparse ids", "ids in order"])
def test_the_first_commit_keeps_all_that_was_planned(target, wanted):
    schema, spec, order = wanted
    planned = target.new_location
    start = target.begin(*wanted)
    assert planned in (None, start.location)
    assert (target.load() is not None) == target.abilities.create_first
    commit = first_commit(start, wanted, {"icelift.history": "x" * 5000})
    location = commit.to(target)

    table = target.require()
    assert (table.metadata_location, table.location(), table.format_version) == (location, start.location, 2)
    assert (table.schema().fields, table.spec(), table.sort_order().fields) == (schema.fields, spec, order.fields)
    assert table.metadata.last_column_id == schema.highest_field_id
    assert commit.metadata.properties.items() <= table.properties.items()
    assert PENDING not in table.properties
    snapshot = table.current_snapshot()
    assert snapshot.snapshot_id == commit.metadata.current_snapshot_id
    assert snapshot.schema_id == table.metadata.current_schema_id
    assert [manifest.partition_spec_id for manifest in snapshot.manifests(table.io)] == [table.spec().spec_id]
    assert rows_of(table) == ROWS
    assert not contains(table.location(), target.state_folder)


@every_kind
def test_looking_creates_nothing(target):
    assert target.load() is None
    assert target.new_location == target.new_location
    with pytest.raises(UsageError, match="There is no table"):
        target.require()
    if target.spec:
        assert not target.catalog.namespace_exists(target.identifier[:-1])
    else:
        assert not Path(target.config.warehouse).exists()


@every_kind
def test_of_two_writers_one_wins(config, open_target):
    winner, loser = open_target(config), open_target(config)
    first, second = (first_commit(target.begin(*shape()), shape()) for target in (winner, loser))
    first.to(winner)
    with pytest.raises(LostRaceError):
        second.to(loser)
    first, second = next_commit(winner), next_commit(loser)
    first.to(winner)
    with pytest.raises(LostRaceError):
        second.to(loser)
    with pytest.raises(LostRaceError):
        loser.begin(*shape())
    assert rows_of(loser.require()) == ROWS * 2


@every_kind
def test_a_struct_can_gain_a_field_and_a_column_can_come_first(target):
    before = publish(target).metadata
    place = StructType(NestedField(3, "city", StringType()), NestedField(10, "zip", LongType()))
    fields = [NestedField(4, "place", place) if f.name == "place" else f for f in before.schema().fields]
    wider = Schema(NestedField(11, "first", StringType()), *fields)
    next_commit(target, adding(wider, before.current_schema_id + 1), update.SetCurrentSchemaUpdate()).to(target)
    assert target.require().schema().fields == wider.fields


@every_kind
def test_a_placeholder_is_adopted_replaced_or_discarded(config, open_target, kind):
    if kind == "embedded":
        pytest.skip("it takes no properties")

    def run():
        return open_target(config, {"icelift.create-first": True})

    killed = run().begin(*shape())
    assert is_placeholder(killed.table)
    with pytest.raises(UsageError, match="has not finished"):
        run().require()
    assert run().begin(*shape()).table_uuid == killed.table_uuid

    other = run().begin(*shape(IN_ORDER))
    assert (other.table_uuid != killed.table_uuid, other.location) == (True, killed.location)
    with pytest.raises(LostRaceError):
        first_commit(killed, shape()).to(run())
    run().discard(killed)
    assert run().load().metadata.table_uuid == other.table_uuid
    run().discard(other)
    assert run().load() is None


@every_kind
def test_a_published_table_is_never_discarded(config, open_target, kind):
    target = open_target(config, {} if kind == "embedded" else {"icelift.create-first": True})
    start = target.begin(*shape())
    first_commit(start, shape()).to(target)
    target.discard(start)
    assert rows_of(target.require()) == ROWS


@pytest.mark.parametrize("kind", ["embedded", "sql", "hive", "glue"])
def test_a_new_table_never_shares_a_folder(target, kind):
    usual = target.new_location
    first_commit(target.begin(*shape()), shape())
    assert target.new_location == usual  # the files of an unfinished run
    publish(target)
    target.catalog.drop_table(target.identifier)
    assert target.new_location == f"{usual}.2"
    if kind != "embedded":
        target.stores.at(usual).write(f"{usual}.2/day=1/000000_0", b"rows")
        assert target.new_location == f"{usual}.3"


@pytest.mark.parametrize("kind", ["embedded", "hive", "rest"])
def test_a_chosen_location_must_be_free(config, open_target, tmp_path):
    folder = str(tmp_path / "chosen")
    assert publish(open_target(config, location=folder)).location() == folder
    with pytest.raises(RefusedError, match=r"--location .* is in use"):
        open_target(config, table="other", location=folder).begin(*shape())


@pytest.mark.parametrize(
    "properties",
    [
        lambda: {"uri": f"thrift://{nowhere()}"},
        lambda: {"uri": f"http://user:{SECRET}@{nowhere()}"},
        lambda: {"type": "glue", "glue.endpoint": f"http://{nowhere()}", "glue.max-retries": 0},
    ],
    ids=["hive", "rest", "glue"],
)
def test_an_unreachable_catalog_gives_one_line(open_target, properties, capfd):
    with pytest.raises(UsageError, match=rf"^Cannot reach catalog 'lake' at \w+://{HOST}:\d+: [^\n]*$") as error:
        open_target({"catalog": {NAME: properties()}}).load()
    assert SECRET not in str(error.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["hive"])
class TestHive:
    def entry(self, target):
        with metastore_client(target.spec) as client:
            return client.get_table(*target.identifier)

    def test_the_entry_copies_what_fits(self, target):
        properties = {"comment": "é" * 3000, "owner": "ana", "team": "data", "transactional": "true"}
        publish(target, shape(doc="d" * 300), properties)
        next_commit(target, update.SetPropertiesUpdate(updates={"team": "x" * 4001})).to(target)
        entry, table = self.entry(target), target.require()
        assert (entry.owner, entry.parameters["comment"], entry.sd.cols[0].comment) == ("ana", "é" * 2000, "d" * 256)
        assert (entry.tableType, entry.sd.cols[2].type) == ("EXTERNAL_TABLE", "timestamp")
        assert not entry.parameters.keys() & {"team", "transactional"}
        assert (len(table.properties["team"]), len(table.schema().fields[0].doc)) == (4001, 300)

    def test_a_hive_table_takes_the_name(self, target):
        target.ensure_namespace()
        storage = ttypes.StorageDescriptor([ttypes.FieldSchema("id", "int")], serdeInfo=ttypes.SerDeInfo())
        with metastore_client(target.spec) as client:
            client.create_table(ttypes.Table("t", target.identifier[0], sd=storage, tableType="MANAGED_TABLE"))
        with pytest.raises(RefusedError, match="not an Iceberg table") as error:
            target.load()
        assert error.value.findings[0].code == "target-taken"

    def test_tables_go_to_s3_though_the_metastore_cannot(self, config, open_target, moto, fresh_name):
        moto.client("s3").create_bucket(Bucket=fresh_name)
        properties = {"warehouse": f"s3a://{fresh_name}/w", **s3_storage(moto)}
        for name in ("first", "second"):
            target = open_target(config, properties, name)
            assert publish(target).location() == f"s3://{fresh_name}/w/{fresh_name}.db/{name}"
        next_commit(target).to(target)
        assert rows_of(target.require()) == ROWS * 2

    def test_the_next_uri_is_tried(self, config, open_target, metastore):
        target = open_target(config, {"uri": f"thrift://{nowhere()}, {metastore.uri}", "ugi": "ana:staff"})
        assert rows_of(publish(target)) == ROWS

    def test_a_held_lock_is_a_lost_race(self, config, open_target):
        target = open_target(config, {"lock-check-retries": 1})
        publish(target)
        with target.catalog._locked(*target.identifier), pytest.raises(LostRaceError, match="lock"):
            next_commit(target).to(target)

    def test_a_port_that_stays_silent_times_out(self, config, open_target, rest):
        silent = {"uri": rest[1].endpoint.replace("http", "thrift"), "icelift.connect-timeout": 0.2}
        with pytest.raises(UsageError, match="no metastore answered"):
            open_target(config, silent).load()

    @pytest.mark.skipif(find_spec("puresasl") is not None, reason="the kerberos extra is installed")
    def test_kerberos_names_its_extra(self, config, open_target):
        with pytest.raises(UsageError, match=r'pip install "icelift\[kerberos\]"'):
            open_target(config, {"hive.kerberos-authentication": True}).load()


@pytest.mark.parametrize("kind", ["glue"])
class TestGlue:
    @pytest.fixture
    def front(self, moto, stack):
        return stack.enter_context(proxy(moto.endpoint))

    def failing(self, front, action, status, code, times=1):
        left = [(status, {}, json.dumps({"__type": code, "message": "no"}))] * times
        intercepting(front, lambda r, _: r.headers["x-amz-target"].endswith(action) and left and left.pop())

    def test_the_entry_copies_what_fits(self, target):
        publish(target, shape(doc="two\nlines" * 40), {"comment": "c" * 3000, "owner": "ana", "k" * 256: "v"})
        next_commit(target).to(target)
        entry = glue_client(target.spec).get_table(DatabaseName=target.identifier[0], Name="t")["Table"]
        assert (entry["Description"], entry["Owner"]) == ("c" * 2048, "ana")
        assert entry["StorageDescriptor"]["Columns"][0]["Comment"] == ("two lines" * 40)[:255]
        assert "k" * 256 in target.require().properties.keys() - entry["Parameters"].keys()

    def test_a_property_cannot_replace_the_pointer(self, target):
        with pytest.raises(UsageError, match="metadata_location would hide"):
            publish(target, properties={"metadata_location": "s3://old"})

    def test_a_view_takes_the_name(self, target):
        target.ensure_namespace()
        view = {"Name": "t", "TableType": "VIRTUAL_VIEW"}
        glue_client(target.spec).create_table(DatabaseName=target.identifier[0], TableInput=view)
        with pytest.raises(RefusedError, match="not an Iceberg table"):
            target.load()

    def test_another_account_is_reached_by_its_id(self, config, open_target):
        publish(open_target(config, {"glue.id": "012345670123"}))
        assert open_target(config).load() is None
        assert rows_of(open_target(config, {"glue.id": "012345670123"}).require()) == ROWS

    def test_a_role_is_assumed(self, config, open_target, moto):
        role = {"glue.role-arn": "arn:aws:iam::210987654321:role/writer", "glue.sts-endpoint": moto.endpoint}
        publish(open_target(config, role))
        assert open_target(config).load() is None
        assert open_target(config, {"glue.id": "210987654321"}).load()

    def test_throttling_is_retried_and_then_reported(self, config, open_target, front):
        self.failing(front, "GetTable", 400, "ThrottlingException", times=3)
        target = open_target(config, {"glue.endpoint": front.endpoint, "glue.max-retries": 1})
        with pytest.raises(RetryableError, match="is busy or failing"):
            target.load()
        assert target.load() is None

    @pytest.mark.parametrize(
        ("status", "code", "raised"),
        [(400, "AccessDeniedException", UsageError), (500, "InternalServiceException", OutcomeUnknownError)],
    )
    def test_only_a_certain_no_frees_the_folder(self, config, open_target, front, status, code, raised):
        self.failing(front, "CreateTable", status, code)
        target = open_target(config, {"glue.endpoint": front.endpoint, "glue.max-retries": 0})
        folder = target.new_location
        with pytest.raises(raised):
            publish(target)
        assert (target.new_location == folder) == (raised is UsageError)


class TestRest:
    @pytest.mark.parametrize(
        ("status", "raised"),
        [(400, UsageError), (403, UsageError), (404, LostRaceError), (409, LostRaceError)]
        + [(status, OutcomeUnknownError) for status in (500, 503, 504)],
    )
    def test_the_outcomes_of_a_commit_are_told_apart(self, rest, open_target, status, raised):
        config, front = rest
        intercepting(front, lambda request, _: is_commit(request) and refusal(status))
        with pytest.raises(raised):
            publish(open_target(config))
        assert sum(map(is_commit, front.requests)) == 1

    def test_a_busy_server_is_asked_again(self, rest, open_target):
        config, front = rest
        busy = [refusal(503)]
        intercepting(front, lambda request, _: busy and busy.pop())
        assert open_target(config).load() is None
        assert not any("authorization" in request.headers for request in front.requests)

    def test_a_web_page_is_no_catalog(self, rest, open_target):
        config, front = rest
        front.intercept = lambda request: (200, {}, "<html>")
        with pytest.raises(UsageError, match="not an Iceberg REST catalog"):
            open_target(config).load()

    @pytest.mark.parametrize("staging", ["refused", "ignored"])
    def test_a_server_without_staging_gets_a_placeholder(self, rest, open_target, staging):
        def without_staging(request, _):
            staged = b'"stage-create":true' in request.body
            request.body = request.body.replace(b'"stage-create":true', b'"stage-create":false')
            return staged and staging == "refused" and refusal(400)

        config, front = rest
        intercepting(front, without_staging)
        target = open_target(config)
        start = target.begin(*shape())
        assert is_placeholder(start.table)
        first_commit(start, shape()).to(target)
        assert (target.require().schema().fields, rows_of(target.require())) == (shape()[0].fields, ROWS)

    def test_a_server_that_renumbers_on_commit_is_found_out(self, rest, open_target):
        def renumbering(request, serve):
            if is_commit(request):
                status, headers, body = serve(request)
                return status, headers, body.replace('"id": 3,', '"id": 8,')
            return None

        config, front = rest
        intercepting(front, renumbering)
        with pytest.raises(RefusedError, match="changed the schema"):
            publish(open_target(config))

    def test_nested_namespaces_are_created(self, rest, tmp_path):
        with closing(parse_target("lake.a.b.t", catalogs.loaded(rest[0], tmp_path))) as target:
            assert publish(target).name() == ("a", "b", "t")

    @pytest.mark.parametrize("way", ["token", "credential", "auth"])
    def test_signing_in(self, rest, open_target, way):
        config, front = rest

        def guard(request, _):
            if request.path.endswith("/oauth/tokens"):
                sent = parse_qs(request.body.decode()).get("client_secret") or [request.headers["authorization"]]
                if sent[0] in (SECRET, "Basic bWU6czNjcjN0LXZhbHVl"):
                    return answer({"access_token": SECRET, "token_type": "bearer", "expires_in": 3600})
                return answer({"error": "invalid_client", "error_description": f"bad {sent[0]}"}, 401)
            return request.headers["authorization"] != f"Bearer {SECRET}" and refusal(401, str(request.headers))

        def signed_in(secret):
            oauth2 = {"client_id": "me", "client_secret": secret, "token_url": f"{front.endpoint}/v1/oauth/tokens"}
            ways = {"token": secret, "credential": f"me:{secret}", "auth": {"type": "oauth2", "oauth2": oauth2}}
            return open_target(config, {way: ways[way]})

        intercepting(front, guard)
        assert SECRET not in publish(signed_in(SECRET)).metadata.model_dump_json()
        with pytest.raises(UsageError, match="denied access") as error:
            signed_in("wrong-secret").load()
        assert "wrong-secret" not in str(error.value)

    @pytest.mark.extra
    @pytest.mark.parametrize("form", ["config", "storage-credentials"])
    def test_vended_credentials_reach_the_table(self, seaweed, fresh_name, open_target, stack, form):
        config, front = catalogs.seaweed_config(seaweed, fresh_name), stack.enter_context(proxy(seaweed.rest_uri))
        config["storage"] |= {"s3.access-key-id": "reader", "s3.secret-access-key": "reader"}

        def vend(request, serve):
            status, headers, body = serve(request)
            if b'"metadata"' not in body or is_commit(request):
                return status, headers, body
            reply = json.loads(body)
            scoped = [{"prefix": reply["metadata"]["location"], "config": s3_storage(seaweed)}]
            return answer(reply | {form: s3_storage(seaweed) if form == "config" else scoped})

        intercepting(front, vend)
        target = open_target(
            config, {"uri": front.endpoint, "header.X-Iceberg-Access-Delegation": "vended-credentials"}
        )
        table = publish(target)
        assert rows_of(table) == ROWS
        assert (target.grants(table)["s3.access-key-id"], target.storage["s3.access-key-id"]) == ("testing", "reader")
        assert not target.abilities.outside_files


@pytest.mark.extra
@pytest.mark.parametrize("kind", ["seaweed"])
class TestEmptyFolders:
    """SeaweedFS keeps a namespace as a folder, which it removes once that is empty."""

    @pytest.fixture
    def check_access(self, target, monkeypatch):
        """The real check, with this process as the executor. `command` is closed when the command ends."""
        monkeypatch.setattr(preflight, "is_local", lambda spark: False)
        monkeypatch.setattr(preflight.frames, "read_files", Mock())

        def check_access(command, folder):
            engine, plan = Mock(cleanup=command), Mock()
            engine.spark.sparkContext.parallelize().map = lambda task: Mock(collect=lambda: [task(0)])
            plan.source.files = pa.table({"path": ["empty"], "rows": [0]})
            preflight.check_access(Context(target.config, engine, target.stores, Report("ctas")), plan, [folder])

        return check_access

    def test_the_namespace_outlives_a_slow_run(self, target, seaweed, check_access, stack):
        start = target.begin(*shape())
        check_access(stack, f"{start.location}/data")
        seaweed.remove_empty_folders(f"{start.location}/data")
        first_commit(start, shape()).to(target)
        assert rows_of(target.require()) == ROWS

    def test_a_run_that_stops_leaves_no_file_and_can_be_repeated(self, target, seaweed, check_access):
        folder = f"{target.begin(*shape()).location}/data"
        storage = target.stores.at(folder)
        with ExitStack() as command:
            check_access(command, folder)
            assert [entry.size for entry in storage.walk(folder)] == [0]  # all that a kill would leave
        assert not list(storage.walk(folder))
        seaweed.remove_empty_folders(folder)
        assert not target.catalog.namespace_exists(target.identifier[:-1])
        assert rows_of(publish(target)) == ROWS
