"""What a cutover does to those who use a table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """From the mildest to the gravest."""

    FINE = "fine"
    NEEDS_SETTING = "needs-setting"  # and fails loudly until it has it
    FAILS = "fails-loudly"
    UNKNOWN = "unknown"
    CHANGES = "changes-meaning"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)

    @property
    def is_unsafe(self) -> bool:
        return self in (Verdict.UNKNOWN, Verdict.CHANGES)


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.rank, default=Verdict.FINE)


@dataclass(frozen=True)
class Effect:
    """One thing that happens to a statement."""

    verdict: Verdict
    why: str
    instead: str | None = None  # the statement to use
    settings: tuple[str, ...] = ()
    statement: str = ""


@dataclass(frozen=True)
class JobImpact:
    """A job that uses the table, and what happens to it."""

    name: str
    engine: str  # spark, trino, athena, or sql where a file does not say
    verdict: Verdict
    owner: str | None
    last_run: str | None
    origin: str  # the file that shows it
    reads: bool
    writes: bool
    through: tuple[str, ...]  # the views and paths by which it reaches the table
    effects: tuple[Effect, ...]  # the gravest first


@dataclass(frozen=True)
class ColumnChange:
    """A column before and after the cutover."""

    name: str
    before: dict[str, str]  # its type, by engine; empty for a new column
    after: dict[str, str]  # empty for one that is left out
    effect: str | None = None


@dataclass(frozen=True)
class ViewImpact:
    """A view that reads the table, and what happens to it."""

    name: str
    dialect: str
    depth: int  # 1 if it names the table itself
    verdict: Verdict
    why: str


@dataclass(frozen=True)
class Unread:
    """A part of a workload, or of a catalog, that could not be read."""

    place: str
    why: str


@dataclass(frozen=True)
class TableImpact:
    """What one table's cutover does to its users."""

    source: str
    dangers: tuple[str, ...] = ()  # how a job could change its meaning, from the table alone
    columns: tuple[ColumnChange, ...] = ()
    statements: tuple[Effect, ...] = ()  # what changes for any job
    views: tuple[ViewImpact, ...] = ()
    settings: dict[str, tuple[str, ...]] | None = None  # by engine
    jobs: tuple[JobImpact, ...] | None = None  # None without a workload
    unread: tuple[Unread, ...] = ()  # what may hide a job of this table
    verdict: Verdict = Verdict.UNKNOWN
    wave: int = 3  # 1 can switch now, 2 once its jobs are set up, and 3 needs a decision
    error: str | None = None


@dataclass(frozen=True)
class WorkloadSummary:
    """How much of the workload was read."""

    paths: tuple[str, ...]
    files: int
    jobs: int
    statements: int
    unread: tuple[Unread, ...]


@dataclass(frozen=True)
class Impact:
    """The impact on each table, the readiest first."""

    tables: tuple[TableImpact, ...]
    workload: WorkloadSummary | None = None


def readiness(table: TableImpact) -> tuple[int, int, str]:
    return table.wave, table.verdict.rank, table.source
