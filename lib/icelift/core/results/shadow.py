"""The stages of a shadow migration, and what its commands and writers report."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

Dialect = Literal["spark", "trino"]
Mode = Literal["append", "overwrite", "merge"]


class Stage(StrEnum):
    """The phases of a shadow, in their order."""

    DUAL_WRITE = "dual-write"
    READS = "reads-on-iceberg"
    ICEBERG_ONLY = "iceberg-only"
    RETIRED = "retired"

    @property
    def position(self) -> int:
        return list(Stage).index(self)

    @property
    def writes_source(self) -> bool:
        return self in (Stage.DUAL_WRITE, Stage.READS)


@dataclass(frozen=True)
class Move:
    """A change of stage."""

    to: str
    at: str
    by: str
    forced_past: tuple[str, ...] = ()  # what the gate still lacked
    wait_seconds: float | None = None  # that the gate asked for


@dataclass(frozen=True)
class Run:
    """One `shadow reconcile`, as the history keeps it. It holds no value from a row."""

    at: str
    by: str
    phase: str
    clean: bool
    whole: bool  # every row was compared, with no filter
    snapshot_id: int | None = None
    source_rows: int | None = None
    differing_rows: int = 0
    divergence: float = 0.0
    max_divergence: float = 0.0
    codes: tuple[str, ...] = ()  # of the errors
    unsynced: tuple[str, ...] = ()  # some of the source's files that the table had not followed yet


@dataclass(frozen=True)
class SyncFailure:
    """The syncs that have failed after dual writes."""

    since: str
    at: str
    count: int
    error: str
    refused_snapshot: int | None = None  # someone else's, on which every sync would be refused again
    caught_up_at: str | None = None


@dataclass(frozen=True)
class ShadowStatus:
    """Where a shadow stands, and how it got there."""

    phase: str
    since: str
    sync: bool
    view: str | None
    moves: tuple[Move, ...]
    reconciliations: tuple[Run, ...] = ()  # the latest, oldest first
    gate: tuple[str, ...] = ()  # what the next step still lacks
    last_failure: SyncFailure | None = None
    trino_view: str | None = None  # beside a `view` for Spark


@dataclass(frozen=True)
class Batch:
    """What a writer did with one batch."""

    mode: Mode
    written_to: Literal["source", "iceberg"] | None  # None if it was empty, or written before
    rows: int | None = 0  # None where the pipeline's own code wrote it
    id: str | None = None
    replayed: bool = False
    in_iceberg: bool = True  # false after a failed sync


@dataclass(frozen=True)
class BranchStatus:
    """A branch of write-audit-publish."""

    name: str
    state: Literal["open", "published", "discarded"]
    snapshots: int = 0  # that main does not have
