"""The proof that a table holds its source's rows, which a cutover needs at the moment of the switch."""

from __future__ import annotations

from dataclasses import dataclass, replace

from icelift.catalogs.history import may_have_lost_rows
from icelift.catalogs.target import Target
from icelift.commit.state_commit import commit_state
from icelift.core.errors import LostRaceError
from icelift.core.findings import Code, Severity
from icelift.core.options import Options
from icelift.migration.integrity_checks import has_replaced_columns
from icelift.migration.ledger_comparison import accept, compare_with_ledger
from icelift.migration.sync import catch_up
from icelift.migration.target_state import is_untouched
from icelift.staging.definition import mapping_note
from icelift.state.context import Context
from icelift.state.ledger import read_ledger
from icelift.state.locate import LocatedTable, require_table
from icelift.state.model import State


@dataclass
class Proof:
    is_doubted: bool = False  # whatever earlier runs have shown
    snapshot_id: int | None = None  # in which this run has verified the whole table
    schema_id: int | None = None

    def covers(self, found: LocatedTable) -> bool:
        metadata, state = found.table.metadata, found.state
        if found.is_record:
            return True
        if self.is_doubted or not (state.fully_verified and (state.has_own_rows or is_untouched(metadata, state))):
            return False
        # Earlier verifications say nothing of what others have since deleted, or of a column that they have replaced.
        rows_stand = not state.has_own_rows or (self.snapshot_id and not may_have_lost_rows(metadata, self.snapshot_id))
        return bool(rows_stand and (self.schema_id == metadata.current_schema_id or not has_replaced_columns(metadata)))

    def cover(self, context: Context, target: Target, options: Options) -> None:
        """Verifies the whole table, unless an unbroken chain of full verifications has."""
        if not self.covers(require_table(context, target)):
            catch_up(context, target, options)
            self.verify(context, require_table(context, target), options)

    def verify(self, context: Context, found: LocatedTable, options: Options) -> None:
        """Commits the state that it is given, if the table passes under it."""
        target, table, state = found
        may_add = state.sources[0].strategy == "add-files" or not state.mirrors_sources
        state = replace(
            state,
            has_own_rows=state.has_own_rows or (may_add and not is_untouched(table.metadata, state)),
            sources=tuple(replace(tracked, allowed=tracked.allowed | options.leniency()) for tracked in state.sources),
        )
        with context.step("verify", "Verifying the whole table (full)"):
            ledger = read_ledger(context.stores, state.ledger)
            verdict, lag, _ = compare_with_ledger(
                context, table, state, ledger, "full", allow_own_rows=True, to_switch=True
            )
        if lag and (lag.changed_files or lag.removed_files) and state.mirrors_sources:
            raise LostRaceError("The source was overwritten during verification. Stop those jobs, and run again.")
        if context.controls.accept_missing and state.has_own_rows:
            missing = [one for one in verdict.differences if one.code is Code.ROWS_DIFFER]
            context.reporter.add(*(replace(one, severity=Severity.WARNING) for one in missing))
            verdict = verdict._replace(differences=[one for one in verdict.differences if one not in missing])
        accept(context, verdict, f" Nothing was switched.{_way_on(state)}")
        state, mapping = replace(state, fully_verified=True), mapping_note(table.properties)
        state = commit_state(context, target, table, state, "verify", verification="full", properties=mapping).state
        self.is_doubted, self.snapshot_id, self.schema_id = False, state.snapshot_id, table.metadata.current_schema_id


def _way_on(state: State) -> str:
    repair = " sync --repair mends the table." if state.created and len(state.sources) == 1 else ""
    return repair + (" If rows were deleted on purpose, pass --missing-rows accept." if state.has_own_rows else "")
