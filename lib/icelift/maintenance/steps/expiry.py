"""The step `expire`. Iceberg's own refuses a table that borrows files, or else deletes them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from pyiceberg.table import update

from icelift.catalogs.history import same_rows_note
from icelift.commit.producer import PendingCommit, commit, commit_rebasing
from icelift.core.errors import LostRaceError
from icelift.core.file_tables import excluding, first_path, paths_of, total
from icelift.core.findings import Code, note, warning
from icelift.core.inventory import rows_of
from icelift.core.units import counted, format_duration, format_size
from icelift.maintenance.ownership import GC
from icelift.maintenance.reachable_files import apart_from, named_by, reachable, statistics_files
from icelift.maintenance.retention import Expiry, expiry_of
from icelift.maintenance.shared_folders import require_sole_occupant, require_unshared_loans
from icelift.maintenance.steps.result import Result, skipped
from icelift.maintenance.table import MaintainedTable
from icelift.migration.emptied_partitions import unsettled
from icelift.staging.definition import Definition
from icelift.staging.snapshots import now_ms
from icelift.state.expired_files import remember
from icelift.state.ledger import read_with_retired
from icelift.state.locate import LocatedTable
from icelift.state.model import Phase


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
