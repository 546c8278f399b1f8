"""What assess and the commands over an estate report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from icelift.core.findings import Finding
from icelift.core.results.aws import Eligibility
from icelift.core.results.migration import Amount, Lag

Complexity = Literal["simple", "medium", "complex"]
# The most pressing first.
DECISION_TOPICS = ("refused", "shared-location", "left-out", "subfolders", "warnings", "views", "char", "timestamps")


@dataclass(frozen=True)
class Decision:
    """Something that the user must settle before the table is migrated."""

    topic: str
    question: str  # the same for every table that has this topic
    detail: str


@dataclass(frozen=True)
class AssessedColumn:
    """A column as the Iceberg table would have it."""

    name: str
    type: str  # in the Iceberg table
    required: bool = False


@dataclass(frozen=True)
class TableAssessment:
    """One source's figures, class and suggested strategy."""

    source: str
    kind: str  # hive, glue, delta, or a folder's parquet, orc or avro
    complexity: Complexity = "complex"
    because: tuple[str, ...] = ()  # why it is not simple
    error: str | None = None  # why it cannot be migrated as it is
    strategy: str | None = None
    reason: str | None = None
    files: int = 0
    bytes: int = 0
    rows: int | None = None
    columns: int = 0
    formats: tuple[str, ...] = ()
    size_histogram: tuple[tuple[int, int], ...] = ()
    partition_by: tuple[str, ...] = ()
    partitions: int = 0
    skew: float = 1.0  # the largest partition's bytes over the median's
    unsafe_bytes: int = 0  # that cannot stay in place
    rewrite_bytes: int = 0  # under the strategy
    core_hours: float = 0.0
    sampled_files: int | None = None  # where only their footers were read
    folders: tuple[str, ...] = ()
    shares_location_with: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    managed: Eligibility | None = None  # for S3 Tables' own migration
    schema: tuple[AssessedColumn, ...] = ()
    hive_timestamps: tuple[str, ...] = ()  # the columns that --timestamps bears on
    decisions: tuple[Decision, ...] = ()
    copies: bool = False  # with --files copy
    copy_bytes: int = 0


@dataclass(frozen=True)
class Assessment:
    """The assessed tables, and the files that were written about them."""

    tables: tuple[TableAssessment, ...]
    quick: bool
    estate_file: str | None = None
    html_file: str | None = None


@dataclass(frozen=True)
class TableOutcome:
    """What a command over an estate did with one table."""

    source: str
    target: str
    wave: str
    status: str  # a report's own, or skipped, excluded, pending or not-run
    detail: str | None = None
    phase: str | None = None
    strategy: str | None = None
    verified: bool = False  # in full, in this run or in all before
    committed: bool = False
    seconds: float = 0.0
    metadata_location: str | None = None
    findings: tuple[Finding, ...] = ()
    lag: Lag | None = None
    registered: Amount | None = None
    rewritten: Amount | None = None
