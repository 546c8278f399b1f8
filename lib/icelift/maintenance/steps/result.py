"""What a step gives back."""

from __future__ import annotations

from dataclasses import dataclass, field

from icelift.core.results.maintenance import Outcome


@dataclass(frozen=True)
class Result:
    """What a step did, with the table's figures before and after."""

    outcome: Outcome
    detail: str
    before: dict[str, int] = field(default_factory=dict)
    after: dict[str, int] = field(default_factory=dict)


def skipped(why: str, figures: dict[str, int] | None = None) -> Result:
    """`why` is a clause."""
    return Result("skipped", f"Nothing was done, because {why}.", figures or {}, figures or {})
