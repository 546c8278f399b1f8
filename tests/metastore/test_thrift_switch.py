"""What is special to switching a name in a Thrift metastore."""

from dataclasses import replace

import pytest
from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from thrift.transport.TTransport import TTransportException

from icelift.catalogs.factory import open_declared
from icelift.core.errors import LostRaceError, RefusedError, RetryableError, UsageError
from icelift.metastore.factory import open_metastore, open_switch
from icelift.metastore.port import TableName
from support.catalog_writes import around_writes
from support.hive_tables import STORED
from support.lockless import commit_without_lock, comparing_pointers, entry_of, ignoring_pointers
from support.switching import COLUMNS, PARTITIONED, killed_after

pytestmark = pytest.mark.parametrize("tables", ["metastore"], indirect=True)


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


@pytest.mark.parametrize("columns", [COLUMNS, {"col": "array<string>"}])
def test_java_can_commit_and_its_column_changes_do_not_stop_a_restore(make, columns):
    subject = make(columns=columns, **PARTITIONED).switch()
    commit_as_java_does(subject, {"id": "bigint", "name": "string", "p": "int"})
    pointer = subject.name_switch.holder().pointer
    assert pointer == f"{subject.pointer}.next"

    def hook(number, name, send):
        assert subject.name_switch.holder().pointer == (pointer if number < 3 else None)
        return send()

    with around_writes(hook) as writes:
        subject.restore()
    assert len(writes) == 4  # the refused one, one that leaves the table Iceberg, the restore, and its tidying
    subject.check_holds(subject.saved)


def test_a_metastore_is_edited_under_icebergs_lock(make):
    subject = make()
    impatient = replace(subject.spec, properties={**subject.spec.properties, "lock-check-retries": "1"})
    subject.name_switch = open_switch(impatient, subject.identifier)
    for step in (subject.switch, subject.restore):
        before = subject.name_switch.holder()
        with (
            open_metastore(impatient).lock(TableName(*subject.identifier)),
            pytest.raises(RetryableError, match="lock"),
        ):
            step()
        assert subject.name_switch.holder() == before
        step()


def test_a_broken_connection_does_not_leave_the_lock_behind(make, monkeypatch):
    subject, stock, stock_lock, holders = make(), Client.alter_table_with_environment_context, Client.lock, []

    def lock(client, request):
        holders.append(client)
        return stock_lock(client, request)

    def alter(client, *arguments):
        stock(client, *arguments)
        for broken in (client, *holders):
            broken._oprot.trans.close()
        raise TTransportException(message="reset")

    monkeypatch.setattr(Client, "alter_table_with_environment_context", alter)
    monkeypatch.setattr(Client, "lock", lock)
    subject.switch()
    assert holders
    with subject.tables.client() as client:
        assert not client.show_locks(ttypes.ShowLocksRequest(*subject.identifier)).locks


def test_a_location_that_the_metastore_cannot_open_gives_way_to_a_harmless_one(make):
    subject = make()
    subject.metadata = subject.metadata.model_copy(update={"location": "s3://lake/t"})
    subject.switch().commit()
    assert subject.entry().location.endswith(f"/_elsewhere/{subject.identifier[1]}")


def test_a_metastore_does_not_recreate_nor_change_keys(make):
    subject = make(**PARTITIONED)
    for step in (subject.switch, subject.restore):
        with pytest.raises(UsageError, match="is for Glue"):
            step(recreate=True)
    subject.drop()
    open_declared(subject.spec, {}).register_table(subject.identifier, subject.pointer)
    with pytest.raises(RefusedError, match="other partition keys"):
        subject.restore()


@comparing_pointers
@pytest.mark.parametrize(
    ("columns", "write"), [(COLUMNS, 0), ({"col": "array<string>"}, 1), ({"col": "map<int,int>"}, 2)]
)
def test_a_restore_does_not_overwrite_a_writer_that_takes_no_lock(make, columns, write):
    subject, theirs = make(columns=columns).switch(), []

    def hook(number, name, send):
        if number == write:
            theirs.append(commit_without_lock(subject.spec, subject.identifier))
        return send()

    with around_writes(hook), pytest.raises(LostRaceError):
        subject.restore()
    assert [subject.name_switch.holder().pointer] == theirs


def test_a_restore_that_nothing_protects_is_refused_before_it_changes_a_partition(make):
    subject = make(**PARTITIONED).switch()
    pointer = commit_without_lock(subject.spec, subject.identifier, {"engine.hive.lock-enabled": "false"})
    with ignoring_pointers(), pytest.raises(RefusedError, match="take no lock"):
        subject.restore(subject.written_back("a", "1", "24"))
    assert (subject.name_switch.holder().pointer, subject.name_switch.refresh(subject.saved)) == (
        pointer,
        subject.saved,
    )


@pytest.mark.parametrize("writes", [1, 3])
def test_a_restore_leaves_no_empty_pointer(make, writes):
    subject = make().switch()
    if killed_after(writes, subject.restore):
        subject.name_switch.mend_old_entry(subject.saved)
    assert "metadata_location" not in entry_of(subject.spec, subject.identifier).parameters
