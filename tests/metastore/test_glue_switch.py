"""What is special to switching a name in Glue."""

import json
from dataclasses import replace

import pytest
from botocore.exceptions import ClientError
from pyiceberg.schema import Schema
from pyiceberg.types import IntegerType, NestedField, StructType

from icelift.core.errors import IceliftError, LostRaceError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code
from icelift.metastore import glue_indexes
from icelift.metastore.entry_changes import NewColumn, with_columns
from icelift.metastore.factory import open_switch
from icelift.metastore.partitions import record_write
from icelift.metastore.saved_entry import ENTRY_FORMAT
from support.catalog_writes import around_writes
from support.servers.proxy import proxy
from support.switching import PARTITIONED, first_doing, killed_after, killed_after_the_delete, rejecting

pytestmark = pytest.mark.parametrize("tables", ["glue"], indirect=True)
DENIED = "AccessDeniedException"


def test_glue_replaces_only_the_version_that_was_checked(make):
    subject = make(**PARTITIONED)
    with first_doing(lambda: subject.set_parameters(team="sales")), pytest.raises(LostRaceError):
        subject.switch()
    subject.saved = subject.name_switch.save()
    assert subject.saved.hive_table().parameter("team") == "sales"
    subject.switch()
    with first_doing(subject.commit), pytest.raises(LostRaceError):
        subject.restore()
    assert subject.iceberg().properties["written"] == "yes"


def test_an_index_that_was_not_saved_is_not_deleted(make):
    subject = make(**PARTITIONED)
    subject.add_index("late")
    with pytest.raises(LostRaceError):
        subject.switch()
    assert subject.indexes() == ["late"]


def test_the_wait_for_an_index_is_bounded_and_the_index_can_be_put_back(make, monkeypatch):
    subject = make(indexes=["i"], **PARTITIONED)
    monkeypatch.setattr(glue_indexes, "WAIT_SECONDS", 0)
    with pytest.raises(RetryableError, match="still deleting the partition index i"):
        subject.switch()
    for _ in range(2):
        subject.name_switch.mend_old_entry(subject.saved)
    subject.check_holds(subject.saved)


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
    assert (subject.name_switch.holder().pointer, subject.entry().keys) == (subject.pointer, ())
    with rejecting("UpdateTable"):
        subject.restore(recreate=True)
    subject.check_holds(subject.saved)


def refusing_after_the_delete(call, code="InvalidInputException", times=1):
    """As a Glue that passes the trial would."""
    seen = []

    def hook(number, name, send):
        seen.append(name)
        if name == call and "DeleteTable" in seen and seen[seen.index("DeleteTable") :].count(call) <= times:
            raise ClientError({"Error": {"Code": code, "Message": "No."}}, name)
        return send()

    return around_writes(hook)


@pytest.mark.parametrize(
    ("call", "code"),
    [("CreateTable", "InvalidInputException"), ("CreateTable", DENIED), ("BatchCreatePartition", DENIED)],
)
def test_nothing_is_deleted_that_could_not_be_created(make, call, code):
    subject = make(indexes=["i"], **PARTITIONED)
    with rejecting(call, code) as writes, pytest.raises((RefusedError, UsageError)):
        subject.switch(recreate=True)
    subject.check_holds(subject.saved)
    subject.switch()
    with rejecting(call, code) as later, pytest.raises((RefusedError, UsageError)):
        subject.restore(recreate=True)
    assert subject.iceberg().metadata_location == subject.pointer
    assert "DeleteTable" not in writes + later


@pytest.mark.parametrize("code", ["InvalidInputException", DENIED, "EntityNotFoundException", "ThrottlingException"])
def test_a_creation_that_fails_after_the_delete_puts_the_entry_back(make, code):
    subject = make(indexes=["i"], **PARTITIONED)
    with refusing_after_the_delete("CreateTable", code), pytest.raises(IceliftError):
        subject.switch(recreate=True)
    subject.check_holds(subject.saved)
    subject.switch(recreate=True)
    with refusing_after_the_delete("CreateTable", code), pytest.raises(IceliftError):
        subject.restore(recreate=True)
    assert subject.iceberg().metadata_location == subject.pointer
    subject.restore(recreate=True)
    subject.check_holds(subject.saved)


def test_an_entry_that_is_refused_its_partitions_gives_way_to_the_iceberg_one(make):
    subject = make(**PARTITIONED).switch()
    with refusing_after_the_delete("BatchCreatePartition"), pytest.raises(UsageError):
        subject.restore(recreate=True)
    assert subject.iceberg().metadata_location == subject.pointer


def test_a_rerun_that_is_rejected_after_a_kill_puts_the_entry_back(make):
    subject = make(indexes=["i"], **PARTITIONED)
    killed_after_the_delete(lambda: subject.switch(recreate=True))
    with rejecting("CreateTable", only=0):
        assert killed_after(1, lambda: subject.switch(recreate=True))
    assert subject.name_switch.refresh(subject.saved) == subject.saved  # not the entry that has no partitions yet
    with rejecting("CreateTable"), pytest.raises(RefusedError, match="would not create"):
        subject.switch(recreate=True)
    subject.check_holds(subject.saved)

    wanted = ENTRY_FORMAT.decode(ENTRY_FORMAT.encode(subject.switch().name_switch.displacing(subject.saved)), "entry")
    killed_after_the_delete(lambda: subject.restore(wanted, recreate=True))
    with rejecting("CreateTable", only=0), pytest.raises(RefusedError):
        subject.restore(wanted)
    assert subject.iceberg().metadata_location == subject.pointer


def test_a_name_that_can_be_given_no_entry_is_reported_and_mended_by_the_rerun(make):
    subject = make(**PARTITIONED)
    with refusing_after_the_delete("CreateTable", DENIED, 2), pytest.raises(UsageError, match="may be missing"):
        subject.switch(recreate=True)
    assert subject.switch(recreate=True).name_switch.holder().pointer == subject.pointer


def test_a_partition_that_came_after_the_saving_is_not_deleted(make):
    subject = make(**PARTITIONED)
    with first_doing(lambda: subject.tables.add_partitions(*subject.identifier, ["9"])), pytest.raises(LostRaceError):
        subject.switch(recreate=True)
    assert len(subject.partitions()) == 4


def in_registry(subject, **options):
    schema = subject.tables.link_to_registry(*subject.identifier, **options)
    subject.saved = subject.name_switch.save()
    assert all(part.keys() >= {"SchemaReference", "Columns"} for part in descriptors(subject.saved))
    return schema


def descriptors(saved):
    return [part["StorageDescriptor"] for part in (saved.table, *saved.partitions)]


@pytest.mark.parametrize("recreate", [False, True])
def test_a_table_of_the_schema_registry_is_switched_and_restored(make, recreate):
    subject = make(indexes=["i"], **PARTITIONED)
    in_registry(subject, by_version_id=recreate)
    wanted = subject.written_back("a", "1", "24")
    subject.switch(recreate=recreate).commit()
    subject.restore(wanted, recreate=recreate)
    subject.check_holds(wanted)
    assert descriptors(subject.name_switch.save()) == descriptors(wanted)
    assert subject.name_switch.losses(subject.saved) == []


def test_a_write_is_recorded_in_a_table_of_the_schema_registry(make):
    subject = make(parameters={"numRows": "3"}, **PARTITIONED)
    in_registry(subject)
    subject.set_parameters(team="sales")
    record_write(subject.spec, subject.identifier, {("4",): str(subject.root / "p=4")})
    assert subject.entry().parameters == {"EXTERNAL": "TRUE", "team": "sales"}
    assert [bool(part["SchemaReference"]) for part in descriptors(subject.name_switch.save())] == [True] * 5


@pytest.mark.parametrize("recreate", [False, True])
def test_a_table_whose_registered_schema_is_deleted_comes_back_with_its_columns(make, recreate):
    subject = make(**PARTITIONED)
    schema = in_registry(subject)
    subject.switch(recreate=recreate).tables.glue.delete_schema(SchemaId=schema)
    subject.restore(recreate=recreate)
    subject.check_holds(subject.saved)
    assert [finding.code for finding in subject.name_switch.losses(subject.saved)] == [Code.NOT_CARRIED_OVER]


def test_a_column_that_the_registry_lacks_is_not_lost(make):
    subject = make()
    in_registry(subject)
    saved, added = subject.saved, [NewColumn("more", "int", "integer")]
    subject.switch().restore(replace(saved, table=with_columns(saved.fields, saved.table, saved.hive_table(), added)))
    assert [column.name for column in subject.entry().descriptor.columns] == ["id", "name", "more"]
    assert subject.name_switch.losses(saved)


@pytest.mark.parametrize("recreate", [False, True])
def test_an_iceberg_entry_keeps_within_glues_limits(make, recreate):
    subject = make()
    wide = StructType(*(NestedField(10 + n, f"{n}{'x' * 2000}", IntegerType()) for n in range(70)))
    schema = Schema(
        NestedField(1, "\u00e9" * 200, IntegerType(), doc="\u4e16\n\uffff" * 200),
        NestedField(2, "wide", wide),
        NestedField(3, "odd", StructType(NestedField(4, "a\nb", IntegerType()))),
    )
    properties = {"comment": "\u4e16" * 2000, "\u00e9" * 200: "", "long": "\u00e9" * 300_000, "kept": "yes"}
    subject.metadata = subject.metadata.model_copy(update={"schemas": [schema], "properties": properties})
    entry = subject.switch(recreate=recreate).entry()
    assert [column.type for column in entry.descriptor.columns] == ["int", "string", "struct<a b:int>"]
    assert entry.parameter("kept") == "yes"


def test_many_partitions_go_in_batches(make):
    values = [str(value) for value in range(27)]
    subject = make(keys={"p": "int"}, partitions=values).switch()
    wanted = subject.written_back("a", values[:26], [*values[26:], *map(str, range(200, 301))])
    with around_writes(lambda number, name, send: send()) as writes:
        subject.restore(wanted)
    batches = ["BatchCreatePartition"] * 2 + ["BatchUpdatePartition"] + ["BatchDeletePartition"] * 2
    assert writes == ["UpdateTable", *batches, "UpdateTable"]
    assert subject.partitions() == wanted.hive_partitions()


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
    assert subject.name_switch.holder().pointer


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
        subject.name_switch = switch_behind(server, subject)
        assert subject.name_switch.refresh(subject.saved) == subject.saved
        subject.restore(wanted)
    subject.check_holds(wanted)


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
        subject.name_switch = switch_behind(server, subject)
        assert subject.switch().name_switch.holder().pointer == subject.pointer
        subject.restore(wanted)
    subject.check_holds(wanted)


def switch_behind(server, subject):
    properties = {**subject.spec.properties, "glue.endpoint": server.endpoint}
    return open_switch(replace(subject.spec, properties=properties), subject.identifier)
