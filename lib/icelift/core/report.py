"""The result of a command, as Python values and as JSON."""

from __future__ import annotations

import json
import threading
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any, ClassVar, Protocol

from icelift.core.findings import Finding
from icelift.core.quoting import printable_json
from icelift.core.redaction import redact
from icelift.core.results.aws import AthenaComparison, Eligibility, Migration, Optimizer
from icelift.core.results.estate import Assessment, TableOutcome
from icelift.core.results.impact import Impact, readiness
from icelift.core.results.maintenance import Advice, Difference, Setting, StepResult, TableHealth
from icelift.core.results.shadow import Batch, BranchStatus, ShadowStatus
from icelift.core.results.verification import Expectation, Profile, Reconciliation

REPORT_VERSION = 1
_ABSORBING = threading.Lock()


@dataclass(frozen=True)
class Amount:
    files: int = 0
    bytes: int = 0
    rows: int = 0

    def __add__(self, other: Amount) -> Amount:
        return Amount(self.files + other.files, self.bytes + other.bytes, self.rows + other.rows)

    def __sub__(self, other: Amount) -> Amount:
        return Amount(self.files - other.files, self.bytes - other.bytes, self.rows - other.rows)


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str
    required: bool


@dataclass(frozen=True)
class PlanSummary:
    strategy: str
    reason: str
    schema: tuple[ColumnSummary, ...]
    partition_by: tuple[str, ...]
    sort_by: tuple[str, ...]
    location: str | None
    register: Amount
    rewrite: Amount
    skip: Amount
    source_version: int | None = None
    remove: Amount = Amount()  # the table's data files that leave it
    reread: Amount = Amount()  # unchanged source files that are written again, among those above
    rebuilt_partitions: int = 0


@dataclass(frozen=True)
class Verification:
    level: str
    passed: bool
    files_checked: int = 0
    rows_compared: int = 0
    partitions_compared: int = 0
    probes: int = 0
    source_readers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lag:
    """How the source differs now from the files that were last migrated."""

    new_files: int = 0
    new_bytes: int = 0
    changed_files: int = 0
    removed_files: int = 0
    changed_bytes: int = 0
    removed_bytes: int = 0

    def __add__(self, other: Lag) -> Lag:
        return Lag(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return f"{self.new_files:,} new, {self.changed_files:,} changed and {self.removed_files:,} removed files"


@dataclass(frozen=True)
class Step:
    """One publication in the table's history."""

    command: str
    at: str
    by: str
    snapshot_id: int
    verification: str | None
    files: int
    rows: int
    removed_files: int = 0


@dataclass(frozen=True)
class Switch:
    """A cutover."""

    table: str  # the table of record from then on
    method: str
    at: str | None = None
    pause_seconds: float | None = None
    consumers: str | None = None  # what let a same-name switch through


@dataclass(frozen=True)
class WayBack:
    """What a rollback does."""

    action: str  # drop, take-back, restore, write-back, discard, give-up, or none if it was done before
    partitions: int = 0
    rows: int = 0
    location: str | None = None  # of the rows that were written back


@dataclass(frozen=True)
class TableStatus:
    phase: str
    strategy: str
    sources: tuple[str, ...]
    location: str
    ledger: str
    registered: Amount
    rewritten: Amount
    fully_verified: bool
    history: tuple[Step, ...]
    last_verification: Step | None = None
    changed_since_verified: bool = False


class HtmlRenderer(Protocol):
    """Gives a whole page, or a fragment for a notebook."""

    def __call__(self, report: Report, *, whole_page: bool) -> str: ...


@dataclass
class Report:
    """Filled in as a command runs, so that a failure still reports all that was learned before it."""

    html_renderer: ClassVar[HtmlRenderer]  # set by `icelift` as it is imported, since rendering lies above this layer

    command: str
    status: str = "ok"
    exit_code: int = 0
    error: str | None = None
    source: str | None = None
    source_folders: list[str] = field(default_factory=list)
    target: str | None = None
    metadata_location: str | None = None
    snapshot_id: int | None = None
    committed: bool = False
    findings: list[Finding] = field(default_factory=list)
    plan: PlanSummary | None = None
    verification: Verification | None = None
    lag: Lag | None = None
    table: TableStatus | None = None
    dry_run: bool = False
    cutover: Switch | None = None
    rollback: WayBack | None = None
    deleted: Amount | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    reconciliation: Reconciliation | None = None
    profile: Profile | None = None
    expectations: tuple[Expectation, ...] | None = None
    shadow: ShadowStatus | None = None
    batch: Batch | None = None
    branch: BranchStatus | None = None
    evolution: tuple[Difference, ...] | None = None
    health: tuple[TableHealth, ...] | None = None
    maintenance: list[StepResult] | None = None
    policy: tuple[Setting, ...] | None = None
    advice: Advice | None = None
    assessment: Assessment | None = None
    impact: Impact | None = None
    estate: tuple[TableOutcome, ...] | None = None
    request: dict[str, Any] | None = None
    eligibility: Eligibility | None = None
    migrations: tuple[Migration, ...] | None = None
    iam: dict[str, dict[str, Any]] | None = None
    athena: AthenaComparison | None = None
    optimizers: tuple[Optimizer, ...] | None = None

    def add(self, *findings: Finding) -> None:
        safe = (replace(finding, message=redact(finding.message)) for finding in findings)
        self.findings.extend(finding for finding in dict.fromkeys(safe) if finding not in self.findings)

    def absorb(self, other: Report) -> None:
        """What one table's report adds to an estate's. Tables finish on several threads."""
        with _ABSORBING:
            self.committed |= other.committed
            self.source_folders += other.source_folders
            if other.impact:
                tables = (*(self.impact.tables if self.impact else ()), *other.impact.tables)
                self.impact = replace(other.impact, tables=tuple(sorted(tables, key=readiness)))
            if other.health:
                self.health = (*(self.health or ()), *other.health)
            if other.maintenance:
                self.maintenance = [*(self.maintenance or ()), *other.maintenance]

    def fail(self, status: str, exit_code: int, error: str) -> None:
        self.status, self.exit_code, self.error = status, exit_code, redact(error)
        self.source = self.source and redact(self.source)

    def to_dict(self) -> dict[str, Any]:
        findings = [finding.to_dict() for finding in self.findings]
        return {"version": REPORT_VERSION, **asdict(self), "findings": findings}

    def to_json(self) -> str:
        return printable_json(json.dumps(self.to_dict(), indent=2, ensure_ascii=False)) + "\n"

    def to_html(self) -> str:
        """One page that needs no other file."""
        return Report.html_renderer(self, whole_page=True)

    def _repr_html_(self) -> str:
        return Report.html_renderer(self, whole_page=False)
