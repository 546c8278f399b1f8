"""Switching a name to Iceberg and back, over a Thrift metastore and Glue. No data file is opened, so any bytes do."""

import gzip
import json
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError, ReadTimeoutError
from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.types import IntegerType, NestedField, StringType
from thrift.transport.TTransport import TTransportException

from icelift.catalogs.opening import open_declared
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code
from icelift.sources.hive import glue as glue_source
from icelift.sources.hive.catalog import fetch_partitions, find_table
from icelift.sources.hive.readings import format_of
from icelift.switching import glue_indexes
from icelift.switching.board import Holder, switchboard
from icelift.switching.saved import SavedEntry
from support.hive_tables import STORED, GlueTables, MetastoreTables, Partition, spark_parameters
from support.servers.proxy import proxy

COLUMNS = {"id": "int", "name": "string"}
SCHEMA = Schema(
    NestedField(1, "id", IntegerType()), NestedField(2, "name", StringType()), NestedField(3, "p", IntegerType())
)
PARTITIONED = {"keys": {"p": "int"}, "partitions": ["1", "2", "3"]}
SPARK = spark_parameters({"id": "integer", "name": "string", "p": "integer"}, "csv", ["p"])
METASTORE_WRITES = (
    "create_table",
    "alter_table_with_environment_context",
    "add_partitions",
    "alter_partitions_with_environment_context",
    "drop_partition",
)
only_glue = pytest.mark.parametrize("tables", ["glue"], indirect=True)
only_metastore = pytest.mark.parametrize("tables", ["metastore"], indirect=True)
every_way = pytest.mark.parametrize(
    ("tables", "recreate"), [("metastore", False), ("glue", False), ("glue", True)], indirect=["tables"]
)


class Killed(BaseException):
    pass


class Subject:
    """An old table, and the Iceberg table that is to take its name."""

    def __init__(self, tables, database, name, folder, columns=COLUMNS, indexes=(), **options):
        self.tables, self.spec, self.identifier = tables, tables.spec, (database, name)
        self.root, self.back = folder / "old", folder / "back"
        if "spark.sql.sources.provider" in options.get("parameters", {}):
            options["serde_parameters"] = {"path": f"file:{self.root}", "header": "true"}
        for place in [f"p={value}" for value in options.get("partitions", ())[:3]] or [""]:
            (self.root / place).mkdir(parents=True)
            (self.root / place / "part-0").write_bytes(b"data")
        self._files = self.files()
        tables.create(database, name, self.root, columns, **options)
        self.on_glue, self.names = self.spec.kind == "glue", {"DatabaseName": database, "TableName": name}
        for index in indexes if self.on_glue else ():
            self.add_index(index)
        self.metadata = new_table_metadata(SCHEMA, PartitionSpec(), UNSORTED_SORT_ORDER, f"{folder}/new", {"a": "b"})
        self.pointer = f"{folder}/00000-{self.metadata.table_uuid}.metadata.json"
        (folder / self.pointer).write_text(self.metadata.model_dump_json())
        self.board = switchboard(self.spec, self.identifier)
        self.saved = self.board.save()

    def switch(self, **options):
        self.board.switch(self.saved, self.metadata, self.pointer, **options)
        return self

    def restore(self, wanted=None, **options):
        self.board.restore(wanted or self.saved, self.board.holder().pointer, self.is_ours, **options)

    def is_ours(self, location):
        return str(self.back) in location

    def written_back(self, attempt, dropped, written):
        places = {(value,): f"{self.back}/{attempt}/p={value}" for value in written}
        return self.saved.relocated(None, [(value,) for value in dropped], places, as_parquet=False)

    def entry(self):
        return find_table(self.spec, *self.identifier)

    def partitions(self):
        return fetch_partitions(self.spec, self.entry())

    def add_index(self, name):
        self.tables.glue.create_partition_index(**self.names, PartitionIndex={"IndexName": name, "Keys": ["p"]})
        self.indexes()

    def indexes(self):
        listed = self.tables.glue.get_partition_indexes(**self.names)["PartitionIndexDescriptorList"]
        return sorted(index["IndexName"] for index in listed)

    def iceberg(self):
        return open_declared(self.spec, {}).load_table(self.identifier)

    def commit(self):
        self.iceberg().transaction().set_properties(written="yes").commit_transaction()

    def set_parameters(self, **parameters):
        open_declared(self.spec, {}).edit_entry(self.identifier, lambda before: before | parameters)

    def drop(self):
        if self.on_glue:
            self.tables.glue.delete_table(DatabaseName=self.identifier[0], Name=self.identifier[1])
        else:
            with self.tables.client() as client:
                client.drop_table(*self.identifier, deleteData=True)

    def files(self):
        return {path: path.stat().st_mtime_ns for path in self.root.rglob("part-*")}

    def check_holds(self, wanted):
        assert self.entry() == wanted.hive_table()
        assert self.partitions() == wanted.hive_partitions()
        assert not self.on_glue or self.indexes() == [index["IndexName"] for index in wanted.indexes]
        assert self.files() == self._files


@pytest.fixture(params=["metastore", "glue"])
def tables(request):
    if request.param == "glue":
        return GlueTables(request.getfixturevalue("moto"))
    return MetastoreTables(request.getfixturevalue("metastore"))


@pytest.fixture
def make(tables, fresh_name, tmp_path, monkeypatch):
    monkeypatch.setattr(glue_source, "_SEGMENTS", 1)  # each costs a request in every listing
    monkeypatch.setattr(glue_indexes, "_FIRST_PAUSE", 0)
    names = (f"t{number}" for number in count())
    return lambda **options: Subject(tables, fresh_name, name := next(names), tmp_path / name, **options)


@contextmanager
def around_writes(hook):
    """Each write to either catalog becomes hook(number, name, send). Gives the list of their names."""
    seen, busy = [], []

    def through(name, send):
        if busy:  # the hook's own writes
            return send()
        seen.append(name)
        busy.append(name)
        try:
            return hook(len(seen) - 1, name, send)
        finally:
            busy.clear()

    def wrapped(name, stock):
        return lambda *arguments, **named: through(name, lambda: stock(*arguments, **named))

    def api_call(client, name, arguments, stock=BaseClient._make_api_call):
        reads = name.startswith("Get")
        return stock(client, name, arguments) if reads else through(name, lambda: stock(client, name, arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseClient, "_make_api_call", api_call)
        for name in METASTORE_WRITES:
            patch.setattr(Client, name, wrapped(name, getattr(Client, name)))
        yield seen


def killed_after(writes, work):
    """Whether the work got as far as that many successful writes."""
    done = count(1)

    def hook(number, name, send):
        reply = send()
        if next(done) == writes:
            raise Killed
        return reply

    try:
        with around_writes(hook):
            work()
    except Killed:
        return True
    return False


def first_doing(action):
    def hook(number, name, send):
        if number == 0:
            action()
        return send()

    return around_writes(hook)


def rejecting(call, code="InvalidInputException", only=None):
    def hook(number, name, send):
        if name == call and only in (None, number):
            raise ClientError({"Error": {"Code": code, "Message": "No."}}, name)
        return send()

    return around_writes(hook)


def unanswered(*, arrives):
    def hook(number, name, send):
        if arrives:
            send()
        raise TTransportException(message="timed out") if "_" in name else ReadTimeoutError(endpoint_url="glue")

    return around_writes(hook)


@pytest.mark.parametrize(
    "options",
    [
        {"managed": True, "comment": "Orders", "buckets": (4, "id"), "sorted_by": ["id"], "skewed_by": ["name"]},
        {"managed": True, "stored": "text", "serde_parameters": {"field.delim": "|"}, **PARTITIONED},
        {"columns": {"col": "array<string>"}, "stored": "sequence", "parameters": SPARK, **PARTITIONED},
    ],
    ids=["managed", "partitioned", "datasource"],
)
def test_a_switched_table_takes_commits_and_comes_back_as_it_was(make, options):
    stale = {"auto.purge": "true", "external.table.purge": "true", "projection.enabled": "true", "numRows": "3"}
    subject = make(**options | {"parameters": options.get("parameters", {}) | stale | {"team": "sales"}})
    subject.check_holds(subject.saved)
    assert subject.board.holder() == Holder(True, None)

    entry = subject.switch().entry()
    assert subject.board.holder() == Holder(True, subject.pointer)
    assert (entry.table_type, entry.owner, entry.comment) == ("EXTERNAL_TABLE", "alice", options.get("comment"))
    assert entry.location.removeprefix("file:") == subject.metadata.location
    ours = {"EXTERNAL", "transient_lastDdlTime", "comment", "table_type", "metadata_location"}
    assert entry.parameters.keys() - ours == {"team", "a"}
    assert [column.name for column in entry.descriptor.columns] == ["id", "name", "p"]
    assert entry.descriptor.input_format == ("" if subject.on_glue else "org.apache.hadoop.mapred.FileInputFormat")
    assert (entry.descriptor.serde_parameters, entry.buckets, entry.skewed_by) == ((), 0, ())
    assert entry.keys == (() if subject.on_glue else subject.saved.hive_table().keys)

    with subject.iceberg().update_schema() as update:
        update.add_column("more", StringType())
    assert subject.iceberg().schema().column_names == ["id", "name", "p", "more"]

    subject.restore(SavedEntry.from_bytes(subject.saved.to_bytes()))
    subject.check_holds(subject.saved)


def test_the_switch_is_one_write_and_a_second_makes_none(make):
    subject = make(**PARTITIONED)
    with around_writes(lambda number, name, send: send()) as writes:
        subject.switch().switch()
    assert len(writes) == 1


def test_dropping_a_switched_table_spares_the_files_and_the_old_entry_can_be_made_again(make):
    subject = make(managed=True, parameters={"auto.purge": "true"}, indexes=["i"], **PARTITIONED).switch()
    subject.drop()
    assert subject.board.holder() == Holder(False, None)
    assert subject.board.refresh(subject.saved) == subject.saved
    for step in (subject.board.save, subject.switch):
        with pytest.raises(LostRaceError, match="is gone"):
            step()
    assert killed_after(1, subject.restore)
    subject.restore()
    subject.check_holds(subject.saved)


def test_only_the_saved_entry_is_switched(make):
    subject = make()
    subject.set_parameters(team="sales")
    with pytest.raises(LostRaceError, match="has changed"):
        subject.switch()
    subject.saved = subject.board.refresh(subject.saved)
    subject.set_parameters(numRows="9", transient_lastDdlTime="1")
    subject.switch().commit()
    for step in (subject.switch, subject.board.save):
        with pytest.raises(LostRaceError, match="is now the Iceberg table"):
            step()


def test_only_the_expected_table_is_replaced(make):
    subject = make(**PARTITIONED)
    wanted = subject.written_back("a", "1", "2")
    with pytest.raises(LostRaceError):
        subject.board.restore(wanted, subject.pointer, subject.is_ours)
    subject.switch().commit()
    with around_writes(lambda number, name, send: send()) as writes:
        for pointer in (subject.pointer, None):
            with pytest.raises(LostRaceError):
                subject.board.restore(wanted, pointer, subject.is_ours)
    assert not writes


def test_a_commit_without_the_lock_stops_a_restore(make):
    def commit():
        if subject.on_glue:
            return subject.commit()
        with subject.tables.client() as client:
            entry = client.get_table(*subject.identifier)
            entry.parameters["metadata_location"] += ".next"
            return client.alter_table(*subject.identifier, entry)

    subject = make(**PARTITIONED).switch()
    with first_doing(commit), pytest.raises(LostRaceError):
        subject.restore(subject.written_back("a", "", "2"))
    assert subject.board.holder().pointer not in (None, subject.pointer)


def test_refresh_finds_a_partition_that_slipped_in(make):
    subject = make(**PARTITIONED)
    subject.tables.add_partitions(*subject.identifier, ["4"])
    partitions = subject.partitions()
    fresh = subject.switch().board.refresh(subject.saved)
    assert (fresh.hive_table(), fresh.hive_partitions()) == (subject.saved.hive_table(), partitions)


def test_a_restore_leaves_partitions_that_others_added(make):
    subject = make(**PARTITIONED)
    subject.tables.add_partitions(*subject.identifier, ["7", Partition("8", subject.back / "earlier")])
    subject.switch().restore(subject.written_back("a", "1", ""))
    assert [partition.values for partition in subject.partitions()] == [("2",), ("3",), ("7",)]


@every_way
def test_a_switch_killed_after_any_write_is_finished_by_a_rerun(make, recreate):
    for writes in count(1):
        subject = make(columns={"col": "array<string>"}, parameters=SPARK, indexes=["i", "j"], **PARTITIONED)
        original = subject.saved
        if not killed_after(writes, lambda subject=subject: subject.switch(recreate=recreate)):
            break
        assert recreate or subject.board.holder().exists
        subject.saved = subject.board.refresh(original)
        assert subject.saved == original
        subject.switch(recreate=recreate).commit()
    assert writes > 2
    subject.restore(recreate=recreate)
    subject.check_holds(original)


@every_way
def test_a_restore_killed_after_any_write_is_finished_by_a_rerun_that_wants_another_table(make, recreate):
    subject = make(managed=True, indexes=["i"], **PARTITIONED)
    first, second = subject.written_back("a", "1", "24"), subject.written_back("b", "", "3")
    for writes in count(1):
        subject.saved = subject.board.save()
        subject.switch()
        if not killed_after(writes, lambda: subject.restore(first, recreate=recreate)):
            break
        if not recreate and subject.board.holder().pointer != subject.pointer:
            assert (subject.entry(), subject.partitions()) == (first.hive_table(), first.hive_partitions())
        subject.restore(second, recreate=recreate)
        subject.check_holds(second)
    assert writes > 3
    subject.check_holds(first)


def test_a_write_without_an_answer_is_looked_up_and_not_repeated(make):
    subject = make()
    for step, before, after in ((subject.switch, None, subject.pointer), (subject.restore, subject.pointer, None)):
        with unanswered(arrives=False) as writes, pytest.raises(OutcomeUnknownError):
            step()
        assert (len(writes), subject.board.holder().pointer) == (1, before)
        with unanswered(arrives=True) as writes:
            step()
        assert (len(writes), subject.board.holder().pointer) == (1, after)


def test_rows_written_back_as_parquet_are_described_so(make):
    text = {"stored": "text", "serde_parameters": {"field.delim": "|"}, "buckets": (4, "id")}
    subject = make(parameters={"skip.header.line.count": "1", "numRows": "3"}, **text, **PARTITIONED).switch()
    written = {("2",): f"{subject.back}/2", ("4",): f"{subject.back}/4"}
    wanted = subject.saved.relocated(None, [("1",), ("2",)], written, as_parquet=True)
    assert SavedEntry.from_bytes(wanted.to_bytes()) == wanted
    subject.restore(wanted)
    subject.check_holds(wanted)
    table, partitions = subject.entry(), subject.partitions()
    assert [(*found.values, found.location, format_of(table, found.descriptor, "t")) for found in partitions] == [
        ("2", f"file:{subject.back}/2", "parquet"),
        ("3", f"file:{subject.root}/p=3", "text"),
        ("4", f"file:{subject.back}/4", "parquet"),
    ]
    assert partitions[0].descriptor.option("field.delim") is None
    assert (table.parameter("skip.header.line.count"), table.parameter("numRows"), table.buckets) == ("1", "", 0)


def test_a_datasource_table_moves_with_its_path_option(make):
    parameters = SPARK | {"spark.sql.statistics.numRows": "3", "skip.header.line.count": "1"}
    subject = make(stored="sequence", parameters=parameters, managed=True).switch()
    place = f"file:{subject.back}"
    same = subject.saved.relocated(str(subject.back), (), {}, as_parquet=False).hive_table()
    assert (same.location, same.descriptor.serde_parameters) == (place, (("header", "true"), ("path", place)))
    with pytest.raises(ValueError, match="one format"):
        subject.saved.relocated(None, (), {("1",): place}, as_parquet=True)

    subject.restore(wanted := subject.saved.relocated(str(subject.back), (), {}, as_parquet=True))
    subject.check_holds(wanted)
    table = subject.entry()
    assert (format_of(table, table.descriptor, "t"), table.descriptor.serde) == ("parquet", STORED["parquet"][0])
    assert (table.location, table.descriptor.option("path"), table.descriptor.option("header")) == (place, place, None)
    assert not table.parameters.keys() & {"spark.sql.statistics.numRows", "skip.header.line.count"}


def test_a_new_location_is_spelled_as_the_table_spells_its_own():
    saved = SavedEntry("glue", "db", "t", {"StorageDescriptor": {"Location": "s3a://lake/t"}})
    moved = saved.relocated("s3://lake/new", (), {("1",): "s3://lake/new/p=1"}, as_parquet=False)
    assert (moved.hive_table().location, moved.hive_partitions()[0].location) == (
        "s3a://lake/new",
        "s3a://lake/new/p=1",
    )


STORED_ENTRY = {
    "version": 1,
    "kind": "hive",
    "database": "db",
    "name": "t",
    "table": {"dbName": "db", "tableName": "t", "sd": {"cols": [{"name": "id", "type": "int"}]}, "newerField": 1},
    "partitions": [{"values": ["1"], "sd": {"location": "hdfs://n/t/p=1"}}],
    "indexes": [],
    "constraints": [{"column_name": "id", "enable_cstr": True}],
    "dropped": [["2"]],
}


def packed(document):
    return gzip.compress(json.dumps(document).encode())


def test_the_stored_form_is_read():
    saved = SavedEntry.from_bytes(packed(STORED_ENTRY))
    assert (saved.hive_table().not_null, saved.hive_partitions()[0].location) == ({"id"}, "hdfs://n/t/p=1")
    assert json.loads(gzip.decompress(saved.to_bytes())) == STORED_ENTRY


def test_a_damaged_stored_form_is_a_value_error():
    changes = ({"version": 2}, {"kind": "rest"}, {"table": []}, {"partitions": [{}]})
    for data in (b"", b"text", packed(STORED_ENTRY)[:-9], packed([]), *(packed(STORED_ENTRY | c) for c in changes)):
        with pytest.raises(ValueError, match="cannot be read"):
            SavedEntry.from_bytes(data)


def test_other_catalogs_cannot_switch():
    with pytest.raises(UsageError, match="Hive or Glue"):
        switchboard(CatalogSpec("lake", "rest", {}), ("db", "t"))


def commit_as_java_does(subject, columns):
    """HiveTableOperations keeps the keys and sends a new descriptor, with the keys among its columns."""
    with subject.tables.client() as client:
        entry = client.get_table(*subject.identifier)
        entry.sd = ttypes.StorageDescriptor(
            [ttypes.FieldSchema(*column) for column in columns.items()],
            subject.metadata.location,
            "org.apache.hadoop.mapred.FileInputFormat",
            "org.apache.hadoop.mapred.FileOutputFormat",
            serdeInfo=ttypes.SerDeInfo(serializationLib=STORED["text"][0], parameters={}),
        )
        entry.parameters["metadata_location"] += ".next"
        context = ttypes.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
        client.alter_table_with_environment_context(*subject.identifier, entry, context)


@only_metastore
@pytest.mark.parametrize("columns", [COLUMNS, {"col": "array<string>"}])
def test_java_can_commit_and_its_column_changes_do_not_stop_a_restore(make, columns):
    subject = make(columns=columns, **PARTITIONED).switch()
    commit_as_java_does(subject, {"id": "bigint", "name": "string", "p": "int"})
    pointer = subject.board.holder().pointer
    assert pointer == f"{subject.pointer}.next"

    def hook(number, name, send):
        assert subject.board.holder().pointer == pointer
        return send()

    with around_writes(hook) as writes:
        subject.restore()
    assert len(writes) == 3  # the refused one, one that leaves the table Iceberg, and the last
    subject.check_holds(subject.saved)


@only_metastore
def test_a_metastore_is_edited_under_icebergs_lock(make):
    subject = make()
    impatient = replace(subject.spec, properties={**subject.spec.properties, "lock-check-retries": "1"})
    subject.board = switchboard(impatient, subject.identifier)
    for step in (subject.switch, subject.restore):
        before = subject.board.holder()
        with open_declared(impatient, {})._locked(*subject.identifier), pytest.raises(RetryableError, match="lock"):
            step()
        assert subject.board.holder() == before
        step()


@only_metastore
def test_a_broken_connection_does_not_leave_the_lock_behind(make, monkeypatch):
    subject, stock = make(), Client.alter_table_with_environment_context

    def alter(client, *arguments):
        stock(client, *arguments)
        client._oprot.trans.close()
        raise TTransportException(message="reset")

    monkeypatch.setattr(Client, "alter_table_with_environment_context", alter)
    subject.switch()
    with subject.tables.client() as client:
        assert not client.show_locks(ttypes.ShowLocksRequest(*subject.identifier)).locks


@only_metastore
def test_a_location_that_the_metastore_cannot_open_gives_way_to_a_harmless_one(make):
    subject = make()
    subject.metadata = subject.metadata.model_copy(update={"location": "s3://lake/t"})
    subject.switch().commit()
    assert subject.entry().location.endswith(f"/_elsewhere/{subject.identifier[1]}")


@only_metastore
def test_a_metastore_does_not_recreate_nor_change_keys(make):
    subject = make(**PARTITIONED)
    for step in (subject.switch, subject.restore):
        with pytest.raises(UsageError, match="is for Glue"):
            step(recreate=True)
    subject.drop()
    open_declared(subject.spec, {}).register_table(subject.identifier, subject.pointer)
    with pytest.raises(RefusedError, match="other partition keys"):
        subject.restore()


@only_glue
def test_glue_replaces_only_the_version_that_was_checked(make):
    subject = make(**PARTITIONED)
    with first_doing(lambda: subject.set_parameters(team="sales")), pytest.raises(LostRaceError):
        subject.switch()
    subject.saved = subject.board.save()
    assert subject.saved.hive_table().parameter("team") == "sales"
    subject.switch()
    with first_doing(subject.commit), pytest.raises(LostRaceError):
        subject.restore()
    assert subject.iceberg().properties["written"] == "yes"


@only_glue
def test_an_index_that_was_not_saved_is_not_deleted(make):
    subject = make(**PARTITIONED)
    subject.add_index("late")
    with pytest.raises(LostRaceError):
        subject.switch()
    assert subject.indexes() == ["late"]


@only_glue
def test_the_wait_for_an_index_is_bounded_and_the_index_can_be_put_back(make, monkeypatch):
    subject = make(indexes=["i"], **PARTITIONED)
    monkeypatch.setattr(glue_indexes, "_WAIT_SECONDS", 0)
    with pytest.raises(RetryableError, match="still deleting the partition index i"):
        subject.switch()
    for _ in range(2):
        subject.board.restore_indexes(subject.saved)
    subject.check_holds(subject.saved)


@only_glue
def test_a_rejected_update_names_recreate_and_changes_nothing(make):
    subject = make(indexes=["i"], **PARTITIONED)
    with rejecting("UpdateTable", "AccessDeniedException"), pytest.raises(UsageError, match="denied"):
        subject.switch()
    with rejecting("UpdateTable"):
        with pytest.raises(RefusedError, match="--switch recreate") as refusal:
            subject.switch()
        assert [finding.code for finding in refusal.value.findings] == [Code.SWITCH_REJECTED]
        subject.check_holds(subject.saved)
        subject.switch(recreate=True)
    with rejecting("UpdateTable", only=2), pytest.raises(RefusedError, match="--switch recreate"):
        subject.restore()
    assert (subject.board.holder().pointer, subject.entry().keys) == (subject.pointer, ())
    with rejecting("UpdateTable"):
        subject.restore(recreate=True)
    subject.check_holds(subject.saved)


@only_glue
def test_a_rejected_creation_puts_the_old_entry_back(make):
    subject = make(indexes=["i"], **PARTITIONED)
    with rejecting("CreateTable", only=1), pytest.raises(RefusedError, match="would not create"):
        subject.switch(recreate=True)
    subject.check_holds(subject.saved)

    with rejecting("CreateTable", only=1):
        assert killed_after(2, lambda: subject.switch(recreate=True))
    assert subject.board.refresh(subject.saved) == subject.saved  # not the entry that has no partitions yet
    assert subject.switch(recreate=True).board.holder().pointer == subject.pointer


@only_glue
def test_many_partitions_go_in_batches(make):
    values = [str(value) for value in range(27)]
    subject = make(keys={"p": "int"}, partitions=values).switch()
    wanted = subject.written_back("a", values[:26], [*values[26:], *map(str, range(200, 301))])
    with around_writes(lambda number, name, send: send()) as writes:
        subject.restore(wanted)
    batches = ["BatchCreatePartition"] * 2 + ["BatchUpdatePartition"] + ["BatchDeletePartition"] * 2
    assert writes == ["UpdateTable", *batches, "UpdateTable"]
    assert subject.partitions() == wanted.hive_partitions()


@only_glue
def test_a_failed_item_of_a_batch_or_a_commit_between_batches_leaves_the_table_iceberg(make):
    subject = make(**PARTITIONED).switch()
    wanted = subject.written_back("a", "1", "2")
    failed = {"Errors": [{"ErrorDetail": {"ErrorCode": "InternalServiceException", "ErrorMessage": "Oops"}}]}
    with (
        around_writes(lambda number, name, send: failed if name.startswith("Batch") else send()),
        pytest.raises(RetryableError, match="Oops"),
    ):
        subject.restore(wanted)
    with first_doing(subject.commit) as writes, pytest.raises(LostRaceError):
        subject.restore(wanted)
    assert writes == ["BatchUpdatePartition"]
    assert subject.board.holder().pointer


@only_glue
@pytest.mark.parametrize("status", [200, 400])
def test_glue_may_hide_the_partitions_of_a_table_without_keys(make, moto, status):
    subject = make(**PARTITIONED).switch()
    wanted = subject.written_back("a", "1", "2")

    def hide(request):
        if request.headers["X-Amz-Target"].endswith("GetPartitions") and not subject.entry().keys:
            return status, {}, json.dumps({"__type": "InvalidInputException"} if status == 400 else {})
        return None

    with proxy(moto.endpoint) as server:
        server.intercept = hide
        subject.board = board_behind(server, subject)
        assert subject.board.refresh(subject.saved) == subject.saved
        subject.restore(wanted)
    subject.check_holds(wanted)


@only_glue
def test_a_retry_that_conflicts_with_its_own_write_is_a_success(make, moto, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    subject, answered = make(**PARTITIONED), set()
    wanted = subject.written_back("a", "1", "24")

    def lose_first_answer(request):
        if ".Get" in request.headers["X-Amz-Target"] or request.body in answered:
            return None
        answered.add(request.body)
        server.forward(request)
        return 500, {}, json.dumps({"__type": "InternalServiceException"})

    with proxy(moto.endpoint) as server:
        server.intercept = lose_first_answer
        subject.board = board_behind(server, subject)
        assert subject.switch().board.holder().pointer == subject.pointer
        subject.restore(wanted)
    subject.check_holds(wanted)


def board_behind(server, subject):
    properties = {**subject.spec.properties, "glue.endpoint": server.endpoint}
    return switchboard(replace(subject.spec, properties=properties), subject.identifier)
