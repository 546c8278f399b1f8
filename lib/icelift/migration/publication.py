"""The ledger and the state that a publication leaves."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from icelift.core.file_tables import among, excluding, paths_of
from icelift.core.results.switchover import Step
from icelift.migration.preparation import Prepared
from icelift.planning.placement import Action
from icelift.staging.attempt import Attempt
from icelift.state import ledger
from icelift.state.model import Phase, State, now, who
from icelift.state.transitions import moved, require_legal


def next_ledger(prepared: Prepared, attempt: Attempt) -> tuple[pa.Table, pa.Table]:
    """The files whose rows the table will hold, and the borrowed ones that it will have let go."""
    plan, before, stale = prepared.plan, prepared.standing.ledger, prepared.pending.stale
    files = ledger.extended(
        excluding(before, stale["path"]),
        excluding(plan.source.files, plan.rebuild.in_part),  # these still feed what they fed
        attempt.fed_partitions,
        spec_id=plan.arrangement.spec.spec_id,
        snapshot_id=attempt.snapshot_id,
        source=prepared.tracked.source,
    )
    leaving = ledger.retire(among(before, paths_of(stale, plan.rebuild.reread)))
    return files, pa.concat_tables([prepared.standing.retired, leaving])


def next_state(prepared: Prepared, snapshot_id: int, ledger_path: str) -> State:
    plan, standing, level = prepared.plan, prepared.standing, prepared.options.verify
    added = plan.amount_to(Action.REGISTER) + plan.amount_to(Action.REWRITE)
    step = Step(
        prepared.command, now(), who(), snapshot_id, level, added.files, added.rows, plan.rebuild.removed.num_rows
    )
    before = standing.state or State(Phase.SYNCED, (), 0, "", False, True, (), created=standing.table is None)
    if before.phase is Phase.ROLLED_BACK:
        before = moved(standing.name, before, Phase.SYNCED)
    require_legal(standing.name, standing.state, before, prepared.command)
    sources = {tracked.source: tracked for tracked in (*before.sources, prepared.tracked)}
    return replace(
        before.after(step),
        sources=tuple(sources.values()),
        ledger=ledger_path,
        has_own_rows=standing.has_own_rows,
        fully_verified=level == "full" and (before.fully_verified or prepared.command == "repair"),
    )
