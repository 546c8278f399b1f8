"""What a shadow migration keeps in the state folder, because it must not need a commit. See docs/state.md."""

from __future__ import annotations

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault, warning
from icelift.core.locations import join
from icelift.core.results.shadow import Run, ShadowStatus, Stage, SyncFailure
from icelift.core.units import counted
from icelift.state.context import Context
from icelift.state.locate import Found
from icelift.state.model import Shadow, State
from icelift.state.shadow_gates import obstacles

_RUNS_SHOWN = 30


@dataclass(frozen=True)
class Signpost:
    """All that a writer needs to go on writing the source while it cannot load the table."""

    source: str
    keys: str
    options: dict[str, Any]

    @classmethod
    def of(cls, state: State) -> Signpost:
        assert state.shadow
        return cls(state.feeds[0].source, state.shadow.keys, state.feeds[0].options)


class Records:
    def __init__(self, context: Context, state_folder: str) -> None:
        self._folder = join(state_folder, "shadow")
        self._storage = context.stores.at(self._folder)

    def signpost(self) -> Signpost | None:
        stored = self._read("source.json")
        return None if stored is None else Signpost(**stored)

    def point(self, state: State | None) -> None:
        """There is a signpost only while it is certain that the source is the system of record."""
        if state and state.shadow and state.shadow.sync and state.shadow.stage.writes_source:
            self._write("source.json", Signpost.of(state))
        else:
            self._storage.delete([join(self._folder, "source.json")])

    def failure(self) -> SyncFailure | None:
        stored = self._read("failure.json")
        return None if stored is None else SyncFailure(**stored)

    def record_failure(self, failure: SyncFailure) -> None:
        self._write("failure.json", failure)

    def add_run(self, found: Found, run: Run) -> None:
        self._write(f"{_runs_folder(found)}/{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.json", run)

    def runs(self, found: Found) -> list[Run]:
        """Those of the present stay in this phase, oldest first."""
        folder = join(self._folder, _runs_folder(found))
        names = sorted(e.path[len(self._folder) + 1 :] for e in self._storage.walk(folder) if e.path.endswith(".json"))
        with ThreadPoolExecutor() as pool:
            stored = filter(None, pool.map(self._read, names))
            return [replace(Run(**run), codes=tuple(run["codes"]), unsynced=tuple(run["unsynced"])) for run in stored]

    def _read(self, name: str) -> dict[str, Any] | None:
        path = join(self._folder, name)
        try:
            return dict(json.loads(self._storage.read(path)))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise RefusedError.because(
                fault(Code.STATE_UNREADABLE, f"{path} is damaged. Restore it, or delete it.", file=path)
            ) from error

    def _write(self, name: str, record: Signpost | SyncFailure | Run) -> None:
        self._storage.write(join(self._folder, name), json.dumps(asdict(record)).encode())


def _runs_folder(found: Found) -> str:
    """Another table may have had this name, and a revert makes earlier evidence void."""
    shadow = shadow_of(found)
    began = datetime.fromisoformat(shadow.moves[0].at)
    return (
        f"reconciliations/{found.table.metadata.table_uuid}-{began:%Y%m%dT%H%M%S}/{len(shadow.moves):03}-{shadow.stage}"
    )


def shadow_of(found: Found) -> Shadow:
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


def report_standing(context: Context, found: Found, wait: float | None = None) -> ShadowStatus:
    shadow, records = shadow_of(found), Records(context, found.target.state_folder)
    runs, since, failure = records.runs(found), shadow.moves[-1].at, records.failure()
    status = ShadowStatus(
        shadow.stage.value,
        since,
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
    context.report.shadow = status
    if failure and not failure.caught_up_at and shadow.stage.writes_source:
        message = f"{counted(failure.count, 'sync')} failed since {failure.since}, the last with: {failure.error}"
        context.report.add(warning(Code.SYNC_FAILED, message, count=failure.count))
    return status
