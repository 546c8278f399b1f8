"""What a shadow migration keeps in the state folder, because it must not need a commit. See docs/reference/state.md.

The gates say what that evidence still lacks before the migration may take its next step.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault, warning
from icelift.core.locations import join
from icelift.core.results.shadow import Run, ShadowStatus, Stage, SyncFailure
from icelift.core.units import counted, format_duration
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.state.model import Shadow, State
from icelift.storage.records import ADDED_LATER, RecordFormat, record

_RUNS_SHOWN = 30

FRESH = timedelta(days=2)  # a daily job may miss one run
LONGEST_GAP = timedelta(days=7)  # time that nobody has watched is no evidence


@record
class Signpost:
    """All that a writer needs to go on writing the source while it cannot load the table."""

    source: str
    keys: str
    options: dict[str, Any]
    format: str | None = field(default=None, metadata=ADDED_LATER)

    @classmethod
    def of(cls, state: State) -> Signpost:
        assert state.shadow
        return cls(state.source, state.shadow.keys, state.sources[0].options, state.sources[0].format)


_SIGNPOST = RecordFormat(
    Signpost, "The shadow's record of its source", "Restore it. Or delete it, and run shadow start again."
)
_FAILURE = RecordFormat(SyncFailure, "The record of the last failed sync", "Restore it, or delete it.")
_RUN = RecordFormat(Run, "The record of a reconciliation", "Restore it, or delete it.", required=("codes", "unsynced"))


class ShadowRecords:
    """One shadow's signpost, last failed sync and reconciliations."""

    def __init__(self, context: Context, state_folder: str) -> None:
        self._stores, self._folder = context.stores, join(state_folder, "shadow")
        self._signpost_path, self._failure_path = join(self._folder, "source.json"), join(self._folder, "failure.json")

    def signpost(self) -> Signpost | None:
        return _SIGNPOST.read(self._stores, self._signpost_path)

    def point(self, state: State | None) -> None:
        """There is a signpost only while it is certain that the source is the system of record."""
        if state and state.shadow and state.shadow.sync and state.shadow.stage.writes_source:
            _SIGNPOST.write(self._stores, self._signpost_path, Signpost.of(state))
        else:
            self._stores.delete([self._signpost_path])

    def failure(self, *, past_damage: bool = False) -> SyncFailure | None:
        return _FAILURE.read(self._stores, self._failure_path, past_damage=past_damage)

    def record_failure(self, failure: SyncFailure) -> None:
        _FAILURE.write(self._stores, self._failure_path, failure)

    def add_run(self, found: LocatedTable, run: Run) -> None:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.json"
        _RUN.write(self._stores, join(self._folder, _runs_folder(found), name), run)

    def runs(self, found: LocatedTable, *, past_damage: bool = False) -> list[Run]:
        """Those of the present stay in this phase, oldest first."""
        folder = join(self._folder, _runs_folder(found))
        paths = sorted(entry.path for entry in self._stores.at(folder).walk(folder) if entry.path.endswith(".json"))
        with ThreadPoolExecutor() as pool:
            return list(filter(None, pool.map(partial(_RUN.read, self._stores, past_damage=past_damage), paths)))


def _runs_folder(found: LocatedTable) -> str:
    """Another table may have had this name, and a revert makes earlier evidence void."""
    shadow = shadow_of(found)
    began = datetime.fromisoformat(shadow.moves[0].at)
    return (
        f"reconciliations/{found.table.metadata.table_uuid}-{began:%Y%m%dT%H%M%S}/{len(shadow.moves):03}-{shadow.stage}"
    )


def shadow_of(found: LocatedTable) -> Shadow:
    if found.state.shadow is None:
        raise RefusedError.because(
            fault(Code.WRONG_PHASE, f"{found.target} is no shadow of its source. Run shadow start first.")
        )
    if (home := found.state.shadow.state_folder) not in (None, found.target.state_folder):
        raise UsageError(
            f"The writers and commands of {found.target} meet in {home}, and this run would use "
            f"{found.target.state_folder}. Give it the --state and the catalog name that shadow start had."
        )
    return found.state.shadow


def report_shadow(
    context: Context, found: LocatedTable, wait: float | None = None, *, past_damage: bool = False
) -> ShadowStatus:
    """`past_damage` is never for a step forward, as the damaged run may be the one that would shut the gate."""
    shadow, records = shadow_of(found), ShadowRecords(context, found.target.state_folder)
    runs, failure = records.runs(found, past_damage=past_damage), records.failure(past_damage=past_damage)
    status = ShadowStatus(
        shadow.stage.value,
        shadow.moves[-1].at,
        shadow.sync,
        shadow.view,
        shadow.moves,
        tuple(runs[-_RUNS_SHOWN:]),
        (),
        failure,
        shadow.trino_view,
    )
    if shadow.stage is not Stage.RETIRED:
        wait = shadow.waits[shadow.stage.position] if wait is None else wait
        status = replace(status, gate=tuple(obstacles(runs, wait, datetime.now(UTC))))
    context.reporter.show(status)
    if failure and not failure.caught_up_at and shadow.stage.writes_source:
        message = f"{counted(failure.count, 'sync')} failed since {failure.since}, the last with: {failure.error}"
        context.reporter.add(warning(Code.SYNC_FAILED, message, count=failure.count))
    return status


def obstacles(runs: Sequence[Run], wait: float, now: datetime) -> Iterator[str]:
    """`runs` are those since the phase began, oldest first."""
    series = _clean_series(runs)
    if not runs:
        yield "no shadow reconcile has run in this phase"
    elif not series:
        yield f"the last shadow reconcile, at {runs[-1].at}, found differences"
    else:
        if now - _time(series[-1]) > FRESH:
            yield f"the last shadow reconcile, at {series[-1].at}, is more than {FRESH.days} days old"
        if not any(run.whole and now - _time(run) <= LONGEST_GAP for run in series):
            yield (
                f"no clean shadow reconcile of the last {LONGEST_GAP.days} days has compared every row, "
                "without --where or --recent"
            )
    if (left := wait - ((now - _time(series[0])).total_seconds() if series else 0)) > 0:
        yield f"{format_duration(left)} of the {format_duration(wait)} of clean runs are still to pass"


def _clean_series(runs: Sequence[Run]) -> list[Run]:
    series: list[Run] = []
    for run in runs:
        if not run.clean or (series and _time(run) - _time(series[-1]) > LONGEST_GAP):
            series.clear()
        if run.clean:
            series.append(run)
    return series


def _time(run: Run) -> datetime:
    return datetime.fromisoformat(run.at)
