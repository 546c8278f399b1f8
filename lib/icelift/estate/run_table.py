"""What a command over an estate does with one table, given where that table stands."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from icelift.catalogs.placeholder import is_placeholder
from icelift.catalogs.target import Target
from icelift.commands.estate import RunTableOptions
from icelift.consumers import dependent_views
from icelift.core.controls import shadow_options_of
from icelift.core.errors import IceliftError, RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.locations import join
from icelift.core.options import Options
from icelift.core.results.shadow import Stage
from icelift.estate.members import Member
from icelift.maintenance.maintain import maintain_table
from icelift.maintenance.table import Asked, open_table
from icelift.migration import pipeline
from icelift.migration.preparation import prepare
from icelift.migration.rerun import options_for
from icelift.shadow.start import point_everyone, start
from icelift.state.context import Context
from icelift.state.locate import LocatedTable, find_table, is_lost, read_note
from icelift.state.model import Phase, now
from icelift.state.source_identity import find_tracked
from icelift.storage.records import RecordFormat, record

NOT_MIGRATED = "It has not been migrated."
_FAILURE = "last-failure.json"


@record
class _Failure:
    status: str
    error: str
    at: str


_FAILURE_FORMAT = RecordFormat(_Failure, "The record of the last failure", "Delete it.")


def find_member(context: Context, member: Member, target: Target) -> LocatedTable | None:
    found = find_table(context, target)
    return found if found and find_tracked(found.state, member.source) else None


def why_passed_over(command: str, context: Context, target: Target, found: LocatedTable | None) -> str | None:
    if found is None:
        return _why_absent(command, context, target)
    shadow, phase = found.state.shadow, found.state.phase
    is_live_shadow = shadow is not None and shadow.stage is not Stage.RETIRED
    if command == "shadow reconcile":
        return None if is_live_shadow else "It is no shadow, or has been retired."
    if is_live_shadow and command in ("sync", "cutover", "finalize"):
        return "It is a shadow, which its writers keep in step and shadow advance moves on."
    is_past = {
        "sync": phase is not (Phase.CUTOVER if context.controls.emptied else Phase.SYNCED),
        "cutover": phase is Phase.FINALIZED,
        "verify": phase is Phase.FINALIZED,
    }
    return f"It is in the phase {phase}." if is_past.get(command) else None


def _why_absent(command: str, context: Context, target: Target) -> str | None:
    """None where the command itself can say what has become of the table."""
    if is_lost(context, target) and not find_table(context, target):
        return None
    if other := find_table(context, target):
        message = f"{target} was migrated from {other.state.source}. Give this table another `target`."
        raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
    if command in ("verify", "cutover", "finalize"):  # success would say that the whole wave has got this far
        message = f"{NOT_MIGRATED} Run it first, or give it a `skip`. {last_failure(context, target) or ''}"
        raise RefusedError.because(fault(Code.WRONG_PHASE, message.strip()))
    note = read_note(context, target) if command == "rollback" else None
    if note and dependent_views.await_put_back(context, target):
        return None
    return None if note and note.step in ("restoring", "recreating", "dropping") else NOT_MIGRATED


def migrate_member(context: Context, member: Member, target: Target, options: Options, asked: Asked) -> str | None:
    """Says why, if the table was there already. Maintenance follows either way, as a kill may have come between."""
    strategy, found = member.settings.get("strategy", "auto"), find_member(context, member, target)
    is_done = found is not None and (strategy != "shadow" or found.state.shadow is not None)
    if found and is_done:
        _resume(context, member, strategy, found, options)
    else:
        _migrate(context, member, strategy, target, options)
    if member.settings.get("maintain") == "true" and (found or not context.controls.dry_run):
        _maintain(context, target, asked)
    return "It has been migrated before." if is_done else None


def _resume(context: Context, member: Member, strategy: Any, found: LocatedTable, options: Options) -> None:
    """Refuses settings that have changed since the migration, and finishes a shadow's start."""
    state = found.state
    if state.phase is not Phase.SYNCED or (tracked := find_tracked(state, member.source)) is None:
        return
    wanted: Any = {"auto": tracked.strategy, "shadow": "ctas"}.get(strategy, strategy)
    options_for(wanted, tracked.source, options, str(found.target), found.table.metadata, state)
    if state.shadow and state.shadow.stage is Stage.DUAL_WRITE and not context.controls.dry_run:
        point_everyone(context, found)  # a kill may have come between its commit and this


def _migrate(context: Context, member: Member, strategy: Any, target: Target, options: Options) -> None:
    if strategy == "auto" and (table := target.load()) and not is_placeholder(table):
        message = f"{target} exists. Give this table another `target`, or `strategy: add-files` to add to that one."
        raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
    if context.controls.dry_run:
        prepare(context, {"auto": None, "shadow": "ctas"}.get(strategy, strategy), member.source, target, options)
    elif strategy == "shadow":
        shadow = shadow_options_of(RunTableOptions.parse(member.arguments_for("run")).values)
        start(context, member.source, target, options, shadow)
    else:
        pipeline.migrate(context, None if strategy == "auto" else strategy, member.source, target, options)


def _maintain(context: Context, target: Target, asked: Asked) -> None:
    """A command of its own, so that its verification does not take the place of the migration's in the report."""
    context.reporter.add_steps()
    with context.reporter.for_a_part() as reporter:
        maintain_table(open_table(replace(context, reporter=reporter), target, asked), context.reporter.add_steps)


def record_failure(context: Context, target: Target, error: IceliftError | None) -> None:
    """A table that never came to be has no properties, and status must still be able to say why."""
    with suppress(IceliftError, OSError):
        path = join(target.state_folder, _FAILURE)
        if error is None:
            context.stores.delete([path])
        else:
            _FAILURE_FORMAT.write(context.stores, path, _Failure(error.status, str(error), now()))


def last_failure(context: Context, target: Target) -> str | None:
    with suppress(UsageError):  # there is no state folder
        # It only explains another refusal, which its own would hide.
        if failure := _FAILURE_FORMAT.read(context.stores, join(target.state_folder, _FAILURE), past_damage=True):
            return f"The run of {failure.at} ended as {failure.status}: {failure.error}"
    return None
