"""`shadow advance` and `shadow revert`. The commit that records a step comes last, so a rerun does the same step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from icelift.catalogs.target import Target
from icelift.commit.state_commit import commit_state
from icelift.consumers import shadow_view
from icelift.core.controls import ShadowOptions
from icelift.core.errors import LostRaceError, RefusedError, UsageError
from icelift.core.findings import Code, fault, warning
from icelift.core.options import Options
from icelift.core.results.shadow import Stage
from icelift.migration.collations import check_collations
from icelift.migration.integrity_checks import is_doubted, require_complete_source, require_whole
from icelift.migration.late_writes import list_drift, stray_writes, unregistered
from icelift.migration.ledger_comparison import accept, as_rows, require_every_column
from icelift.migration.pipeline import replanning
from icelift.shadow.catch_up import follow
from icelift.shadow.leases import Lease, changing_files, holding_writers
from icelift.shadow.live_compare import against_last_sync
from icelift.shadow.start import with_filled_columns
from icelift.sources.source import is_location
from icelift.state.context import Context
from icelift.state.ledger import read_ledger
from icelift.state.locate import LocatedTable, name_switch_of, require_table, write_entry
from icelift.state.model import Cutover, Phase, Shadow, State, now
from icelift.state.shadow_records import ShadowRecords, report_shadow, shadow_of
from icelift.state.transitions import Trigger, moved, require_phase
from icelift.switchover import rollback
from icelift.writers.journal import Journal
from icelift.writers.limits import losses_in_write_back


def advance(context: Context, target: Target, options: Options, asked: ShadowOptions) -> None:
    found, controls = require_table(context, target), context.controls
    shadow = shadow_of(found)
    if controls.force and asked.to is None:
        raise UsageError("--force needs --to PHASE, so that a retry of the command cannot take a second step.")
    lacking = report_shadow(context, found, asked.wait).gate
    if (to := _next(found, asked.to, 1)) is None:
        return
    require_phase(str(target), found.state, Trigger.SHADOW_ADVANCE)
    if lacking and not controls.force:
        message = (
            f"{target} cannot go on to {to} yet: {'; '.join(lacking)}. To go on regardless, pass --force --to {to}."
        )
        raise RefusedError.because(fault(Code.GATE, message))
    if lacking:
        context.reporter.add(warning(Code.FORCED, f"The step to {to} is forced, though {'; '.join(lacking)}."))
    wait = shadow.waits[shadow.stage.position] if asked.wait is None else asked.wait
    step = _Step(context, target, options, shadow, to, lacking, wait)
    if to is Stage.RETIRED:
        replanning(context, step.retire)
    elif not controls.dry_run:
        (step.move_reads if to is Stage.READS else step.move_writes)()
    report_shadow(context, require_table(context, target))


def revert(context: Context, target: Target, options: Options, asked: ShadowOptions) -> None:
    found, controls = require_table(context, target), context.controls
    shadow = shadow_of(found)
    report_shadow(context, found, past_damage=True)  # no record of the evidence may stand in the way back
    is_unfinished = found.state.phase is Phase.ROLLED_BACK
    to = None if is_unfinished and asked.to is None else _next(found, asked.to, -1)
    if to is Stage.READS:
        _write_back(context, found)
    if (to is Stage.READS or is_unfinished) and not controls.dry_run:
        follow(context, target, options)
    if to is Stage.DUAL_WRITE and not controls.dry_run:
        _Step(context, target, options, shadow, to).move_reads()
    report_shadow(context, require_table(context, target), past_damage=True)


def _next(found: LocatedTable, asked: Stage | None, direction: int) -> Stage | None:
    """None if the table is where it was asked to be."""
    stage, stages = shadow_of(found).stage, list(Stage)
    if asked is stage or (asked is None and direction > 0 and stage is Stage.RETIRED):
        return None
    position = stage.position + direction
    if stage is Stage.RETIRED:
        message = f"{found.target} is retired, so it has no source and no way back."
    elif position < 0:
        message = f"{found.target} is in dual-write, the first phase. To give the migration up, run rollback."
    elif asked not in (None, stages[position]):
        message = (
            f"{found.target} is in {stage}, and moves one phase at a time. This command goes to {stages[position]}."
        )
    else:
        return stages[position]
    raise RefusedError.because(fault(Code.WRONG_PHASE, message))


class _Step:
    def __init__(
        self,
        context: Context,
        target: Target,
        options: Options,
        before: Shadow,
        to: Stage,
        forced_past: tuple[str, ...] = (),
        wait: float | None = None,
    ) -> None:
        self._context, self._target, self._options, self._before, self._to = context, target, options, before, to
        self._forced_past, self._wait = forced_past, wait

    def move_reads(self) -> None:
        context, target = self._context, self._target

        def record() -> None:
            if found := self._unmoved():
                commit_state(context, target, found.table, self._after(found), self._command)

        if self._to is Stage.READS:
            follow(context, target, self._options)
        if found := self._unmoved():
            tracked = found.state.sources[0]
            if self._to is Stage.READS and tracked.kind.has_log and not found.state.has_ledger:  # so no sync has looked
                check_collations(context, context.list_source(tracked.source), tracked.recorded, is_new=False)
            shadow_view.point(context, found, at_iceberg=self._to is Stage.READS)
            replanning(context, record, tries=10)  # a stream's syncs compete with it

    def move_writes(self) -> None:
        context, target, records = self._context, self._target, ShadowRecords(self._context, self._target.state_folder)
        follow(context, target, self._options)  # so that little is left to do while writers wait
        self._look_again()
        with holding_writers(context.stores, target.state_folder, context.controls.max_pause) as hold:
            records.point(None)
            try:
                replanning(context, partial(self._hand_over, hold))
            finally:
                records.point(require_table(context, target).state)

    def _look_again(self) -> None:
        """For what can have befallen the table since it was last reconciled, with no snapshot to show it."""
        context, found = self._context, require_table(self._context, self._target)
        require_whole(context, found)
        if found.is_record or not found.state.has_ledger:
            return
        if is_doubted(context, found):
            inventory = context.list_source((tracked := found.state.sources[0]).source)
            require_every_column(as_rows(context, found.table, inventory, tracked.recorded, tracked)[1])
            with context.step("verify", "Verifying the whole table (full)"):
                _, comparison, _ = against_last_sync(context, found, replace(self._options, verify="full"))
            accept(context, comparison.verdict, " Nothing was switched. shadow repair mends the table.")

    def _hand_over(self, hold: Lease) -> None:
        context, target = self._context, self._target
        if not self._unmoved():
            return
        follow(context, target, self._options)
        if (found := self._unmoved()) is None:
            return
        source = found.state.source
        inventory = context.list_source(source)
        if found.state.has_ledger:  # or else the user's pipelines rightly go on writing it
            require_complete_source(context, inventory.findings, has_files=bool(inventory.files.num_rows))
        entry = None if is_location(source) else write_entry(context, target, name_switch_of(context, source).save())
        record = Cutover(str(target), str(target), "mark", now(), 0, entry, unregistered(inventory.findings))
        state = self._after(found)
        assert state.shadow
        shadow = with_filled_columns(context, inventory, state.shadow)
        hold.check()
        commit_state(context, target, found.table, replace(state, cutover=record, shadow=shadow), "switch")
        if not shadow.sync:
            context.reporter.add(warning(Code.REPOINT, f"Your pipelines may now stop writing {source}."))

    def retire(self) -> None:
        context, target = self._context, self._target
        if (found := self._unmoved()) is None:
            return
        if found.state.has_ledger and not context.controls.accept_stray:
            drift = list_drift(context, found, read_ledger(context.stores, found.state.ledger))
            if strays := list(stray_writes(found, drift)):
                advice = f"{strays[0].message} To go on regardless, pass --stray-writes accept."
                raise RefusedError.because(replace(strays[0], message=advice), *strays[1:])
        require_whole(context, found)
        context.controls.confirm(f"This ends the way back for {target}. The source's files stay.")
        if not context.controls.dry_run:
            commit_state(context, target, found.table, self._after(found), "finalize")

    @property
    def _command(self) -> str:
        return "shadow-advance" if self._to.position > self._before.stage.position else "shadow-revert"

    def _after(self, found: LocatedTable) -> State:
        return moved(str(self._target), found.state, self._to, self._forced_past, self._wait)

    def _unmoved(self) -> LocatedTable | None:
        """None if another run has taken this very step."""
        found = require_table(self._context, self._target)
        if shadow_of(found).moves == self._before.moves:
            return found
        if shadow_of(found).stage is not self._to:
            raise LostRaceError(
                f"Another run moved {self._target} to {shadow_of(found).stage} meanwhile. Check status."
            )
        return None


def _write_back(context: Context, before: LocatedTable) -> None:
    controls, target, state = context.controls, before.target, before.state
    is_lossy = any(losses_in_write_back(state.sources[0].recorded)) or controls.accept_stray or not state.has_ledger
    # It needs no confirmation where nothing is given up: the source gains rows that only the table has.
    context.controls = replace(controls, yes=controls.yes or not (is_lossy or controls.discard_changes))

    def attempt() -> None:
        found = require_table(context, target)
        if found.is_record:
            if not controls.dry_run:
                Journal(context, target.state_folder).finish_all()
            rollback.go_back(context, found, None)

    if controls.dry_run:
        return attempt()
    place = context.stores, target.state_folder, controls.max_pause
    with holding_writers(*place), changing_files(*place):
        return replanning(context, attempt)
