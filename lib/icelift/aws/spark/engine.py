"""The commands of `aws migration`, carried out on Spark. Each may be run again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from icelift.aws.options import StepOptions, wrong_state
from icelift.aws.request import ENCRYPTION, REPORTS, REVIEW, MigrationRequest
from icelift.aws.spark import settings
from icelift.aws.spark.records import Record, Records, new_migration
from icelift.aws.spark.run import MigrationRun, publication_of
from icelift.aws.spark.settings import Destination
from icelift.aws.spark.table_bucket import TableBucket
from icelift.catalogs import creation
from icelift.catalogs.placeholder import is_placeholder
from icelift.catalogs.target import Target
from icelift.core.errors import LostRaceError, RefusedError, UsageError
from icelift.core.findings import Code, fault, warning
from icelift.core.options import Options, parse_options
from icelift.core.results.aws import ENDED, PENDING_REVIEW, Migration
from icelift.migration.preparation import prepare
from icelift.migration.source_comparison import prove_equal
from icelift.state.context import Context
from icelift.state.locate import require_table
from icelift.state.model import State, read_state
from icelift.storage import Stores
from icelift.storage.aws_settings import aws_settings
from icelift.storage.s3_paths import is_s3
from icelift.switchover import cutover


@dataclass(frozen=True)
class SparkEngine:
    """Carries a request out with icelift's own pipeline, into any catalog."""

    context: Context
    request: MigrationRequest
    source: str
    step_options: StepOptions
    options: Options
    target: Target
    out: str | None = None  # in place of the request's report bucket

    @cached_property
    def _records(self) -> Records:
        self.context.admit([self.target.state_folder], {})
        return Records(self.context.stores, self.target.state_folder)

    def start(self) -> None:
        latest, state = next(iter(self._records.all()), None), self._state()
        if latest and self._is_open(latest):
            self._resume(latest)
        elif state and latest:
            self._check_same(self._first(), "The table exists already. Choose another name for other settings.")
            self._show(latest)
        elif (table := self.target.load()) and not is_placeholder(table):
            message = f"{self.target} exists already, and no request made it. Choose another name."
            raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
        elif self.context.controls.dry_run:
            target, options = self._set_up(self._draft("start", latest, None))
            prepare(self.context, "ctas", self.source, target, options)
        else:
            self._set_up(record := self._draft("start", latest, None))
            if table and not (latest and latest.request == self.request.document):
                with self.target.explaining():  # it may have been made with another encryption
                    creation.discard(self.target, table.metadata.table_uuid)
            self._begin(record)

    def sync(self) -> None:
        latest, state = self._chosen(), self._state()
        if latest.migration.state not in ENDED and latest.migration.type == "sync":
            self._resume(latest)
            return
        if latest.migration.state not in ENDED or state is None:
            raise wrong_state(latest.migration, "A sync needs a start that has succeeded.")
        if state.is_record(str(self.target)):
            raise wrong_state(latest.migration, "The table has been completed, and takes no more syncs.")
        self._check_same(self._first(), "A sync keeps the settings of the start, so restore those in the file.")
        self._begin(self._draft("sync", latest, state))

    def status(self) -> None:
        chosen = self._chosen()
        self._show(chosen, [record.migration for record in self._records.all() if record.number != chosen.number])
        if chosen.migration.state == "failed":
            message = f"The migration {chosen.migration.id} failed: {chosen.migration.failure_detail}"
            self.context.reporter.add(warning(Code.MIGRATION_FAILED, message))

    def approve(self) -> None:
        record = self._chosen()
        if record.migration.state == "succeeded":
            self._show(record)
        elif record.reviewed and self._is_open(record):
            self._check_same(record, "Restore the file, or cancel and make a new plan.")
            self._run(replace(record, approved=True))
        else:
            raise wrong_state(record.migration, "Only a plan that waits for its review can be approved.")

    def cancel(self) -> None:
        record = self._chosen()
        if record.migration.state in ("succeeded", "failed"):
            raise wrong_state(record.migration, "It has ended, so there is nothing to cancel.")
        if not self._records.decide(record, "cancel"):
            advice = f"It is being published. If its run was killed, aws migration {record.migration.type} finishes it."
            raise wrong_state(record.migration, advice)
        self._records.save(record := record.with_(state="cancelled"))
        self._show(record)

    def complete(self) -> None:
        latest, context = self._chosen(), self.context
        if latest.migration.state not in ENDED or self._state() is None:
            raise wrong_state(latest.migration, "Only a migration that has ended, and has a table, can be completed.")
        found, proof = require_table(context, self.target), None
        if not found.is_record:
            context.controls.confirm("Completing ends all syncs of the table.")
            advice = " Nothing was completed. aws migration sync follows the source."
            tracked, request = found.state.tracked_source(self.source), MigrationRequest(self._first().request)
            proof = prove_equal(
                context, found.table, self.source, tracked, self.options, advice, takes_all=request.takes_all
            )
        if not context.controls.dry_run:
            self._set_up(self._first())
            context.controls = replace(context.controls, method="mark")
            cutover.cutover(context, replace(self.target, config=context.config), self.options)
            context.reporter.show(proof)
        self._show(latest)

    def _is_open(self, record: Record) -> bool:
        """A start that is marked as failed, and has yet made the table, still lacks its last steps."""
        if (record.migration.type, record.migration.state) == ("start", "failed"):
            return publication_of(record, self._records, self.target) is not None
        return record.migration.state not in ENDED

    def _state(self) -> State | None:
        table = self.target.load()
        return read_state(table.metadata.properties, str(self.target)) if table and not is_placeholder(table) else None

    def _chosen(self) -> Record:
        wanted, records = self.step_options.migration_id, self._records.all()
        if (record := next((one for one in records if wanted in (None, one.migration.id)), None)) is None:
            raise UsageError(
                f"{self.target.state_folder} records no migration {f'{wanted} ' if wanted else ''}into {self.target}. "
                "Run aws migration start, or give the --target and --state that it had."
            )
        if record.source != self.source:
            message = f"{self.target} is migrated from {record.source}, and not {self.source}. Give that source."
            raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
        self.context.reporter.show_all(Migration, (record.migration,))
        return record

    def _first(self) -> Record:
        """The start that made the table."""
        return next(record for record in self._records.all() if record.migration.type == "start")

    def _check_same(self, record: Record, advice: str) -> None:
        def essence(document: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in document.items() if key not in ("roleARN", REVIEW, "migrationOutput")}

        if essence(record.request) != essence(self.request.document) or record.source != self.source:
            message = f"The migration {record.migration.id} was started with another request or source. {advice}"
            raise RefusedError.because(fault(Code.OPTIONS_CHANGED, message))

    def _show(self, record: Record, others: Sequence[Migration] = ()) -> None:
        state = self._state()
        is_completed = bool(state and state.is_record(str(self.target)))
        self.context.reporter.show_all(Migration, (replace(record.migration, completed=is_completed), *others))

    def _resume(self, record: Record) -> None:
        self._check_same(record, "Restore the file, or cancel that migration first.")
        if record.migration.state == PENDING_REVIEW or self.context.controls.dry_run:
            self._show(record)
        else:
            self._run(record)

    def _draft(self, kind: str, latest: Record | None, state: State | None) -> Record:
        first = self._first() if state else None
        return Record(
            new_migration(kind),
            latest.number + 1 if latest else 1,
            self.request.document,
            self.source,
            {report: self.request.report_folder(report, self.out) for report in REPORTS},
            state.snapshot_id if state else None,
            {"nanoseconds": "truncate"} if self.options.truncate_nanoseconds else {},
            location=self.target.location,
            ignored=first.ignored if first else self.step_options.ignored,
            requires_kms=self.step_options.requires_kms or bool(first and first.requires_kms),
        )

    def _begin(self, record: Record) -> None:
        if not self._records.add(record):
            raise LostRaceError(f"Another migration into {self.target} has just begun. Run the command again.")
        self._run(record)

    def _run(self, record: Record) -> None:
        if self.target.location != record.location:
            if self.target.location:
                message = f"The migration {record.migration.id} was started with another --location. Cancel it first."
                raise RefusedError.because(fault(Code.OPTIONS_CHANGED, message))
            placed = self.context.engine.cleanup.enter_context(closing(replace(self.target, location=record.location)))
            replace(self, target=placed)._run(record)
            return
        request, plain = MigrationRequest(record.request), Stores.of(self.target.config.storage or self.target.storage)
        is_start = record.migration.type == "start"
        target, options = self._set_up(record)
        bucket = TableBucket(target, request) if self._destination.is_table_bucket and is_start else None
        if bucket and bucket.settings_at_creation:
            target = replace(target, creator=bucket.create)
        finish = bucket.configure_maintenance if bucket else lambda: None
        self.context.engine.cleanup.callback(target.close)
        MigrationRun(self.context, target, self._records, record, request, options, plain, finish).execute()

    @cached_property
    def _destination(self) -> Destination:
        target = self.target
        is_bucket = bool(target.spec and target.spec.kind == "s3tables")
        return Destination(is_bucket, target.capabilities, target.new_location, target.storage)

    def _set_up(self, record: Record) -> tuple[Target, Options]:
        """Gives the context the request's storage settings."""
        context, destination, plain, request = (
            self.context,
            self._destination,
            self.target,
            MigrationRequest(record.request),
        )
        ignored = settings.check_settings(request, destination, record.ignored)
        context.reporter.add(*ignored.values())
        if extra := settings.storage_of(request, destination, ignored):
            storage = (plain.config.storage or plain.storage) | extra
            context.config = plain.config.model_copy(update={"storage": storage})
        target = replace(plain, config=context.config)
        if record.requires_kms and not self._has_kms(target, request):
            message = f"The table would not be encrypted with KMS. Name a key in {ENCRYPTION}."
            raise RefusedError.because(fault(Code.SETTING_UNSUPPORTED, message))
        options = parse_options(settings.options_of(request, destination) | dict(record.options))
        truncates = options.truncate_nanoseconds or self.options.truncate_nanoseconds
        return target, replace(options, batch_size=self.options.batch_size, truncate_nanoseconds=truncates)

    def _has_kms(self, target: Target, request: MigrationRequest) -> bool:
        if self._destination.is_table_bucket:
            return (
                bool(request.kms_key) if request.get(ENCRYPTION) else TableBucket(target, request).has_kms_by_default()
            )
        is_ours_to_set = not self._destination.capabilities.chooses_location and is_s3(self._destination.location or "")
        return is_ours_to_set and (aws_settings(target.storage, "s3").encryption or "").startswith("aws:kms")
