"""The step `expire`. Iceberg's own refuses a table that borrows files, or else deletes them.

Which snapshots expire follows from Iceberg's rules of retention, and what a migration or an open branch still needs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRef, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.history import same_rows_note
from icelift.commit.producer import PendingCommit, commit, commit_rebasing
from icelift.core.errors import LostRaceError
from icelift.core.file_tables import excluding, first_path, paths_of, total
from icelift.core.findings import Code, note, warning
from icelift.core.inventory import rows_of
from icelift.core.maintenance_policy import Policy
from icelift.core.units import counted, format_duration, format_size
from icelift.maintenance.ownership import GC
from icelift.maintenance.reachable_files import apart_from, named_by, reachable, statistics_files
from icelift.maintenance.shared_folders import require_sole_occupant, require_unshared_loans
from icelift.maintenance.steps.result import Result, skipped
from icelift.maintenance.table import MaintainedTable
from icelift.migration.emptied_partitions import unsettled
from icelift.staging.definition import Definition
from icelift.staging.snapshots import now_ms
from icelift.state.ledger import read_with_retired, remember
from icelift.state.locate import LocatedTable
from icelift.state.model import CUTOVER_TAG, Phase, State

_MAX_REF_AGE = "history.expire.max-ref-age-ms"


def expire(subject: MaintainedTable) -> Result:
    context, policy, before = subject.context, subject.policy, {"snapshots": len(subject.metadata.snapshots)}
    if subject.ownership.why_nothing:
        return skipped(subject.ownership.why_nothing, before)
    expiry = _expiry(subject)
    if expiry.kept_for_rollback:
        message = (
            f"Snapshot {expiry.kept_for_rollback[0]} of {subject} and its files stay until finalize, for a rollback."
        )
        context.reporter.add(note(Code.KEPT_FOR_ROLLBACK, message))
    if not (expiry.snapshots or expiry.refs):
        why = f"every snapshot is younger than {format_duration(policy.snapshot_age)}"
        return skipped(
            f"{why}, among the last {policy.min_snapshots}, or needed by a tag, a branch or a rollback", before
        )
    require_sole_occupant(subject, other_tables_matter=False)
    # Read first: once they have expired, another clean-up may take their manifests away.
    named = _named(subject, expiry)
    staying = [s for s in subject.metadata.snapshots if s.snapshot_id not in expiry.snapshots]
    if subject.ownership.is_handed_over and subject.ownership.outside(named).num_rows:
        require_unshared_loans(subject, apart_from(named, named_by(context, staying)))
    if context.controls.dry_run:
        kept = named_by(context, staying)
        return Result("planned", f"Would expire {_work(subject, expiry, apart_from(named, kept), 'delete')}", before)

    remember_others_imports(subject, named)
    commit_rebasing(context, subject.target, lambda: _prepare(subject.reloaded(), expiry))
    latest = subject.reloaded()
    needed = reachable(context, latest.table)
    freed = apart_from(named, needed)
    own = latest.ownership.own(freed)
    context.stores.delete(path for (path,) in rows_of(own.sort_by("path"), "path"))
    if latest.ownership.borrowed(freed).num_rows and not latest.ownership.borrowed(needed).num_rows:
        _end_loan(latest)
    after = {
        "snapshots": len(latest.metadata.snapshots),
        "deleted_files": own.num_rows,
        "deleted_bytes": total(own, "size"),
    }
    return Result("done", f"Expired {_work(latest, expiry, freed, 'deleted')}", before, after)


def _expiry(subject: MaintainedTable) -> Expiry:
    expiry, state = expiry_of(subject.metadata, subject.state, subject.policy, now_ms()), subject.state
    if not (state and expiry.snapshots):
        return expiry
    needed = unsettled(subject.context, LocatedTable(subject.target, subject.table, state)).snapshots
    if spared := [one for one in expiry.snapshots if one in needed]:
        message = f"{subject} keeps its snapshots until the partitions that status reports are restored or accepted."
        subject.context.reporter.add(warning(Code.PARTITIONS_EMPTIED, message, count=len(spared)))
    return expiry._replace(snapshots=[one for one in expiry.snapshots if one not in needed])


def _named(subject: MaintainedTable, expiry: Expiry) -> pa.Table:
    metadata, leaving = subject.metadata, set(expiry.snapshots)
    staying = metadata.model_copy(
        update={
            name: [file for file in getattr(metadata, name) if file.snapshot_id not in leaving]
            for name in ("statistics", "partition_statistics")
        }
    )
    snapshots = [snapshot for snapshot in metadata.snapshots if snapshot.snapshot_id in leaving]
    statistics = excluding(statistics_files(metadata), statistics_files(staying)["path"])
    return pa.concat_tables([named_by(subject.context, snapshots), statistics])


def remember_others_imports(subject: MaintainedTable, named: pa.Table) -> None:
    """The ledger lacks the source files that another tool has added, so only these snapshots tell add-files of them."""
    state, stores = subject.state, subject.context.stores
    if state and state.has_ledger and state.phase is not Phase.FINALIZED:
        ledger, retired = read_with_retired(stores, state.ledger)
        remember(stores, subject.metadata, excluding(subject.ownership.borrowed(named), paths_of(ledger, retired)))


def _prepare(subject: MaintainedTable, planned: Expiry) -> PendingCommit | None:
    """Only what was planned and is still due: a tag may have been set meanwhile."""
    subject.require_changeable()
    due, metadata = _expiry(subject), subject.metadata
    leaving, refs = set(planned.snapshots) & set(due.snapshots), set(planned.refs) & set(due.refs)
    updates = [*(update.RemoveSnapshotRefUpdate(ref_name=name) for name in sorted(refs)), *removal_of(subject, leaving)]
    if remembered := _told_by_history(subject):
        updates.append(update.SetPropertiesUpdate(updates=remembered))
    if not (leaving or refs):
        return None
    return PendingCommit(
        Definition(metadata, tuple(updates), asserts_refs=True),
        metadata.current_snapshot_id,
        lambda now: not (leaving & {snapshot.snapshot_id for snapshot in now.snapshots} or refs & now.refs.keys()),
    )


def _told_by_history(subject: MaintainedTable) -> dict[str, str]:
    """The properties that go on saying what the expired snapshots showed."""
    if subject.state is None:
        return {}
    overwrites = unsettled(subject.context, LocatedTable(subject.target, subject.table, subject.state))
    return same_rows_note(subject.metadata, subject.state.snapshot_id) | overwrites.properties


def removal_of(subject: MaintainedTable, leaving: set[int]) -> Iterator[update.TableUpdate]:
    for file in subject.metadata.partition_statistics:
        if file.snapshot_id in leaving:
            yield update.RemovePartitionStatisticsUpdate(snapshot_id=file.snapshot_id)
    # REST servers built on Iceberg before 1.10 take one snapshot an update.
    groups = [[one] for one in sorted(leaving)] if subject.target.capabilities.chooses_location else [sorted(leaving)]
    yield from (update.RemoveSnapshotsUpdate(snapshot_ids=group) for group in groups if group)


def _end_loan(subject: MaintainedTable) -> None:
    """No snapshot names a file of the source any more. If a sync gets in first, the flag rightly stays."""
    metadata = subject.metadata
    # After a cutover the flag also keeps others from expiring what a rollback needs.
    if subject.state and subject.state.cutover is None and metadata.properties.get(GC) == "false":
        definition = Definition(metadata, (update.SetPropertiesUpdate(updates={GC: "true"}),), asserts_refs=True)
        with suppress(LostRaceError):
            pending = PendingCommit(
                definition, metadata.current_snapshot_id, lambda now: now.properties.get(GC) == "true"
            )
            commit(subject.context, subject.target, pending)
            message = (
                f"{subject} borrows no file any more, so {GC} is true. A sync that borrows one turns it off again."
            )
            subject.context.reporter.add(note(Code.BORROWED_FILES, message))


def _work(subject: MaintainedTable, expiry: Expiry, freed: pa.Table, verb: str) -> str:
    own, borrowed = subject.ownership.own(freed), subject.ownership.borrowed(freed)
    if borrowed.num_rows:
        remedy = (
            "finalize --delete-source can delete them" if subject.state else "Delete them if nothing else uses them"
        )
        message = (
            f"{subject} no longer needs {counted(borrowed.num_rows, 'file')} outside its own folders, such as "
            f"{first_path(borrowed)}. They stay. {remedy}."
        )
        subject.context.reporter.add(note(Code.FILES_LEFT, message, file=first_path(borrowed), count=borrowed.num_rows))
    refs = f" and {', '.join(map(repr, expiry.refs))}" if expiry.refs else ""
    return (
        f"{counted(len(expiry.snapshots), 'snapshot')}{refs}, and {verb} {counted(own.num_rows, 'file')} "
        f"({format_size(total(own, 'size'))})."
    )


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
