"""Bringing the table up to date with what the dual writers have written."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from icelift.catalogs.target import Target
from icelift.commit.state_commit import commit_state
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.locations import join, parent
from icelift.core.options import Options
from icelift.core.partition_filter import Condition
from icelift.migration.preparation import Prepared
from icelift.migration.sync import catch_up
from icelift.state.context import Context
from icelift.state.ledger import open_ledger
from icelift.state.ledger_parts import parts_folder
from icelift.state.locate import LocatedTable, require_table
from icelift.state.model import Phase, now
from icelift.state.shadow_records import ShadowRecords
from icelift.state.transitions import moved
from icelift.storage import Stores
from icelift.writers.journal import Journal


def follow(
    context: Context,
    target: Target,
    options: Options,
    *,
    repair: bool = False,
    own: tuple[str, Sequence[Condition]] | None = None,
    approve: Callable[[Prepared], None] = lambda _: None,
) -> None:
    """`own` is a batch and what it touched. If all earlier ones are synced, only those partitions are listed."""
    found, journal = require_table(context, target), Journal(context, target.state_folder)
    records, is_reverting = ShadowRecords(context, target.state_folder), found.state.phase is Phase.ROLLED_BACK
    if not found.state.has_ledger:
        if is_reverting:
            synced = replace(moved(str(target), found.state, Phase.SYNCED), has_own_rows=True)
            commit_state(context, target, found.table, synced, "shadow-revert")
        return
    if not context.controls.dry_run:
        journal.finish_all()
    marks = journal.unsynced()

    def check(prepared: Prepared) -> None:
        _refuse_if_record(prepared)
        approve(prepared)

    batch, touched = own or ("", ())
    is_only_news = bool(touched) and marks == [batch] and not is_reverting
    with _repairing(context, repair or is_reverting):
        if not (is_only_news and _follow_part(context, target, options, touched)):
            catch_up(context, target, options, check)
    if context.controls.dry_run:
        return
    journal.mark_synced(marks)
    if is_reverting:
        records.point(require_table(context, target).state)
    failure = records.failure(past_damage=True)  # the sync is done, and may be the last step of a revert
    if failure and not failure.caught_up_at:
        records.record_failure(replace(failure, caught_up_at=now()))


def _follow_part(context: Context, target: Target, options: Options, touched: Sequence[Condition]) -> bool:
    """Refused where a rebuild needs files of other partitions. If anything else is the cause, it will show again."""
    with suppress(RefusedError):
        catch_up(context, target, replace(options, partition_filter=tuple(touched)), _refuse_if_record)
        return True
    return False


def _refuse_if_record(prepared: Prepared) -> None:
    if prepared.standing.is_record:
        message = "The table has become the only copy that is written, so what reaches the source now stays there."
        raise RefusedError.because(fault(Code.WRONG_PHASE, message))


@contextmanager
def _repairing(context: Context, repair: bool) -> Iterator[None]:
    before, context.controls = context.controls, replace(context.controls, repair=repair)
    try:
        yield
    finally:
        context.controls = before


def drop_old_ledgers(context: Context, before: LocatedTable) -> None:
    """Every sync writes one, and a stream syncs all day. Those of the steps in the history are kept."""
    state, stores = require_table(context, before.target).state, context.stores
    kept = {step.snapshot_id for step in state.history}
    if old := tuple(f"{step.snapshot_id}-" for step in before.state.history if step.snapshot_id not in kept):
        folder = parent(state.ledger)
        paths = [entry.path for entry in stores.at(folder).walk(folder) if entry.path.endswith(".parquet")]
        dropped = [path for path in paths if path != state.ledger and path.rpartition("/")[2].startswith(old)]
        if unused := _parts_of(stores, dropped):
            others = [path for path in paths if path not in dropped and path != state.ledger]
            unused -= {*_parts_of(stores, others), *(part.name for part in open_ledger(stores, state.ledger).parts)}
        stores.delete([*(join(parts_folder(state.ledger), name) for name in sorted(unused)), *dropped])


def _parts_of(stores: Stores, ledgers: Sequence[str]) -> set[str]:
    """Of earlier ledgers, which nothing needs, and which another writer may be deleting."""
    names = set[str]()
    for path in ledgers:
        with suppress(RefusedError):
            names.update(part.name for part in open_ledger(stores, path).parts)
    return names
