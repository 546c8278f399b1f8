"""The plans that a server has shown. Only those can be carried out, each once, and only as they were shown."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from icelift.core.errors import RefusedError
from icelift.core.findings import Severity
from icelift.core.report import Report

_PLANS_KEPT = 200


@dataclass(frozen=True)
class Shown:
    source: str | None  # None for a sync
    target: str
    options: Mapping[str, Any]
    report: Report
    listing: str  # a digest of the source's files

    def check_unchanged(self, fresh: Report, listing: str) -> None:
        if (_essence(fresh), listing) != (_essence(self.report), self.listing):
            raise RefusedError("The source or the table has changed since that plan. Plan again, and show the new one.")


def _essence(report: Report) -> object:
    warnings = {(one.code, one.column, one.count) for one in report.findings if one.severity is not Severity.INFO}
    return report.plan, report.snapshot_id, warnings


@dataclass
class Plans:
    _shown: dict[str, Shown] = field(default_factory=dict)

    def add(self, shown: Shown) -> str:
        """The id is random, so that it cannot be had without the plan."""
        self._shown[plan_id := f"plan-{secrets.token_hex(8)}"] = shown
        if len(self._shown) > _PLANS_KEPT:
            del self._shown[next(iter(self._shown))]
        return plan_id

    def take(self, plan_id: str) -> Shown:
        if plan_id not in self._shown:
            raise RefusedError("That is not the id of a plan that is still open. Call plan, and show its result first.")
        return self._shown.pop(plan_id)
