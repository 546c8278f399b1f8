"""The managed engine, against a stand-in that holds each call to the service model."""

import json

import pyarrow as pa
import pytest

from icelift.aws import managed
from support.modelled import LOST
from support.patching import once_before
from support.s3_tables import KMS

THROTTLED, BROKEN = "TooManyRequestsException", "InternalServerErrorException"


@pytest.fixture
def service(account):
    account.table()
    return account.s3_tables


def states(result):
    return [(one["type"], one["state"]) for one in result["migrations"]]


def test_a_start_sends_the_file_and_follows_every_state(account, service, capsys):
    account.ask(destinationTable__tags={"team": "a b"}, destinationTable__encryptionConfiguration=KMS)
    assert account.migration("start", "--dry-run")["eligibility"]["eligible"]
    assert not service.migrations

    [migration] = account.migration("start")["migrations"]

    assert [given for name, given in service.calls if "Start" in name] == [json.loads(account.request.read_text())]
    assert (migration["state"], migration["objects_migrated"], migration["objects_scanned"]) == ("succeeded", 2, 3)
    assert migration["reports"]["objectMigrationReport"].startswith(f"s3://{account.name}/out/objectMigrationReport/")
    told = [
        line.split(": ")[1].rstrip(" .") for line in capsys.readouterr().err.splitlines() if migration["id"] in line
    ]
    assert told == ["new", "planning", "queued", "migrating, 2 objects", "succeeded"]
    assert states(account.migration("start")) == [("start", "succeeded")]
    assert service.count("StartTableMigration") == 1


def test_a_review_pauses_the_start_and_each_sync(account, service):
    account.ask(reviewMigrationPlan=True)
    for kind in ("start", "sync"):
        for _ in range(2):
            assert states(account.migration(kind)) == [(kind, "pendingReview")]
        assert "has ended" in account.migration("complete", "--yes", expect=3)["error"]
        for _ in range(2):
            assert states(account.migration("approve")) == [(kind, "succeeded")]
    assert (len(service.migrations), service.count("UpdateTableMigration")) == (2, 2)


def test_status_pages_past_empty_pages_to_the_end(account, service):
    assert "lists no migration" in account.migration("status", expect=2)["error"]
    first = account.migration("start")["migrations"][0]["id"]
    for _ in range(3):
        account.migration("sync")
    assert states(account.migration("status")) == [("sync", "succeeded")] * 3 + [("start", "succeeded")]
    assert account.migration("status", "--migration-id", first)["migrations"][0]["id"] == first
    account.migration("status", "--migration-id", "none-such", expect=2)


@pytest.mark.parametrize(("faults", "sent"), [([LOST], 1), ([THROTTLED] * 2, 3), ([BROKEN], 2), ([BROKEN, LOST], 2)])
def test_a_start_or_sync_is_sent_again_only_if_the_list_lacks_it(account, service, faults, sent):
    for number, kind in enumerate(("start", "sync"), 1):
        service.faults[call := f"{kind.title()}TableMigration"] += faults
        assert states(account.migration(kind)) == [(kind, "succeeded")]
        assert (service.count(call), len(service.migrations)) == (sent, number)


def test_a_start_that_never_gets_through_can_be_run_again(account, service):
    service.faults["StartTableMigration"] += [BROKEN] * 5
    assert "looks before it starts" in account.migration("start", expect=4)["error"]
    assert states(account.migration("start")) == [("start", "succeeded")]


@pytest.mark.parametrize(
    ("call", "step"),
    [("ListTableMigrations", "status"), ("GetTableMigration", "status"), ("UpdateTableMigration", "approve")],
)
def test_throttling_is_waited_out_and_denial_names_the_action(account, service, call, step, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    account.ask(reviewMigrationPlan=True)
    account.migration("start")
    service.faults[call] += ["AccessDeniedException", *[THROTTLED] * 3, THROTTLED, BROKEN]
    assert f"s3tables:{call}" in account.migration(step, expect=2)["error"]
    assert "busy" in account.migration(step, expect=4)["error"]
    account.migration(step)
    assert not service.faults[call]


@pytest.mark.parametrize(
    ("fault", "code"), [("ForbiddenException", 2), ("BadRequestException", 2), ("ConflictException", 3)]
)
def test_a_start_or_sync_that_is_refused_is_not_sent_again(account, service, fault, code):
    for kind in ("start", "sync"):
        service.faults[call := f"{kind.title()}TableMigration"].append(fault)
        assert call in account.migration(kind, expect=code)["error"]
        assert service.count(call) == 1
        account.migration(kind)


def test_every_failure_code_of_the_model_is_explained(account, service):
    reply = service.model.operation_model("GetTableMigration").output_shape
    exits = {}
    for code in reply.members["failureReason"].members["code"].enum:
        service.tables.clear()
        service.fails = "planning", code
        exits[code] = 4 if code == "internalError" else 3 if code.endswith("Report") or code[:9] == "sourceNot" else 2
        error = account.migration("start", expect=exits[code])["error"]
        assert f"({code}: as was arranged)" in error
        assert "does not know" not in error
        assert "delete the table" in error
    assert len(exits) == 10
    assert "delete the table" in account.migration("sync", expect=3)["error"]
    assert "migration-failed" in account.migration("status").codes


def test_a_sync_takes_up_a_migration_that_failed_midway(account, service):
    service.fails = "migrating", "objectMigrationReport"
    failure = account.migration("start", expect=3)
    assert failure.finding("migration-failed")["file"] == failure["migrations"][0]["reports"]["objectMigrationReport"]
    assert "sync takes the work up again" in failure["error"]
    assert states(account.migration("sync")) == [("sync", "succeeded")]


def test_a_lost_reply_to_an_update_is_no_failure(account, service, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    account.ask(reviewMigrationPlan=True)
    for kind, step, end in (("start", "approve", "succeeded"), ("sync", "cancel", "cancelled")):
        account.migration(kind)
        service.faults["UpdateTableMigration"].append(LOST)
        assert states(account.migration(step)) == [(kind, end)]
    assert states(account.migration("cancel")) == [("sync", "cancelled")]
    assert "waits for its review" in account.migration("approve", expect=3)["error"]


def test_waiting_can_be_left_out_or_bounded(account, service):
    service.is_stuck = True
    assert states(account.migration("start", "--follow", "false")) == [("start", "new")]
    assert "still new" in account.migration("start", "--timeout", "0s", expect=4)["error"]
    assert states(account.migration("start", "--dry-run")) == [("start", "new")]
    assert "must wait" in account.migration("sync", expect=3)["error"]
    service.is_stuck = False
    assert states(account.migration("status", "--follow")) == [("start", "succeeded")]
    assert "nothing to cancel" in account.migration("cancel", expect=3)["error"]


def test_another_sources_migration_is_left_alone(account, service):
    account.ask(reviewMigrationPlan=True)
    account.migration("start")
    account.ask(source__glueTable__tableName="other")
    for step in ("start", "approve", "cancel", "sync"):
        assert "target-taken" in account.migration(step, expect=3).codes
    assert not service.count("UpdateTableMigration")


@pytest.mark.parametrize(
    ("started", "edited", "name"),
    [
        ({"dataMigration__migrationPolicies__incompatibleValuesPolicy": "setNull"}, {}, "incompatibleValuesPolicy"),
        ({}, {"destinationTable__encryptionConfiguration": KMS}, "encryptionConfiguration"),
    ],
)
def test_an_edit_that_the_service_would_ignore_is_refused(account, service, started, edited, name):
    account.ask(reviewMigrationPlan=True, **started)
    account.migration("start")
    account.ask(reviewMigrationPlan=True, **edited)
    for step in ("start", "approve", "sync", "complete"):
        assert name in account.migration(step, expect=3)["error"]
    assert states(account.migration("cancel")) == [("start", "cancelled")]


def test_files_in_no_partition_are_not_left_behind_by_complete(account, service):
    account.migration("start")
    table = account.lake.catalog()
    table.create_namespace("db")
    location = table.create_table("db.t", pa.schema({"id": pa.int64()})).metadata_location
    service.tables["db", "t"] |= {"metadataLocation": location, "warehouseLocation": str(account.lake.warehouse)}
    account.put("t/p=3/late.parquet", {"id": [3]})
    assert "unregistered-folder" in account.migration("complete", "--yes", expect=3).codes
    assert not service.count("CompleteTableMigration")


def test_options_of_the_other_engine_are_refused(account):
    assert "--target is for --engine spark" in account.migration("start", target="db.t", expect=2)["error"]
    assert "--force is for" in account.migration("start", "--engine", "spark", "--force", expect=2)["error"]


@pytest.mark.extra
def test_complete_is_sent_only_after_every_row_has_proved_equal(account, spark, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    lake, service, ids = account.lake, account.s3_tables, [1, 3]
    lake.write("a.parquet", {"id": [1, 2]})
    account.glue.create(account.name, "t", lake.source, {"id": "bigint"})
    lake.catalog().create_namespace("db")
    table = lake.catalog().create_table("db.t", pa.schema({"id": pa.int64()}))
    table.append(pa.table({"id": [0]}))
    service.work = lambda: table.overwrite(pa.table({"id": ids})) or table.metadata_location
    account.migration("start", "--force")

    assert "--yes" in account.migration("complete", expect=3)["error"]
    assert "Nothing was completed" in account.migration("complete", "--yes", expect=1)["error"]
    ids[1] = 2
    account.migration("sync")
    assert account.migration("complete", "--dry-run")["verification"]["passed"]
    once_before(monkeypatch, managed, "prove_equal", lambda: service.tables["db", "t"].update(versionToken="later"))
    assert "changed while" in account.migration("complete", "--yes", expect=4)["error"]
    assert not service.count("CompleteTableMigration")

    service.faults["CompleteTableMigration"] += [THROTTLED, LOST]
    result = account.migration("complete", "--yes")
    assert (result["verification"]["level"], result["migrations"][0]["completed"]) == ("full", True)
    assert account.migration("complete", "--yes")["verification"] is None
    assert account.migration("status")["migrations"][0]["completed"]
    assert "no more syncs" in account.migration("sync", expect=3)["error"]
