"""The `sync` command: the migration once more, with the options that the table has recorded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from icelift.catalogs.target import Target
from icelift.core.errors import DataDiffersError, RefusedError
from icelift.core.findings import Code, Finding, fault
from icelift.core.options import Options
from icelift.core.units import counted
from icelift.migration.emptied_partitions import settle_emptied
from icelift.migration.late_writes import list_drift, stray_writes
from icelift.migration.pipeline import carry_out, replanning
from icelift.migration.preparation import Prepared, prepare_sync
from icelift.state.context import Context
from icelift.state.ledger import read_ledger
from icelift.state.locate import require_table, unless_renamed
from icelift.writers.journal import Journal


@dataclass(frozen=True)
class CaughtUp:
    """What a sync of every source has seen and done."""

    files_read: int
    listing_findings: tuple[Finding, ...]


def sync(context: Context, target: Target, options: Options) -> None:
    if context.controls.emptied:
        replanning(context, lambda: settle_emptied(context, require_table(context, target)))
        return
    if not context.controls.dry_run and require_table(context, target).state.shadow:
        Journal(context, target.state_folder).finish_all()  # or it would follow half of a killed batch
    catch_up(context, target, options, partial(_confirm, context))
    if not context.controls.dry_run and require_table(context, target).is_record:
        report_strays(context, target)


def plan_sync(context: Context, target: Target, options: Options) -> None:
    context.controls = replace(context.controls, dry_run=True)
    sync(context, target, options)


def catch_up(
    context: Context, target: Target, options: Options, approve: Callable[[Prepared], None] = lambda _: None
) -> CaughtUp:
    """One commit for each source that has changed."""

    def attempt(source: str) -> CaughtUp:
        found = require_table(context, target)
        with unless_renamed(context, found):
            inventory, prepared = prepare_sync(context, source, found.target, options)
            if prepared is None:
                return CaughtUp(0, tuple(inventory.findings))
            approve(prepared)
            if not context.controls.dry_run:
                carry_out(context, found.target, prepared)
        return CaughtUp(prepared.plan.source.files.num_rows, tuple(inventory.findings))

    synced = [
        replanning(context, partial(attempt, tracked.source))
        for tracked in require_table(context, target).state.sources
    ]
    findings = dict.fromkeys(finding for one in synced for finding in one.listing_findings)
    return CaughtUp(sum(one.files_read for one in synced), tuple(findings))


def report_strays(context: Context, target: Target) -> None:
    found = require_table(context, target)
    drift = list_drift(context, found, read_ledger(context.stores, found.state.ledger))
    if strays := list(stray_writes(found, drift)):
        raise DataDiffersError.because(*strays)


def _confirm(context: Context, prepared: Prepared) -> None:
    name, controls, plan = prepared.standing.name, context.controls, prepared.plan
    if prepared.standing.is_record and controls.repair and prepared.pending:
        message = (
            f"{name} has taken its source's place and no longer equals it, so its ledger cannot be rebuilt. Restore "
            "the ledger, or pass --stray-writes accept to rollback and finalize, which then need none."
        )
        raise RefusedError.because(fault(Code.WRONG_PHASE, message))
    if prepared.standing.is_record and not controls.repair:
        files = counted(plan.source.files.num_rows, "file")
        controls.confirm(f"{name} has been cut over, and {files} at the old path may hold rows that it has already.")
    if controls.repair and (removed := plan.rebuild.removed.num_rows):
        controls.confirm(f"The repair replaces {counted(removed, 'file')} of {name}, with any rows that others wrote.")
