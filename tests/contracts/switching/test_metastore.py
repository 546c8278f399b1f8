"""What is special to switching a name in a Thrift metastore."""

from dataclasses import replace

import pytest
from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from thrift.transport.TTransport import TTransportException

from icelift.catalogs.opening import open_declared
from icelift.core.errors import RefusedError, RetryableError, UsageError
from icelift.switching.board import switchboard
from support.catalog_writes import around_writes
from support.hive_tables import STORED
from support.switching import COLUMNS, PARTITIONED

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
    pointer = subject.board.holder().pointer
    assert pointer == f"{subject.pointer}.next"

    def hook(number, name, send):
        assert subject.board.holder().pointer == pointer
        return send()

    with around_writes(hook) as writes:
        subject.restore()
    assert len(writes) == 3  # the refused one, one that leaves the table Iceberg, and the last
    subject.check_holds(subject.saved)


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
