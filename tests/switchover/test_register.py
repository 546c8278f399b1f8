"""Moving a table between catalogs leaves one owner, every commit and every file."""

from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace

import pytest

from icelift.catalogs import write_fence
from icelift.catalogs.glue_client import glue_client
from icelift.catalogs.target import parse_target
from icelift.catalogs.thrift_client import metastore_client
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RefusedError, UsageError
from icelift.core.report import Report
from icelift.core.reporter import Reporter
from icelift.state.context import Context
from icelift.switchover import registration
from icelift.switchover.mass_registration import register_all
from support import catalogs
from support.hive_tables import MetastoreTables
from support.publishing import ROWS, next_commit, publish, rows_of
from support.rest_catalog import refusal
from support.servers.metastore import metastore

from_every_kind = pytest.mark.parametrize(
    "kinds",
    [
        *(("embedded", "hive"), ("hive", "glue"), ("glue", "hive")),
        *(pytest.param(kinds, marks=catalogs.REST.marks) for kinds in (("rest", "sql"), ("sql", "rest"))),
        *(pytest.param(kinds, marks=catalogs.POSTGRES.marks) for kinds in (("postgres", "rest"), ("sql", "postgres"))),
    ],
    ids="-".join,
)


class Killed(BaseException):
    pass


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def named(kinds, request, tmp_path, fresh_name, stack):
    """Opens a table in the old catalog (0) or the new one (1)."""
    names = ("old", "new")
    configs = [
        stack.enter_context(catalogs.config_for(kind, request, tmp_path, f"{fresh_name}{name}", name))
        for kind, name in zip(kinds, names, strict=True)
    ]
    if kinds[0] in ("rest", "seaweed"):
        configs[0]["catalog"]["old"]["icelift.drop-keeps-files"] = True
    config = catalogs.loaded(catalogs.merged(*configs), tmp_path)

    def named(side, table="t"):
        text = catalogs.table_name(kinds[side], fresh_name, table, names[side])
        return stack.enter_context(closing(parse_target(text, config)))

    return named


def context_of():
    context = SimpleNamespace(
        reporter=Reporter(Report("register")), engine=SimpleNamespace(announce=lambda label: None)
    )
    for name in ("step", "show_table", "show_phase"):
        setattr(context, name, partial(getattr(Context, name), context))
    return context


def register(source, target):
    registration.register(context := context_of(), source, target)
    return context.reporter.report


def files_of(target, table):
    return {(entry.path, entry.token) for entry in target.stores.at(table.location()).walk(table.location())}


def kill_at(monkeypatch, step):
    def kill(*arguments):
        raise Killed

    if step == "register":
        monkeypatch.setattr(registration, "register_pointer", kill)
    for kind in (write_fence.FenceInParameters, write_fence.FenceUnderAnotherName):
        monkeypatch.setattr(kind, "drop", kill)


def before_registering(monkeypatch, act):
    real = registration.register_pointer
    monkeypatch.setattr(registration, "register_pointer", lambda *arguments: (act(), real(*arguments)))


@from_every_kind
def test_the_table_moves_and_no_file_is_touched(named):
    source, target = named(0), named(1)
    table = publish(source, properties={"icelift.history": "x" * 5000})
    files = files_of(source, table)
    report = register(source, target)
    assert (report.metadata_location, report.committed) == (table.metadata_location, True)
    assert report.snapshot_id == table.metadata.current_snapshot_id
    assert (source.load(), files_of(source, table)) == (None, files)

    again = register(source, target)
    assert (again.metadata_location, again.committed) == (table.metadata_location, False)
    next_commit(target).to(target)
    assert rows_of(target.require()) == ROWS * 2


@from_every_kind
@pytest.mark.parametrize("step", ["register", "drop"])
def test_a_rerun_finishes_a_killed_move(named, monkeypatch, step):
    publish(named(0))
    with monkeypatch.context() as patch:
        kill_at(patch, step)
        with pytest.raises(Killed):
            register(named(0), named(1))
    if step == "drop":
        next_commit(named(1)).to(named(1))
    with pytest.raises((RefusedError, UsageError)):
        register(named(0), named(1, "elsewhere"))
    assert register(named(0), named(1)).committed
    assert (named(0).load(), named(1, "elsewhere").load()) == (None, None)
    assert rows_of(named(1).require()) == ROWS * (2 if step == "drop" else 1)


@from_every_kind
def test_a_commit_during_the_move_is_kept_or_fails(named, monkeypatch):
    source, writer, target = named(0), named(0), named(1)
    publish(source)
    late = []

    def write_just_before_parking(_):
        if not late:
            late.append(None)
            next_commit(writer).to(writer)
            late.append(next_commit(writer))
        target.catalog.create_namespace_if_not_exists(target.identifier[:-1])

    def write_while_parked():
        with pytest.raises(LostRaceError):
            late[1].to(writer)

    monkeypatch.setattr(type(target), "ensure_namespace", write_just_before_parking)
    before_registering(monkeypatch, write_while_parked)
    register(source, target)
    assert rows_of(target.require()) == ROWS * 2


@from_every_kind
@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_a_taken_target_leaves_the_source_as_it_was(named, monkeypatch, when):
    table = publish(named(0))
    if when == "before":
        publish(named(1))
    else:
        before_registering(monkeypatch, lambda: publish(named(1)))
    with pytest.raises(RefusedError, match="exists already"):
        register(named(0), named(1))
    assert named(0).require().metadata_location == table.metadata_location
    next_commit(named(0)).to(named(0))


@pytest.mark.parametrize("kinds", [("hive", "glue")])
def test_a_managed_hive_table_keeps_its_files_and_its_description(named):
    source, target = named(0), named(1)
    publish(source, properties={"comment": "Orders", "owner": "ana"})
    with metastore_client(source.spec) as client:
        entry = client.get_table(*source.identifier)
        entry.tableType, entry.parameters["EXTERNAL"] = "MANAGED_TABLE", "FALSE"
        client.alter_table(*source.identifier, entry)
    register(source, target)
    assert rows_of(target.require()) == ROWS
    entry = glue_client(target.spec).get_table(DatabaseName=target.identifier[0], Name="t")["Table"]
    assert (entry["Description"], entry["Owner"]) == ("Orders", "ana")


@pytest.mark.parametrize("kinds", [("hive", "hive"), ("embedded", "embedded")])
def test_a_table_is_not_moved_onto_itself(named):
    with pytest.raises(UsageError):
        register(named(0), named(1))
    publish(named(0))
    with pytest.raises((UsageError, RefusedError)):
        register(named(0), named(1))
    assert rows_of(named(0).require()) == ROWS


@pytest.mark.parametrize(("status", "raised"), [(403, UsageError), (500, OutcomeUnknownError)])
def test_only_a_certain_no_puts_the_source_back(tmp_path, stack, status, raised):
    rest, front = stack.enter_context(catalogs.rest_config(tmp_path))
    config = catalogs.loaded(rest | {"warehouse": str(tmp_path / "embedded")}, tmp_path)
    source, target = (stack.enter_context(closing(parse_target(name, config))) for name in ("db.t", "lake.db.t"))
    publish(source)
    serve = front.intercept
    front.intercept = lambda request: refusal(status) if request.path.endswith("/register") else serve(request)
    with pytest.raises(raised):
        register(source, target)
    assert (source.load() is not None) == (raised is UsageError)
    front.intercept = serve
    register(source, target)
    assert (source.load(), rows_of(target.require())) == (None, ROWS)
    with pytest.raises(RefusedError, match=r"icelift\.drop-keeps-files"):
        register(target, source)


@pytest.mark.parametrize("kinds", [pytest.param(("sql", "rest"), marks=catalogs.REST.marks)])
def test_a_server_that_cannot_see_the_files_says_so(named, tmp_path):
    target = named(1)
    target.ensure_namespace()
    with pytest.raises(UsageError, match=r"cannot find .*elsewhere.* Give its server access"):
        registration.register_pointer(target, f"{tmp_path}/elsewhere/00000-a.metadata.json")
    assert target.load() is None


@pytest.mark.extra
@pytest.mark.parametrize(
    ("kinds", "complaint"),
    [
        (("seaweed", "sql"), "deleted a trial table's files"),
        (("sql", "seaweed"), "cannot register a table"),
        (("s3tables", "sql"), "deletes the files"),
        (("sql", "s3tables"), "cannot take over"),
    ],
)
def test_a_catalog_that_cannot_take_part_is_refused(named, complaint):
    publish(named(0))
    with pytest.raises(RefusedError, match=complaint):
        register(named(0), named(1))
    assert (rows_of(named(0).require()), named(1).load()) == (ROWS, None)


@from_every_kind
@pytest.mark.extra
@pytest.mark.parametrize("step", ["register", "drop"])
def test_a_namespace_moves_and_a_rerun_takes_up_what_is_left(named, monkeypatch, step):
    tables = {name: publish(named(0, name)) for name in ("a", "b", "c")}
    publish(named(1, "b"))
    ends = [str(named(side)).removesuffix(".t") + ".*" for side in (0, 1)]
    context = context_of()
    context.config = named(0).config
    with pytest.raises(UsageError, match="no catalog 'nwe'"):
        register_all(context, ends[0], "nwe.db")
    kill_at(monkeypatch, step)
    with pytest.raises(Killed):
        register_all(context, *ends)
    monkeypatch.undo()
    with pytest.raises(RefusedError, match=r"1 of 3 tables did not move.*exists already"):
        register_all(context, *ends)
    assert [name for name in tables if named(0, name).load()] == ["b"]
    assert all(named(1, name).require().metadata.table_uuid == tables[name].metadata.table_uuid for name in "ac")


@pytest.mark.extra
def test_a_whole_metastore_moves_without_its_hive_tables_and_views(tmp_path, stack):
    server = stack.enter_context(metastore(tmp_path / "metastore"))
    config = catalogs.loaded(catalogs.hive_config(server, "old") | {"warehouse": str(tmp_path / "new")}, tmp_path)

    def named(name):
        return stack.enter_context(closing(parse_target(name, config)))

    moving, hive = ("a.t", "a.u", "b.t"), MetastoreTables(server)
    for name in moving:
        publish(named(f"old.{name}"))
    hive.create("a", "plain", tmp_path / "plain", {"id": "int"})
    view = {"table_type": "ICEBERG", "metadata_location": f"{tmp_path}/view.metadata.json"}
    hive.create("b", "v", None, {"id": "int"}, table_type="VIRTUAL_VIEW", parameters=view)
    context = context_of()
    context.config = config
    with pytest.raises(UsageError, match="whole catalog"):
        register_all(context, "old", "icelift.db")
    register_all(context, "old", "icelift")
    assert [rows_of(named(name).require()) for name in moving] == [ROWS] * 3
    with hive.client() as client:
        assert [client.get_all_tables(database) for database in "ab"] == [["plain"], ["v"]]
