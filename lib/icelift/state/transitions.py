"""The legal moves between phases, and between a shadow's stages. No commit can make another.

The guards here are those that the state alone decides. What must be looked at as it is now, such as the files, the
source and a shadow's evidence, is checked by the command before it moves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.results.shadow import Stage
from icelift.state.model import Phase, State

Guard = Callable[[State, str], bool]  # of a state, and the name under which its table was found


class Trigger(StrEnum):
    """The command that makes a move, as far as the phases tell commands apart."""

    MIGRATE = "snapshot, add-files or ctas"
    SYNC = "sync"
    REPAIR = "sync --repair"
    SETTLE_EMPTIED = "sync --emptied"
    CUTOVER = "cutover"
    UNDO = "rollback, before a cutover"
    ROLLBACK = "rollback"
    GIVE_UP = "rollback --give-up"
    FINALIZE = "finalize"
    MAINTAIN = "maintain or evolve"
    SHADOW_START = "shadow start"
    SHADOW_ADVANCE = "shadow advance"
    SHADOW_REVERT = "shadow revert"
    SHADOW_RECONCILE = "shadow reconcile"
    SHADOW_REPAIR = "shadow repair"


class Position(NamedTuple):
    """A table's phase, and its stage if it is a shadow."""

    phase: Phase
    stage: Stage | None = None

    def __str__(self) -> str:
        return f"{self.phase} ({self.stage})" if self.stage else self.phase.value


@dataclass(frozen=True)
class Transition:
    """One move. A position of None is a table without our state, or no table at all."""

    command: Trigger
    before: Position | None
    after: Position | None
    step: str | None = None  # its name in the history, or in the report where it leaves no state
    only_if: tuple[Guard, ...] = ()  # of the state before
    ensures: tuple[Guard, ...] = ()  # of the state after

    def is_open(self, state: State | None, name: str) -> bool:
        return state is None or all(guard(state, name) for guard in self.only_if)

    def accepts(self, state: State | None, name: str) -> bool:
        return state is None or all(guard(state, name) for guard in self.ensures)


def _table_is_record(state: State, name: str) -> bool:
    return state.is_record(name)


def _source_is_record(state: State, name: str) -> bool:
    return not state.is_record(name)


def _made_by_us(state: State, _: str) -> bool:
    return state.created


def _made_by_others(state: State, _: str) -> bool:
    return not state.created


def _fully_verified(state: State, _: str) -> bool:
    return state.fully_verified


def _knows_way_back(state: State, _: str) -> bool:
    return state.cutover is not None


def _only_marked(state: State, _: str) -> bool:
    return state.cutover is not None and state.cutover.method == "mark"


def _took_the_name(state: State, _: str) -> bool:
    return state.cutover is not None and state.cutover.method != "mark"


def _beyond_repair(state: State, _: str) -> bool:
    """It has rows that its source never had, which a repair would drop."""
    return state.cutover is not None and not state.cutover.mirrored


def _keeps_lost_rows(state: State, _: str) -> bool:
    return any("removed_files" in tracked.allowed for tracked in state.sources)


def _borrows_nothing(state: State, _: str) -> bool:
    return [tracked.strategy for tracked in state.sources] == ["ctas"]


def _written_by_users(state: State, _: str) -> bool:
    return not state.has_ledger


def _takes_appends(state: State, _: str) -> bool:
    return state.takes_appends


_SYNCED = Position(Phase.SYNCED)
_SWITCHING = Position(Phase.SWITCHING)
_CUT_OVER = Position(Phase.CUTOVER)
_ROLLING_BACK = Position(Phase.ROLLING_BACK)
_ROLLED_BACK = Position(Phase.ROLLED_BACK)
_DROPPING = Position(Phase.DROPPING)
_FINALIZED = Position(Phase.FINALIZED)

_DUAL_WRITE = Position(Phase.SYNCED, Stage.DUAL_WRITE)
_READS = Position(Phase.SYNCED, Stage.READS)
_ICEBERG_ONLY = Position(Phase.CUTOVER, Stage.ICEBERG_ONLY)
_REVERTING = Position(Phase.ROLLING_BACK, Stage.ICEBERG_ONLY)
_REVERTED = Position(Phase.ROLLED_BACK, Stage.READS)
_DROPPING_SHADOW = Position(Phase.DROPPING, Stage.DUAL_WRITE)
_RETIRED = Position(Phase.FINALIZED, Stage.RETIRED)


def _runs_in(command: Trigger, *positions: Position, only_if: tuple[Guard, ...] = ()) -> list[Transition]:
    """It leaves the phase as it is."""
    return [Transition(command, position, position, only_if=only_if) for position in positions]


_SWITCHES = (_fully_verified, _knows_way_back)
_DROPS = (_made_by_us, _source_is_record)
_TAKES_BACK = (_made_by_others, _source_is_record)

TRANSITIONS = (
    Transition(Trigger.MIGRATE, None, _SYNCED, "snapshot"),
    Transition(Trigger.MIGRATE, None, _SYNCED, "add-files"),
    Transition(Trigger.MIGRATE, None, _SYNCED, "ctas"),
    *_runs_in(Trigger.MIGRATE, _SYNCED, _SWITCHING, only_if=(_source_is_record,)),
    *_runs_in(Trigger.SYNC, _SYNCED, _SWITCHING, _CUT_OVER),
    *_runs_in(Trigger.SYNC, _ROLLING_BACK, only_if=(_takes_appends,)),
    *_runs_in(Trigger.SETTLE_EMPTIED, _CUT_OVER),
    Transition(Trigger.REPAIR, _ROLLED_BACK, _SYNCED, "repair"),
    Transition(Trigger.REPAIR, _REVERTED, _READS, "repair"),
    # Forward.
    Transition(Trigger.CUTOVER, _SYNCED, _SWITCHING, "switch", ensures=_SWITCHES),
    Transition(Trigger.CUTOVER, _SWITCHING, _SWITCHING, "switch", only_if=(_source_is_record,), ensures=_SWITCHES),
    Transition(Trigger.CUTOVER, _SWITCHING, _CUT_OVER, "cutover", only_if=(_table_is_record,)),
    *_runs_in(Trigger.CUTOVER, _CUT_OVER),
    Transition(Trigger.CUTOVER, _ROLLED_BACK, _SYNCED, "verify", only_if=(_beyond_repair,)),
    Transition(Trigger.FINALIZE, _CUT_OVER, _FINALIZED, "finalize"),
    Transition(Trigger.FINALIZE, _ROLLING_BACK, _FINALIZED, "finalize"),
    *_runs_in(Trigger.FINALIZE, _FINALIZED),
    *_runs_in(Trigger.MAINTAIN, _SYNCED, _CUT_OVER, _ROLLED_BACK, _FINALIZED),
    # From the backup, after another engine has dropped the properties. A rollback does the same first.
    Transition(Trigger.CUTOVER, None, _SWITCHING, "recover", ensures=(_knows_way_back,)),
    Transition(Trigger.CUTOVER, None, _CUT_OVER, "recover", ensures=(_knows_way_back,)),
    Transition(Trigger.CUTOVER, None, _ROLLING_BACK, "recover", ensures=(_knows_way_back,)),
    # Back, before a cutover.
    Transition(Trigger.UNDO, _SYNCED, _DROPPING, "rollback", only_if=_DROPS),
    Transition(Trigger.UNDO, _SWITCHING, _DROPPING, "rollback", only_if=_DROPS),
    Transition(Trigger.UNDO, _DUAL_WRITE, _DROPPING_SHADOW, "rollback", only_if=_DROPS),
    Transition(Trigger.UNDO, _DROPPING, None, "drop"),
    Transition(Trigger.UNDO, _DROPPING_SHADOW, None, "drop"),
    Transition(Trigger.UNDO, _SYNCED, None, "take-back", only_if=_TAKES_BACK),
    Transition(Trigger.UNDO, _SWITCHING, None, "take-back", only_if=_TAKES_BACK),
    Transition(Trigger.UNDO, _DUAL_WRITE, None, "take-back", only_if=_TAKES_BACK),
    # Back, after one.
    Transition(Trigger.ROLLBACK, _SWITCHING, _ROLLING_BACK, "begin-rollback", only_if=(_table_is_record,)),
    Transition(Trigger.ROLLBACK, _CUT_OVER, _ROLLING_BACK, "begin-rollback"),
    Transition(Trigger.ROLLBACK, _ROLLING_BACK, _ROLLED_BACK, "rollback", only_if=(_only_marked,)),
    Transition(Trigger.ROLLBACK, _ROLLING_BACK, None, "restore", only_if=(_took_the_name,)),
    Transition(Trigger.GIVE_UP, _ROLLING_BACK, _CUT_OVER, "give-up-rollback"),
    *_runs_in(Trigger.GIVE_UP, _CUT_OVER),
    # A shadow.
    Transition(Trigger.SHADOW_START, None, _DUAL_WRITE, "shadow-start", ensures=(_written_by_users,)),
    Transition(Trigger.SHADOW_START, _SYNCED, _DUAL_WRITE, "shadow-start", ensures=(_borrows_nothing,)),
    Transition(Trigger.SHADOW_ADVANCE, _DUAL_WRITE, _READS, "shadow-advance"),
    Transition(Trigger.SHADOW_ADVANCE, _READS, _ICEBERG_ONLY, "switch", ensures=(_only_marked,)),
    Transition(Trigger.SHADOW_ADVANCE, _ICEBERG_ONLY, _RETIRED, "finalize"),
    Transition(Trigger.SHADOW_ADVANCE, _REVERTING, _RETIRED, "finalize"),
    Transition(Trigger.SHADOW_REVERT, _READS, _DUAL_WRITE, "shadow-revert"),
    Transition(Trigger.SHADOW_REVERT, _ICEBERG_ONLY, _REVERTING, "begin-rollback"),
    Transition(Trigger.SHADOW_REVERT, _REVERTING, _REVERTED, "rollback"),
    Transition(Trigger.SHADOW_REVERT, _REVERTED, _READS, "shadow-revert", only_if=(_written_by_users,)),
    *_runs_in(Trigger.SHADOW_RECONCILE, _DUAL_WRITE, _READS, _ICEBERG_ONLY),
    *_runs_in(Trigger.SHADOW_REPAIR, _DUAL_WRITE, _READS, _REVERTED),
    # A shadow whose source has lost rows ends, and is cut over as any table is.
    Transition(Trigger.CUTOVER, _DUAL_WRITE, _SYNCED, "verify", ensures=(_keeps_lost_rows,)),
    Transition(Trigger.CUTOVER, _READS, _SYNCED, "verify", ensures=(_keeps_lost_rows,)),
)

_WAY_ON = {
    Phase.SYNCED: "has not been cut over. Run cutover first",
    Phase.SWITCHING: "is part of the way through a cutover. Run cutover again, or rollback",
    Phase.CUTOVER: "has taken its source's place. Write to it directly, or run rollback",
    Phase.ROLLING_BACK: "is part of the way through a rollback. Run rollback again, or end it with --give-up",
    Phase.ROLLED_BACK: "has been rolled back. Run sync --repair to start over, or cutover if it has rows of its own",
    Phase.DROPPING: "is being dropped. Run rollback again",
    Phase.FINALIZED: "has been finalized, so it has no source and no way back. Write to it directly",
}
_SHADOW_WAY_ON = {
    Phase.CUTOVER: "is the only copy that is written. Write to it directly, or run shadow revert",
    Phase.ROLLING_BACK: "is part of the way through a shadow revert. Run that again",
    Phase.ROLLED_BACK: "is part of the way through a shadow revert. Run that again",
}


def position_of(state: State) -> Position:
    return Position(state.phase, state.shadow.stage if state.shadow else None)


def require_phase(name: str, state: State, *commands: Trigger) -> None:
    """Refuses unless one of the commands can start in the table's phase. For its stage there is `refuse_shadow`."""
    starts = (move for move in TRANSITIONS if move.before and move.before.phase is state.phase)
    if not any(move.command in commands and move.is_open(state, name) for move in starts):
        raise _refusal(describe_phase(name, state))


def moved(
    name: str, state: State, to: Phase | Stage, forced_past: tuple[str, ...] = (), wait: float | None = None
) -> State:
    """The state after the move to a phase or a stage, with the other brought along. A shadow records the rest."""
    here = position_of(state)
    reachable = (move.after for move in TRANSITIONS if move.before == here and move.step and move.is_open(state, name))
    there = next((after for after in reachable if after and _arrives(here, after, to)), None)
    if there is None:
        raise _refusal(describe_phase(name, state))
    if state.shadow and there.stage and there.stage is not here.stage:
        state = replace(state, shadow=state.shadow.moved(there.stage, forced_past, wait))
    return replace(state, phase=there.phase, cutover=None if there.phase is Phase.SYNCED else state.cutover)


def _arrives(here: Position, there: Position, to: Phase | Stage) -> bool:
    """A move that changes only the other half of the position does not count."""
    return to in there and (to not in here or there == here)


def require_legal(name: str, before: State | None, after: State | None, step: str) -> None:
    """Comes before every write of a table's state, and before it is taken away."""
    here, there = (position_of(state) if state else None for state in (before, after))
    if here == there:
        return
    moves = (move for move in TRANSITIONS if (move.before, move.after, move.step) == (here, there, step))
    if not any(move.is_open(before, name) and move.accepts(after, name) for move in moves):
        way_on = describe_phase(name, before) if before else "Run status to see where it stands."
        raise _refusal(
            f"The step {step} cannot take {name} from {here or 'no phase'} to {there or 'no phase'}. {way_on}"
        )


def refuse_shadow(name: str, state: State, remedy: str) -> None:
    """For the commands that would go round a shadow migration's gates, or its writers."""
    if state.shadow:
        raise _refusal(f"{name} is in the {state.shadow.stage} phase of a shadow migration. {remedy}")


def describe_phase(name: str, state: State) -> str:
    if state.shadow and state.phase in _SHADOW_WAY_ON:
        return f"{name} {_SHADOW_WAY_ON[state.phase]}."
    return f"{name} {_WAY_ON[state.phase]}."


def _refusal(message: str) -> RefusedError:
    return RefusedError.because(fault(Code.WRONG_PHASE, message))
