"""What icelift keeps in a table's properties. They change in the same commit as the data. See docs/state.md."""

from __future__ import annotations

import getpass
import json
import socket
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from icelift.core.controls import Method
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.options import Options, Strategy, parse_options
from icelift.core.report import Step, Switch
from icelift.core.results.shadow import Dialect, Move, Stage

STATE_VERSION = 2
CUTOVER_TAG = "icelift-cutover"
_WITHOUT_SHADOW = 1  # releases that know no shadows can open every other table
_PREFIX = "icelift."
_STEPS_KEPT = 20
_MILESTONES = ("switch", "cutover", "begin-rollback", "rollback", "finalize")


class Phase(StrEnum):
    SYNCED = "synced"
    SWITCHING = "switching"
    CUTOVER = "cutover"
    ROLLING_BACK = "rolling-back"
    ROLLED_BACK = "rolled-back"
    DROPPING = "dropping"
    FINALIZED = "finalized"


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
    scheme: str | None = None  # s3a or s3n, if the user spells its files so

    @property
    def recorded(self) -> Options:
        return parse_options(self.options | self.allowed)


@dataclass(frozen=True)
class Cutover:
    name: str  # the table of record
    staged: str  # its name before
    method: Method
    at: str
    snapshot_id: int  # holds exactly the rows of the last sync; 0 until it is committed
    entry: str | None = None  # where the source's catalog entry is saved
    unregistered: int = 0  # files that lay in the source's folder and in none of its partitions
    mirrored: bool = True  # the table held its one source's rows and no others
    pause_seconds: float | None = None
    written_to: str | None = None  # by a rollback
    consumers: str | None = None  # what let a same-name switch through

    @property
    def summary(self) -> Switch:
        return Switch(self.name, self.method, self.at, self.pause_seconds, self.consumers)


@dataclass(frozen=True)
class Shadow:
    moves: tuple[Move, ...]
    sync: bool  # off where the user's own pipelines write both copies
    waits: tuple[float, ...]  # seconds in each stage before the next
    keys: str = ""  # the source's partition columns, as a schema
    view: str | None = None
    dialect: Dialect = "spark"
    filled: dict[str, str | None] = field(default_factory=dict)  # SQL for columns that Delta fills in; None: identity
    defaulted: tuple[str, ...] = ()  # those among them that it fills in new rows alone
    state_folder: str | None = None  # where its writers and commands meet
    trino_view: str | None = None  # beside a `view` for Spark

    @property
    def views(self) -> dict[Dialect, str]:
        named: tuple[tuple[Dialect, str | None], ...] = ((self.dialect, self.view), ("trino", self.trino_view))
        return {dialect: name for dialect, name in named if name}

    @property
    def stage(self) -> Stage:
        return Stage(self.moves[-1].to)

    def moved(self, to: Stage, forced_past: tuple[str, ...] = (), wait: float | None = None) -> Shadow:
        return replace(self, moves=(*self.moves, Move(to.value, now(), who(), forced_past, wait)))

    def stored(self) -> dict[str, Any]:
        """Dual writers of an earlier release may still run, and they refuse a key that they do not know."""
        return {key: value for key, value in asdict(self).items() if key != "trino_view" or value}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Shadow:
        moves = tuple(Move(**move | {"forced_past": tuple(move["forced_past"])}) for move in stored["moves"])
        return replace(
            cls(**stored), moves=moves, waits=tuple(stored["waits"]), defaulted=tuple(stored.get("defaulted", ()))
        )


@dataclass(frozen=True)
class State:
    phase: Phase
    feeds: tuple[Feed, ...]
    snapshot_id: int
    ledger: str
    has_own_rows: bool  # the table also holds rows that no source gave it
    fully_verified: bool  # every publication was verified at the full level
    history: tuple[Step, ...]
    created: bool = True  # by icelift
    cutover: Cutover | None = None
    shadow: Shadow | None = None

    @property
    def has_ledger(self) -> bool:
        """Whether the ledger says which of the source's files the table holds."""
        return not self.shadow or self.shadow.sync

    def is_record(self, name: str) -> bool:
        """Whether the table under this name has taken the source's place."""
        if self.phase is Phase.SWITCHING and self.cutover:
            return self.cutover.method == "mark" or name != self.cutover.staged
        return self.phase in (Phase.CUTOVER, Phase.ROLLING_BACK, Phase.FINALIZED)

    @property
    def mirrors_sources(self) -> bool:
        """Whether every row is one that a source has, as of the last sync."""
        return not (self.has_own_rows or any("removed_files" in feed.allowed for feed in self.feeds))

    @property
    def mirrors_one_source(self) -> bool:
        return len(self.feeds) == 1 and self.mirrors_sources

    @property
    def takes_appends(self) -> bool:
        """After a cutover. During a rollback, the new files of a Delta table or a shadow's source may be our own."""
        is_written_apart = self.feeds[0].version is None and not self.shadow
        return self.phase is Phase.CUTOVER or (self.phase is Phase.ROLLING_BACK and is_written_apart)

    def after(self, step: Step) -> State:
        """The first step and the changes of phase stay in the history for good."""
        steps = (*self.history, step)
        recent = len(steps) - _STEPS_KEPT
        kept = (s for index, s in enumerate(steps) if index == 0 or index >= recent or s.command in _MILESTONES)
        return replace(self, snapshot_id=step.snapshot_id, history=tuple(kept))

    def feed_of(self, source: str) -> Feed | None:
        return next((feed for feed in self.feeds if feed.source == source), None)

    def properties(self) -> dict[str, str]:
        values = {
            "format-version": STATE_VERSION if self.shadow else _WITHOUT_SHADOW,
            "phase": self.phase.value,
            "source": self.feeds[0].source,
            "feeds": [
                {key: value for key, value in asdict(feed).items() if key != "scheme" or value} for feed in self.feeds
            ],
            "snapshot-id": self.snapshot_id,
            "ledger": self.ledger,
            "has-own-rows": self.has_own_rows,
            "fully-verified": self.fully_verified,
            "history": [asdict(step) for step in self.history],
            "created": self.created,
            "cutover": self.cutover and {k: v for k, v in asdict(self.cutover).items() if k != "consumers" or v},
            **({"shadow": self.shadow.stored()} if self.shadow else {}),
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
            phase=Phase(ours["phase"]),
            feeds=tuple(Feed(**feed) for feed in json.loads(ours["feeds"])),
            snapshot_id=int(ours["snapshot-id"]),
            ledger=ours["ledger"],
            has_own_rows=json.loads(ours["has-own-rows"]),
            fully_verified=json.loads(ours["fully-verified"]),
            history=tuple(Step(**step) for step in json.loads(ours["history"])),
            created=json.loads(ours.get("created", "false")),
            cutover=Cutover(**cutover) if (cutover := json.loads(ours.get("cutover", "null"))) else None,
            shadow=Shadow.of(json.loads(ours["shadow"])) if "shadow" in ours else None,
        )
    except (KeyError, ValueError, TypeError) as error:
        message = f"The icelift.* properties of {table} are damaged ({error!r}). Restore them from earlier metadata."
        raise RefusedError.because(fault(Code.STATE_UNREADABLE, message)) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def who() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()
