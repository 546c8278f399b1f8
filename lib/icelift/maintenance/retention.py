"""Which snapshots expire: Iceberg's rules of retention, and what a migration or an open branch still needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRef, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot

from icelift.core.maintenance_policy import Policy
from icelift.state.model import CUTOVER_TAG, Phase, State

_MAX_REF_AGE = "history.expire.max-ref-age-ms"


class Expiry(NamedTuple):
    """The snapshots and refs that are due to expire, and those that a rollback keeps from it."""

    snapshots: list[int]
    refs: list[str]  # that have outlived their own limit
    kept_for_rollback: list[int]


def expiry_of(metadata: TableMetadata, state: State | None, policy: Policy, now_ms: int) -> Expiry:
    by_id = {snapshot.snapshot_id: snapshot for snapshot in metadata.snapshots}

    def ancestry(snapshot_id: int | None) -> Iterator[Snapshot]:
        while snapshot := by_id.get(snapshot_id or 0):
            yield snapshot
            snapshot_id = snapshot.parent_snapshot_id

    def has_lapsed(name: str, ref: SnapshotRef) -> bool:
        limit = ref.max_ref_age_ms or int(metadata.properties.get(_MAX_REF_AGE, 0))
        return name != "main" and ref.snapshot_id in by_id and 0 < limit < now_ms - by_id[ref.snapshot_id].timestamp_ms

    refs = {name: ref for name, ref in metadata.refs.items() if not has_lapsed(name, ref)}
    tagged = {ref.snapshot_id for name, ref in refs.items() if name == CUTOVER_TAG}
    main = list(ancestry(metadata.current_snapshot_id))
    on_main = {snapshot.snapshot_id for snapshot in main}
    kept, on_branches = (
        {metadata.current_snapshot_id, *(ref.snapshot_id for name, ref in refs.items() if name != CUTOVER_TAG)},
        set(on_main),
    )
    for name, ref in refs.items():
        if ref.snapshot_ref_type is SnapshotRefType.BRANCH:
            line = list(ancestry(ref.snapshot_id))
            on_branches.update(snapshot.snapshot_id for snapshot in line)
            kept.update(_retained(line, ref, policy, now_ms))
            if name != "main":
                kept.update(_since_fork(line, main, policy.snapshot_age * 1000, now_ms))
    strays = (snapshot for snapshot in metadata.snapshots if snapshot.snapshot_id not in on_branches)
    kept.update(s.snapshot_id for s in strays if _is_young(s, policy.snapshot_age * 1000, now_ms))
    needed = [one for one in dict.fromkeys((*_needed(state, on_main), *tagged)) if one in by_id and one not in kept]
    oldest = min((by_id[one].timestamp_ms for one in (*kept, *needed) if one in by_id), default=now_ms)
    if state and state.phase is Phase.SYNCED and (ours := by_id.get(state.snapshot_id)) and ours.timestamp_ms > oldest:
        kept.add(ours.snapshot_id)  # without it, a sync could not tell if main were set back to an older one
    expired = [one for one in by_id if one not in kept and one not in needed]
    return Expiry(expired, [name for name in metadata.refs if name not in refs], needed)


def _retained(line: list[Snapshot], ref: SnapshotRef, policy: Policy, now_ms: int) -> Iterator[int]:
    """A branch's own settings win over the policy, its count too."""
    least = ref.min_snapshots_to_keep or policy.min_snapshots
    most = None if ref.max_snapshot_age_ms else policy.max_snapshots
    for count, snapshot in enumerate(line):
        is_young = _is_young(snapshot, ref.max_snapshot_age_ms or policy.snapshot_age * 1000, now_ms)
        if count >= least and not (is_young and (most is None or count < most)):
            return
        yield snapshot.snapshot_id


def _since_fork(branch: list[Snapshot], main: list[Snapshot], age_ms: float, now_ms: int) -> Iterator[int]:
    """Publishing a branch goes by what both have done since they parted, so no count cuts that short."""
    shared = {snapshot.snapshot_id for snapshot in branch} & {snapshot.snapshot_id for snapshot in main}
    since = [s for s in (*branch, *main) if shared and s.snapshot_id not in shared and _is_young(s, age_ms, now_ms)]
    yield from (snapshot.snapshot_id for snapshot in since)
    yield from (
        s.parent_snapshot_id for s in since if s.parent_snapshot_id is not None and s.parent_snapshot_id in shared
    )


def _is_young(snapshot: Snapshot, age_ms: float, now_ms: int) -> bool:
    return now_ms - snapshot.timestamp_ms < age_ms


def _needed(state: State | None, on_main: set[int]) -> Iterator[int]:
    if state and state.phase is not Phase.FINALIZED:
        if state.cutover and state.phase is Phase.CUTOVER:
            yield state.cutover.snapshot_id
        if state.snapshot_id not in on_main:  # it shows that someone has rolled the table back past a sync
            yield state.snapshot_id
