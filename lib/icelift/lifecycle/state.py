"""What icelift keeps in a table's properties. They change in the same commit as the data. See docs/state.md."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.options import Strategy
from icelift.core.report import Step

STATE_VERSION = 1
SYNCED = "synced"
_PREFIX = "icelift."
_STEPS_KEPT = 20


@dataclass(frozen=True)
class Feed:
    """A source of the table, and how its files become rows."""

    source: str
    strategy: Strategy
    options: dict[str, Any] = field(default_factory=dict)
    allowed: dict[str, Any] = field(default_factory=dict)
    infers_schema: bool = False
    source_schema: str | None = None  # kept where options name columns that later files may lack
    declared: dict[str, list[str]] | None = None  # the schema that its catalog or log gave
    version: int | None = None  # a Delta table's
    root: str | None = None  # its folder


@dataclass(frozen=True)
class State:
    phase: str
    feeds: tuple[Feed, ...]
    snapshot_id: int
    ledger: str
    has_own_rows: bool  # the table also holds rows that no source gave it
    fully_verified: bool  # every publication was verified at the full level
    history: tuple[Step, ...]

    def feed_of(self, source: str) -> Feed | None:
        return next((feed for feed in self.feeds if feed.source == source), None)

    def properties(self) -> dict[str, str]:
        values = {
            "format-version": STATE_VERSION,
            "phase": self.phase,
            "source": self.feeds[0].source,
            "feeds": [asdict(feed) for feed in self.feeds],
            "snapshot-id": self.snapshot_id,
            "ledger": self.ledger,
            "has-own-rows": self.has_own_rows,
            "fully-verified": self.fully_verified,
            "history": [asdict(step) for step in self.history[-_STEPS_KEPT:]],
        }
        return {_PREFIX + key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}


def read_state(properties: Mapping[str, str], table: str) -> State | None:
    ours = {key.removeprefix(_PREFIX): value for key, value in properties.items() if key.startswith(_PREFIX)}
    if not ours:
        return None
    try:
        if (version := int(ours["format-version"])) > STATE_VERSION:
            message = f"{table} was migrated by a newer icelift (state format {version}). Upgrade icelift."
            raise RefusedError.because(fault(Code.STATE_UNREADABLE, message))
        return State(
            phase=ours["phase"],
            feeds=tuple(Feed(**feed) for feed in json.loads(ours["feeds"])),
            snapshot_id=int(ours["snapshot-id"]),
            ledger=ours["ledger"],
            has_own_rows=json.loads(ours["has-own-rows"]),
            fully_verified=json.loads(ours["fully-verified"]),
            history=tuple(Step(**step) for step in json.loads(ours["history"])),
        )
    except (KeyError, ValueError, TypeError) as error:
        message = f"The icelift.* properties of {table} are damaged ({error!r}). Restore them from earlier metadata."
        raise RefusedError.because(fault(Code.STATE_UNREADABLE, message)) from error
