"""What health, maintain, evolve and advise report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, get_args

Grade = Literal["healthy", "warning", "critical"]
GRADES: tuple[Grade, ...] = get_args(Grade)
Outcome = Literal["done", "planned", "skipped", "failed"]


@dataclass(frozen=True)
class Measures:
    """A table's main branch, from its metadata. The last three are None unless they were asked for."""

    data_files: int = 0
    bytes: int = 0
    rows: int = 0
    mean_size: int = 0
    median_size: int = 0
    p95_size: int = 0
    small_files: int = 0
    large_files: int = 0
    size_histogram: tuple[tuple[int, int], ...] = ()  # files of less than each power of 4 bytes, and not a quarter
    partitions: int = 0
    borrowed_files: int = 0
    position_delete_files: int = 0
    equality_delete_files: int = 0
    delete_rows: int = 0
    snapshots: int = 0
    oldest_snapshot: str | None = None
    manifests: int = 0
    files_without_bounds: int = 0
    old_spec_files: int = 0
    unsorted_files: int = 0
    has_statistics: bool = False
    orphan_files: int | None = None
    orphan_bytes: int | None = None
    missing_files: int | None = None


@dataclass(frozen=True)
class Problem:
    """A check of health that a table did not pass."""

    check: str
    grade: Grade | Literal["note"]  # a note leaves the table healthy
    message: str
    command: str | None = None  # None where no command can mend it


@dataclass(frozen=True)
class TableHealth:
    """A table's grade, with the measures and problems behind it."""

    table: str
    grade: Grade
    measures: Measures | None  # None if it cannot be read
    problems: tuple[Problem, ...] = ()  # what to mend first comes first


@dataclass(frozen=True)
class Setting:
    """A setting of the maintenance policy, and where its value comes from."""

    key: str
    value: str
    origin: str


@dataclass(frozen=True)
class StepResult:
    """One step of maintenance on one table."""

    table: str
    step: str
    outcome: Outcome
    detail: str
    seconds: float = 0.0
    before: dict[str, int] = field(default_factory=dict)
    after: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Difference:
    """One change of a table's definition."""

    what: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Scanned:
    """What a query reads after pruning."""

    files: int
    bytes: int


@dataclass(frozen=True)
class Trial:
    """One layout, as tried on a sample."""

    partition_by: tuple[str, ...]
    sort_by: tuple[str, ...]
    z_order_by: tuple[str, ...]
    files: int  # that the table would have
    scanned: Scanned  # by all the queries together
    by_query: tuple[Scanned, ...]


@dataclass(frozen=True)
class Advice:
    """The layouts that were tried against some queries."""

    queries: tuple[str, ...]  # those that read the table
    sample_rows: int
    file_size: int  # that the trials assume
    current: Trial
    trials: tuple[Trial, ...]  # the best first
    commands: tuple[str, ...]  # that apply the best; none if the present layout is as good
