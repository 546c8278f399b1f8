"""The six migration calls of S3 Tables."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from datetime import UTC
from typing import Any

from botocore.exceptions import ClientError

from icelift.aws.clients import AWS_ERRORS, calling, client_for, has_code, unless_missing
from icelift.aws.request import REPORTS, REVIEW, MigrationRequest
from icelift.catalogs.config import Config
from icelift.catalogs.failures import Cause, cause_of, detail_of
from icelift.core.errors import OutcomeUnknownError, RefusedError
from icelift.core.findings import Code, fault
from icelift.core.redaction import redact_reply
from icelift.core.results.aws import Migration

Reply = Mapping[str, Any]
_ATTEMPTS = 5
FIRST_WAIT_SECONDS = 2.0  # for a migration that was accepted to show in the list


class Service:
    """The calls about one request's table."""

    def __init__(self, config: Config, request: MigrationRequest) -> None:
        self._request, region = request, request.table_bucket.region
        self._client = client_for("s3tables", config, region)
        self._once = client_for("s3tables", config, region, retries=False)

    def migrations(self) -> list[Migration]:
        """Those into the request's table, the newest first, without their figures."""
        pages = self._client.get_paginator("list_table_migrations").paginate(**self._request.destination)
        found = unless_missing("ListTableMigrations", lambda: list(pages))  # the preflight names what is missing
        return [migration_of(summary) for page in found or () for summary in page["migrations"]]

    def describe(self, migration_id: str) -> Reply:
        with calling("s3tables", "GetTableMigration"):
            reply: Reply = self._client.get_table_migration(migrationId=migration_id)
        return reply

    def table(self) -> Reply | None:
        reply: Reply | None = unless_missing("GetTable", lambda: self._client.get_table(**self._request.destination))
        return reply

    def encryption(self) -> Reply | None:
        """The table's."""
        reply = unless_missing(
            "GetTableEncryption", lambda: self._client.get_table_encryption(**self._request.destination)
        )
        return reply["encryptionConfiguration"] if reply else None

    def start(self) -> str:
        return self._begin("StartTableMigration", lambda: self._once.start_table_migration(**self._request.document))

    def sync(self, table_arn: str) -> str:
        own = {key: self._request.get(key) for key in ("roleARN", REVIEW, "migrationOutput")}
        return self._begin("SyncTableMigration", lambda: self._once.sync_table_migration(tableARN=table_arn, **own))

    def update(self, migration_id: str, state: str) -> str | None:
        """Gives the service's objection, if it has one. It may be to our own request, sent twice."""
        with calling("s3tables", "UpdateTableMigration"):
            return _objection(
                lambda: self._client.update_table_migration(migrationId=migration_id, requestedState=state)
            )

    def complete(self, table_arn: str) -> str | None:
        """As `update`."""
        with calling("s3tables", "CompleteTableMigration"):
            return _objection(lambda: self._client.complete_table_migration(tableARN=table_arn))

    def _begin(self, action: str, call: Callable[[], Reply]) -> str:
        """These calls have no idempotency token, so one is sent again only after the list shows that it was lost."""
        known, in_doubt = {migration.id for migration in self.migrations()}, False
        for attempt in range(_ATTEMPTS):
            with calling("s3tables", action):
                try:
                    return str(call()["migrationId"])
                except AWS_ERRORS as error:
                    is_conflict, last = has_code(error, "ConflictException"), detail_of(error)
                    if is_conflict and not in_doubt:
                        message = f"S3 Tables refused {action}: {last}. aws migration status shows what is under way."
                        raise RefusedError.because(fault(Code.TARGET_TAKEN, message)) from error
                    if not is_conflict and cause_of(error) is not Cause.FAILED:
                        raise
                    in_doubt |= not has_code(error, "TooManyRequestsException")
            time.sleep(FIRST_WAIT_SECONDS * 2**attempt)
            if in_doubt and (new := [one.id for one in self.migrations() if one.id not in known]):
                return new[-1]
        raise OutcomeUnknownError(
            f"S3 Tables did not accept {action} in {_ATTEMPTS} tries ({last}), and lists no new migration. "
            "Run the command again: it looks before it starts."
        )


def _objection(call: Callable[[], object]) -> str | None:
    try:
        call()
    except ClientError as error:
        if has_code(error, "ConflictException", "BadRequestException"):
            return detail_of(error)
        raise
    return None


def migration_of(reply: Reply) -> Migration:
    planning, moved, failure = (reply.get(key, {}) for key in ("planningStats", "migrationStats", "failureReason"))
    output = reply.get("migrationOutput", {})
    bucket = output.get("bucket", "").rpartition(":")[2]
    return Migration(
        engine="managed",
        id=reply["migrationId"],
        type=reply["type"],
        state=reply["state"],
        created_at=reply["createdAt"].astimezone(UTC).isoformat(timespec="seconds"),
        updated_at=reply["stateUpdatedAt"].astimezone(UTC).isoformat(timespec="seconds"),
        table_arn=reply.get("tableARN"),
        has_valid_plan=reply.get("hasValidPlan"),
        failure_code=failure.get("code"),
        failure_detail=failure.get("detail") and redact_reply(failure["detail"]),
        objects_scanned=planning.get("objectsScanned"),
        objects_planned=planning.get("objectsPlanned"),
        objects_migrated=moved.get("objectsMigrated"),
        objects_failed=moved.get("objectsFailedMigration"),
        objects_pending=moved.get("objectsPendingMigration"),
        reports={name: f"s3://{bucket}/{key}" for name in REPORTS if (key := output.get(name, {}).get("key"))},
    )
