"""A table that holds the last copy of some rows, since its source has lost them, on its way to a cutover."""

from __future__ import annotations

from dataclasses import replace

from icelift.core.errors import RefusedError
from icelift.core.file_tables import excluding, first_path, total
from icelift.core.findings import Code, fault, warning
from icelift.core.globs import exclude_flag
from icelift.core.options import Options
from icelift.core.source_kind import SourceKind
from icelift.core.units import counted
from icelift.migration.duplicate_check import plain_appends
from icelift.migration.integrity_checks import require_complete_before_pause
from icelift.migration.late_writes import list_drift, lost_loans
from icelift.migration.ledger_comparison import present_listing
from icelift.migration.target_state import is_untouched
from icelift.state.context import Context
from icelift.state.ledger import Changes, read_ledger
from icelift.state.locate import LocatedTable
from icelift.state.model import Phase, State
from icelift.state.transitions import refuse_shadow


def has_lost_its_source(context: Context, found: LocatedTable, options: Options) -> bool:
    """For a shadow, which can then go no further by its own steps."""
    if found.state.phase is not Phase.SYNCED or not found.state.has_ledger:
        return False
    return options.keep_removed or not present_listing(context, found.state.sources[0]).files.num_rows


def keeping_lost_rows(context: Context, found: LocatedTable, options: Options) -> State:
    """The state from which to cut over. It has changed if rows must outlive their source's files from now on."""
    ledger, sources = read_ledger(context.stores, found.state.ledger), list(found.state.sources)
    drift = list_drift(context, found, ledger)
    for index, (tracked, inventory, changes) in enumerate(zip(sources, drift.inventories, drift.changes, strict=True)):
        rows, is_gone, kept = total(changes.stale, "rows"), not inventory.files.num_rows, tracked.recorded.keep_removed
        if not (rows and (is_gone or kept or options.keep_removed)):
            require_complete_before_pause(context, inventory)
            continue
        jobs = tuple(finding for finding in inventory.findings if finding.code is Code.UNFINISHED_JOB)
        require_complete_before_pause(context, replace(inventory, findings=jobs))
        if not kept:
            if lost := list(lost_loans(context, found, ledger, drift)):
                raise RefusedError.because(*lost)
            _require_no_stand_ins(changes, tracked.kind)
            message = (
                f"{tracked.source} {'lists no files' if is_gone else 'has lost files'}, so {found.target} would keep "
                f"the last copy of {counted(rows, 'row')}, and no rollback could write them back."
            )
            if not is_untouched(found.table.metadata, found.state):
                message += " Others have written to it, and their changes stay."
            if not options.keep_removed:  # a lost mount or permission looks just the same
                context.controls.confirm(f"{message} Check the source's location and your access.")
            context.reporter.add(warning(Code.SOURCE_CHANGED, message, count=changes.removed.num_rows))
            sources[index] = replace(tracked, allowed=tracked.allowed | {"removed_files": "keep"})
    if found.state.shadow and tuple(sources) == found.state.sources:
        refuse_shadow(str(found.target), found.state, "Move it on with shadow advance.")
    if found.state.shadow:
        message = f"This ends the shadow. Point its writers, its readers and any view at {found.target}."
        context.reporter.add(warning(Code.REPOINT, message))
    return replace(found.state, sources=tuple(sources), shadow=None)


def _require_no_stand_ins(changes: Changes, kind: SourceKind) -> None:
    """A compaction or an overwrite leaves new files for the old, and the table would get the rows of both."""
    doubtful = excluding(changes.new, plain_appends(changes.new, changes.stale, kind=kind)["path"])
    if (files := changes.changed if changes.changed.num_rows else doubtful).num_rows:
        how = "has changed" if changes.changed.num_rows else "is new, and may stand in for a file that has gone"
        keep = "" if kind.has_log else f" To keep the old rows without it, pass {exclude_flag(first_path(files))} too."
        message = f"{first_path(files)} {how}. To follow the source, leave out --removed-files.{keep}"
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=first_path(files), count=files.num_rows))
