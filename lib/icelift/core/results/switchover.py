"""What a cutover, a rollback and a table's status give."""

from __future__ import annotations

from dataclasses import dataclass

from icelift.core.results.migration import Amount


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
