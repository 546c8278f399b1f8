"""Which command may run in which phase."""

from __future__ import annotations

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.state.model import Phase, State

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


def require_phase(name: str, state: State, *allowed: Phase) -> None:
    if state.phase not in allowed:
        raise RefusedError.because(fault(Code.WRONG_PHASE, describe_phase(name, state)))


def refuse_shadow(name: str, state: State, remedy: str) -> None:
    """For the commands that would go round a shadow migration's gates, or its writers."""
    if state.shadow:
        message = f"{name} is in the {state.shadow.stage} phase of a shadow migration. {remedy}"
        raise RefusedError.because(fault(Code.WRONG_PHASE, message))


def describe_phase(name: str, state: State) -> str:
    if state.shadow and state.phase in _SHADOW_WAY_ON:
        return f"{name} {_SHADOW_WAY_ON[state.phase]}."
    return f"{name} {_WAY_ON[state.phase]}."
