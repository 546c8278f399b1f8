"""The commands of `aws migration`, carried out by S3 Tables. Each may be run again."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from icelift.aws import preflight
from icelift.aws.managed.failures import failure_of, way_on
from icelift.aws.managed.service import Reply, Service, migration_of
from icelift.aws.options import StepOptions, wrong_state
from icelift.aws.request import (
    ENCRYPTION,
    FILE_SIZE,
    INCOMPATIBLE,
    MIN_SNAPSHOTS,
    SNAPSHOT_HOURS,
    UNMATCHED,
    MigrationRequest,
)
from icelift.core.errors import DataDiffersError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code, fault, warning
from icelift.core.options import Options, parse_options
from icelift.core.results.aws import ENDED, PENDING_REVIEW, Migration
from icelift.core.units import counted, format_duration
from icelift.migration.source_comparison import prove_equal
from icelift.state.context import Context

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 2.0, 30.0
_SHOWN_SETTINGS = (UNMATCHED, INCOMPATIBLE, FILE_SIZE, MIN_SNAPSHOTS, SNAPSHOT_HOURS)


@dataclass(frozen=True)
class ManagedEngine:
    """Hands a request to S3 Tables, and follows the migration."""

    context: Context
    request: MigrationRequest
    source: str
    step_options: StepOptions
    options: Options

    @cached_property
    def _service(self) -> Service:
        return Service(self.context.config, self.request)

    def start(self) -> None:
        latest = next(iter(self._service.migrations()), None)
        if latest and (latest.state not in ENDED or self._is_of_the_table(latest)):
            self._check_unedited(latest.id)
            if not self.context.controls.dry_run:
                self._follow(latest.id)
            return
        checks = preflight.Preflight(self.context, self.request.table_bucket, self.request)
        checked = checks.check_all(self.source, requires_kms=self.step_options.requires_kms)
        preflight.accept(self.context, checked, forced=self.context.controls.force)
        if not self.context.controls.dry_run:
            self._follow(self._service.start())

    def sync(self) -> None:
        history = self._history()
        latest = migration_of(self._check_unedited(history[0].id))
        if latest.state not in ENDED:
            if latest.type == "start":
                raise wrong_state(latest, "A sync must wait for its end. aws migration status --follow waits.")
            self._follow(latest.id)
            return
        table = self._table_of(latest)
        if self._is_completed(latest):
            raise wrong_state(latest, "The table has been completed, and takes no more syncs.")
        if not any(one.has_valid_plan for one in history if one.table_arn == latest.table_arn):
            raise wrong_state(latest, way_on(replace(latest, type="start")))
        self._follow(self._service.sync(table["tableARN"]))

    def status(self) -> None:
        history = self._history()
        chosen = self._look(self.step_options.migration_id or history[0].id)
        others = [one for one in history if one.id != chosen.id]
        self._show(chosen, others)
        if self.step_options.follows:
            chosen = self._follow(chosen.id, others=others)
        elif chosen.state == "failed":
            self.context.reporter.add(warning(Code.MIGRATION_FAILED, str(failure_of(chosen))))
        self._show(replace(chosen, completed=self._is_completed(chosen)), others)

    def approve(self) -> None:
        migration = migration_of(self._check_unedited(self.step_options.migration_id or self._history()[0].id))
        if migration.state == PENDING_REVIEW:
            if migration.has_valid_plan is False:
                raise wrong_state(migration, "Its plan is not valid. Read its reports, and cancel it.")
            objection = self._service.update(migration.id, "queued")
            if objection and (migration := self._look(migration.id)).state == PENDING_REVIEW:
                raise wrong_state(migration, f"S3 Tables refused to go on: {objection}.")
        elif migration.state not in ("queued", "migrating", "succeeded"):
            raise wrong_state(migration, "Only a plan that waits for its review can be approved.")
        self._follow(migration.id, leaving=PENDING_REVIEW)

    def cancel(self) -> None:
        migration = self._chosen()
        if migration.state in ("succeeded", "failed"):
            raise wrong_state(migration, "It has ended, so there is nothing to cancel.")
        if migration.state not in ("cancelling", "cancelled"):
            objection = self._service.update(migration.id, "cancelled")
            if objection and (migration := self._look(migration.id)).state not in ("cancelling", "cancelled"):
                raise wrong_state(migration, f"S3 Tables refused to cancel it: {objection}.")
        self._follow(migration.id, leaving=PENDING_REVIEW, expects_cancelled=True)

    def complete(self) -> None:
        reply = self._check_unedited(self._history()[0].id)
        migration, controls = migration_of(reply), self.context.controls
        if migration.state not in ENDED:
            raise wrong_state(migration, "Only a migration that has ended can be completed.")
        table = self._table_of(migration)
        if not self._is_completed(migration):
            controls.confirm("Completing ends all syncs of the table, and cannot be undone.")
            self._prove(reply, table)
            if controls.dry_run:
                return
            now, latest = self._table_of(migration), self._history()[0]
            if (latest.id, now["versionToken"]) != (migration.id, table["versionToken"]):
                raise RetryableError("The table was synced or changed while it was verified. Run the command again.")
            objection = self._service.complete(table["tableARN"])
            if objection and not self._is_completed(migration):
                raise wrong_state(migration, f"S3 Tables refused to complete it: {objection}.")
            self.context.reporter.committed()
        self._show(replace(migration, completed=True))

    def _prove(self, migration: Reply, table: Reply) -> None:
        """Our own full verification, under the policies that the service says it used."""
        if not (location := table.get("metadataLocation")):
            message = "The table has no metadata, so nothing was migrated into it. Run aws migration sync."
            raise DataDiffersError.because(fault(Code.TABLE_UNREADABLE, message))
        context, used = self.context, MigrationRequest(migration)
        context.admit([table["warehouseLocation"]], {})
        opened = context.open_metadata(location)
        context.reporter.table_at(location, opened.metadata.current_snapshot_id)
        allowed = parse_options(used.leniency)
        options = replace(
            self.options, drop_unmatched=allowed.drop_unmatched, null_incompatible=allowed.null_incompatible
        )
        advice = " Nothing was completed. aws migration sync follows new files."
        prove_equal(context, opened, self.source, None, options, advice, takes_all=used.takes_all)

    def _show(self, migration: Migration, others: Sequence[Migration] = ()) -> None:
        """At each look, so that a run that fails still reports the last state that it saw."""
        self.context.reporter.show_all(Migration, (migration, *others))

    def _history(self) -> list[Migration]:
        if history := self._service.migrations():
            return history
        raise UsageError(
            f"S3 Tables lists no migration into {self.request.target}. "
            "Run aws migration start, or pass --engine spark if that engine ran it."
        )

    def _chosen(self) -> Migration:
        return self._look(self.step_options.migration_id or self._history()[0].id)

    def _described(self, migration_id: str, others: Sequence[Migration] = ()) -> Reply:
        """Refuses a migration that is not the request's."""
        reply = self._service.describe(migration_id)
        self._show(migration_of(reply), others)
        theirs, ours = MigrationRequest(reply), self.request
        if any(reply[key] != value for key, value in ours.destination.items()):
            raise UsageError(
                f"The migration {migration_id} is into {reply['namespace']}.{reply['name']}. Check its id."
            )
        if (theirs.catalog_id, theirs.glue_table) != (ours.catalog_id, ours.glue_table):
            message = (
                f"The migration {migration_id} into {self.request.target} is from "
                f"{'.'.join(theirs.glue_table)}, and the request names another source. Check the request."
            )
            raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
        return reply

    def _check_unedited(self, migration_id: str) -> Reply:
        """The service keeps the settings of the start, whatever the file says by now. It shows only these."""
        reply, ours = self._described(migration_id), self.request
        edited = [setting for setting in _SHOWN_SETTINGS if MigrationRequest(reply).get(setting) != ours.get(setting)]
        wanted = ours.get(ENCRYPTION) or ({"sseAlgorithm": "aws:kms"} if self.step_options.requires_kms else {})
        if wanted and "tableARN" in reply and (used := self._service.encryption()):
            edited += [ENCRYPTION] * any(used.get(key) != value for key, value in wanted.items())
        if edited:
            message = (
                f"The migration {migration_id} was started with another {' and '.join(edited)}, and keeps that. "
                "Restore the request, or cancel the migration, delete its table and start again."
            )
            raise RefusedError.because(fault(Code.OPTIONS_CHANGED, message))
        return reply

    def _look(self, migration_id: str, others: Sequence[Migration] = ()) -> Migration:
        return migration_of(self._described(migration_id, others))

    def _is_of_the_table(self, migration: Migration) -> bool:
        """Migrations outlive their table, and another table may have taken its name."""
        table = self._service.table() if migration.table_arn else None
        return bool(table and table["tableARN"] == migration.table_arn)

    def _table_of(self, migration: Migration) -> Reply:
        table = self._service.table()
        if table is None or table["tableARN"] != migration.table_arn:
            raise wrong_state(migration, "It has no table. aws migration start begins anew.")
        return table

    def _is_completed(self, migration: Migration) -> bool:
        """The service manages a table until then."""
        table = self._service.table() if migration.state in ENDED else None
        return bool(table and table["tableARN"] == migration.table_arn and not table.get("managedByService"))

    def _follow(
        self,
        migration_id: str,
        *,
        leaving: str | None = None,
        expects_cancelled: bool = False,
        others: Sequence[Migration] = (),
    ) -> Migration:
        """Until it ends or waits for a review. Just after an update, it may still show the state it is `leaving`."""
        timeout, wait, state = self.step_options.timeout, FIRST_POLL_SECONDS, None
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            migration = self._look(migration_id, others)
            if migration.state != state:
                wait, state = FIRST_POLL_SECONDS, migration.state
                objects = f", {counted(count, 'object')}" if (count := migration.objects_pending) else ""
                self.context.engine.announce(f"Migration {migration.id}: {state}{objects}")
            if state == "failed":
                raise failure_of(migration)
            if state == "cancelled" and not expects_cancelled:
                raise wrong_state(migration, way_on(migration))
            if state in ENDED or (state == PENDING_REVIEW != leaving) or self.step_options.follows is False:
                return migration
            if (left := deadline - time.monotonic()) <= 0:
                raise RetryableError(
                    f"The migration {migration.id} is still {state} after {format_duration(timeout or 0)}, "
                    "and goes on. aws migration status --follow waits for it."
                )
            time.sleep(min(wait, left))
            wait = min(1.5 * wait, LONGEST_POLL_SECONDS)
