"""What the `aws` commands report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

EngineName = Literal["managed", "spark"]
Reason = Literal[
    "catalog",
    "view",
    "acid",
    "format",
    "table-type",
    "lake-formation",
    "account",
    "region",
    "location",
    "partitions",
    "objects",
    "schema",
    "table-bucket",
    "report-bucket",
    "encryption",
]
PENDING_REVIEW = "pendingReview"
ENDED = ("succeeded", "failed", "cancelled")


@dataclass(frozen=True)
class Obstacle:
    """One reason why the managed service would refuse."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Eligibility:
    """Whether S3 Tables' own migration would take a table."""

    eligible: bool
    obstacles: tuple[Obstacle, ...] = ()
    unchecked: tuple[str, ...] = ()  # what could not be looked at, and why

    @property
    def reasons(self) -> str:
        return ", ".join(dict.fromkeys(obstacle.reason for obstacle in self.obstacles))


@dataclass(frozen=True)
class Migration:
    """A start or a sync. States and failure codes are those of S3 Tables, under both engines."""

    engine: EngineName
    id: str
    type: str
    state: str
    created_at: str
    updated_at: str
    table_arn: str | None = None
    has_valid_plan: bool | None = None
    failure_code: str | None = None
    failure_detail: str | None = None
    objects_scanned: int | None = None
    objects_planned: int | None = None
    objects_migrated: int | None = None
    objects_failed: int | None = None
    objects_pending: int | None = None
    reports: dict[str, str] = field(default_factory=dict)  # where each lies, by its name in the request
    completed: bool = False  # the table takes no more syncs


@dataclass(frozen=True)
class AthenaDifference:
    """A figure of one group that differs between the two tables."""

    group: str
    aggregate: str
    source: str | None
    table: str | None


@dataclass(frozen=True)
class AthenaComparison:
    """The same aggregates from both tables, as Athena computed them."""

    workgroup: str
    equal: bool
    groups: int
    aggregates: int
    queries: tuple[str, ...]
    scanned_bytes: int
    differing: int = 0  # figures
    differences: tuple[AthenaDifference, ...] = ()  # the first of them
    left_out: tuple[str, ...] = ()  # columns that cannot be compared


@dataclass(frozen=True)
class Optimizer:
    """One of Glue's table optimizers, and the change that it needed."""

    type: str
    action: Literal["create", "update", "disable", "none"]
    enabled: bool
    settings: dict[str, Any]
