"""The tools. None takes SQL or a command, shows a row's values, or writes a file that the agent names."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from icelift.api import assessing, consumers, migrating, permissions, running, upkeep
from icelift.core.errors import UsageError
from icelift.core.inventory import rows_of
from icelift.core.options import Char, Codec, Level, Strategy, Timestamps
from icelift.core.read_options import Calendar, CrawlerSettings, MatchColumns, NullFolders, ReadArguments
from icelift.core.report import Report
from icelift.mcp.plans import Plans, Shown
from icelift.state.context import Context
from icelift.state.locate import find_table

Answer = dict[str, Any]
_Source = Annotated[str, Field(description="A folder of Parquet files, a Delta table's folder, or catalog.db.table.")]
_Target = Annotated[str, Field(description="The Iceberg table: catalog.db.table, or db.table in the embedded catalog.")]
_MIGRATIONS = {"snapshot": migrating.snapshot, "add-files": migrating.add_files, "ctas": migrating.ctas}


class PlanOptions(BaseModel):
    """Each is the command-line flag of the same name."""

    model_config = ConfigDict(extra="forbid")

    partition_by: str | None = Field(None, description='"day(ts), bucket(16, id)", or none.')
    sort_by: str | None = Field(None, description='"user_id, ts desc"')
    partition_types: str | None = Field(None, description='"month int, zip string"')
    partition_filter: str | None = Field(None, description='"dt >= 2026-01-01", for add-files.')
    cast: str | None = Field(None, description='"id long, price decimal(12,2)"')
    rename: str | None = Field(None, description='"old=new", for ctas.')
    drop: str | None = Field(None, description="Columns to leave out. This loses data.")
    unmatched_fields: Literal["fail", "drop"] | None = Field(None, description="drop loses data.")
    incompatible_values: Literal["fail", "set-null"] | None = Field(None, description="set-null loses data.")
    nanoseconds: Literal["fail", "truncate"] | None = Field(None, description="truncate loses digits.")
    source_timezone: str | None = None
    timestamps: Timestamps | None = Field(None, description="local gives a Hive timestamp no zone.")
    char: Char | None = Field(None, description="trim takes the padding off CHAR values.")
    exclude: str | None = Field(None, description='"*.csv, backup/**". The rows of these files are left out.')
    calendar: Calendar | None = None
    match_columns: MatchColumns | None = None
    null_folders: NullFolders | None = None
    crawler_settings: CrawlerSettings | None = None
    codec: Codec | None = None
    target_file_size: str | None = None
    max_rewrite: str | None = None


@dataclass(frozen=True)
class Tools:
    settings: Mapping[str, Any]  # the server's, which no call can change
    allows_changes: bool
    _plans: Plans = field(default_factory=Plans)

    def assess(
        self,
        source: Annotated[str, Field(description="Catalogs, databases (catalog.db) or prefixes, with commas between.")],
        quick: Annotated[bool, Field(description="Read only some footers of each table.")] = True,
    ) -> Answer:
        """Class and price every table under a source, with the strategy that fits each and what stands in its way."""
        with tempfile.TemporaryDirectory() as folder:
            report = assessing.assess(source, quick=quick, out=folder, **self.settings)
        assert report.assessment
        return answer_of(replace(report, assessment=replace(report.assessment, estate_file=None, html_file=None)))

    def impact(
        self,
        source: Annotated[str, Field(description="Tables, databases (catalog.db) or prefixes, with commas between.")],
        workload: Annotated[str | None, Field(description="Spark event logs, SQL or query history, as paths.")] = None,
        timestamps: Literal["instant", "local"] = "instant",
        char: Literal["keep", "trim"] = "keep",
    ) -> Answer:
        """Show which jobs, views and types a cutover would change, with the setting or statement that mends each."""
        given: dict[str, Any] = {"workload": workload, "timestamps": timestamps, "char": char, **self.settings}
        return answer_of(consumers.impact(source, **given))

    def plan(
        self,
        source: _Source | None = None,
        target: _Target | None = None,
        strategy: Strategy | None = None,
        options: PlanOptions | None = None,
    ) -> Answer:
        """Show what a migration would do, and write nothing. With a target alone, show its next sync."""
        given = options.model_dump(exclude_none=True) if options else {}
        report = migrating.plan(source, target, strategy=strategy, **given, **self.settings)
        if not (self.allows_changes and target and report.plan):
            return answer_of(report)
        shown = Shown(source, target, given | {"strategy": strategy}, report, self._listing(report, given))
        return {"plan_id": self._plans.add(shown), **answer_of(report)}

    def _listing(self, plan: Report, given: Mapping[str, Any]) -> str:
        """A plan's figures do not show a file that was overwritten with as many rows."""
        digest = hashlib.sha256()

        def work(context: Context, target: Any, _: object) -> None:
            source = running.source_of(context)
            find_table(context, target)  # for what it has recorded about reading its source
            for file in rows_of(context.list_source(source).files, "path", "token"):
                digest.update(repr(file).encode())

        read = {key: given[key] for key in ReadArguments.__annotations__ if key in given}
        running.run("plan", plan.source, plan.target, {**self.settings, **read}, work)
        return digest.hexdigest()

    def status(self, target: _Target) -> Answer:
        """Show a migrated table's phase and history, and how far it lags behind its source."""
        return answer_of(migrating.status(target, **self.settings))

    def verify(self, target: _Target, source: _Source | None = None, level: Level = "full") -> Answer:
        """Compare a table with the files that it was migrated from, or with a source as it is now."""
        return answer_of(migrating.verify(target, source, verify=level, samples=0, **self.settings))

    def health(self, target: Annotated[str, Field(description="A table, a namespace or a catalog.")]) -> Answer:
        """Grade Iceberg tables from their metadata, and rank what to mend first."""
        return answer_of(upkeep.health(target, **self.settings))

    def policy(
        self,
        target: _Target | None = None,
        source: _Source | None = None,
        request: Annotated[str | None, Field(description="A StartTableMigration request file.")] = None,
        engine: Annotated[Literal["managed", "spark"] | None, Field(description="managed needs a request.")] = None,
        covers: list[Literal["cutover", "maintain", "finalize", "delete-source"]] | None = None,
    ) -> Answer:
        """With a source and a target, or a request: the IAM policies that the migration needs.

        With a target alone: the maintenance policy that applies to that table.
        """
        if source is None and request is None:
            if target is None:
                raise UsageError("policy needs a target, a source and a target, or a request.")
            return answer_of(upkeep.policy(target, **self.settings))
        given: dict[str, Any] = {"request": request, "engine": engine, "covers": covers, **self.settings}
        return answer_of(permissions.aws_policy(source, target, **given))

    def apply(
        self, plan_id: Annotated[str, Field(description="From plan, whose result the user has accepted.")]
    ) -> Answer:
        """Carry out a plan that was shown, with full verification. It never changes the source, nor cuts over."""
        shown = self._plans.take(plan_id)
        fresh = migrating.plan(shown.source, shown.target, **shown.options, **self.settings)
        shown.check_unchanged(fresh, self._listing(shown.report, shown.options))
        options: dict[str, Any] = {**shown.options, "samples": 0, **self.settings}
        del options["strategy"]
        if shown.source is None:
            return answer_of(migrating.sync(shown.target, **options))
        assert shown.report.plan
        return answer_of(_MIGRATIONS[shown.report.plan.strategy](shown.source, shown.target, **options))


def answer_of(report: Report) -> Answer:
    """Without the parts that the command left empty, which would only fill the agent's context."""
    return {key: value for key, value in report.to_dict().items() if value not in (None, [], {})}
