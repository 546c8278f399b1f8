"""What is special to switching a name in Glue."""

import json
from dataclasses import replace

import pytest

from icelift.core.errors import LostRaceError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code
from icelift.switching import glue_indexes
from icelift.switching.board import switchboard
from support.catalog_writes import around_writes
from support.servers.proxy import proxy
from support.switching import PARTITIONED, first_doing, killed_after, rejecting

pytestmark = pytest.mark.parametrize("tables", ["glue"], indirect=True)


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


def test_an_index_that_was_not_saved_is_not_deleted(make):
    subject = make(**PARTITIONED)
    subject.add_index("late")
    with pytest.raises(LostRaceError):
        subject.switch()
    assert subject.indexes() == ["late"]


def test_the_wait_for_an_index_is_bounded_and_the_index_can_be_put_back(make, monkeypatch):
    subject = make(indexes=["i"], **PARTITIONED)
    monkeypatch.setattr(glue_indexes, "_WAIT_SECONDS", 0)
    with pytest.raises(RetryableError, match="still deleting the partition index i"):
        subject.switch()
    for _ in range(2):
        subject.board.restore_indexes(subject.saved)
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
    assert (subject.board.holder().pointer, subject.entry().keys) == (subject.pointer, ())
    with rejecting("UpdateTable"):
        subject.restore(recreate=True)
    subject.check_holds(subject.saved)


def test_a_rejected_creation_puts_the_old_entry_back(make):
    subject = make(indexes=["i"], **PARTITIONED)
    with rejecting("CreateTable", only=1), pytest.raises(RefusedError, match="would not create"):
        subject.switch(recreate=True)
    subject.check_holds(subject.saved)

    with rejecting("CreateTable", only=1):
        assert killed_after(2, lambda: subject.switch(recreate=True))
    assert subject.board.refresh(subject.saved) == subject.saved  # not the entry that has no partitions yet
    assert subject.switch(recreate=True).board.holder().pointer == subject.pointer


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
    assert subject.board.holder().pointer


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
