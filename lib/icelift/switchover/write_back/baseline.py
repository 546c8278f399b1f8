"""The source's files as the cutover left them, apart from what others have written there since."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, excluding, first_path, paths_of
from icelift.core.findings import Code, fault, warning
from icelift.core.inventory import Inventory
from icelift.core.units import counted
from icelift.migration.integrity_checks import overwritten_unseen
from icelift.migration.ledger_comparison import present_listing
from icelift.migration.new_files import changes_since
from icelift.state.context import Context
from icelift.state.ledger import Changes, read_ledger
from icelift.state.locate import LocatedTable, name_switch_of, read_entry
from icelift.state.model import Phase
from icelift.state.rollback_folders import WRITTEN_BACK, is_written_back
from icelift.switchover.write_back.changed_rows import Baseline
from icelift.switchover.write_back.own_commits import own_commits


def read_baseline(context: Context, found: LocatedTable) -> Baseline:
    tracked = found.state.sources[0]
    with context.step("list", "Listing the source"):
        inventory = present_listing(context, tracked)
    if not found.state.has_ledger:
        return Baseline(inventory, inventory.files.slice(0, 0), is_as_cut_over=False)
    try:
        changes = changes_since(ledger := read_ledger(context.stores, found.state.ledger), inventory)
    except RefusedError:
        if context.controls.accept_stray:
            return Baseline(inventory, inventory.files.slice(0, 0), is_as_cut_over=False)
        raise
    context.reporter.show(changes.lag)
    ours = _written_by_us(context, found, inventory)
    new, changed, removed = (_others(files, ours) for files in (changes.new, changes.changed, changes.removed))
    has_ours = Changes(new, changed, removed).lag != changes.lag
    if found.state.shadow and tracked.declared is None and found.state.phase is Phase.ROLLING_BACK:
        # An earlier attempt may have replaced partitions where they lie.
        is_ours = pc.match_substring(new["path"], f"/{WRITTEN_BACK}")
        return Baseline(inventory, among(inventory.files, paths_of(new.filter(pc.invert(is_ours)), changed)), False)
    if has_ours and context.controls.discard_changes:
        assert tracked.version is not None
        message = (
            f"An earlier rollback has written the changes to {tracked.source} already. To discard them, first run "
            f"{own_commits(tracked.kind).restore_statement(inventory.root, tracked.version)}."
        )
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message))
    if not tracked.kind.has_log:
        same = excluding(among(ledger, inventory.files["path"]), changed["path"])
        changed = pa.concat_tables([changed, overwritten_unseen(context, found, same)])
    if (stale := changed if "removed_files" in tracked.allowed else pa.concat_tables([changed, removed])).num_rows:
        what = f"The source has changed or lost {counted(stale.num_rows, 'file')} since the cutover"
        _judge(context, stale, what, "It may lack rows, so restore them")
    return Baseline(inventory, among(inventory.files, paths_of(new, changed)), is_as_cut_over=not has_ours)


def has_shown_write_back(context: Context, found: LocatedTable) -> bool:
    """Whether an unfinished rollback has changed what the source's own readers see."""
    tracked, cutover = found.state.sources[0], found.state.cutover
    if tracked.kind.has_commits:
        inventory, ledger = present_listing(context, tracked), read_ledger(context.stores, found.state.ledger)
        changes, ours = changes_since(ledger, inventory), _written_by_us(context, found, inventory)
        return any(_others(files, ours).num_rows < files.num_rows for files in (changes.new, changes.stale))
    if not (cutover and cutover.entry and cutover.method == "mark"):
        return False
    live, saved = name_switch_of(context, tracked.source).save(), read_entry(context, cutover.entry)
    locations = [{one.fields.location_of(part) for part in (one.table, *one.partitions)} for one in (live, saved)]
    return any(map(is_written_back, locations[0] - locations[1]))


def check_strays_survive(context: Context, found: LocatedTable, overwritten: pa.Table) -> None:
    """`overwritten` are the stray files in what is about to be replaced."""
    if overwritten.num_rows:
        what = f"The write-back leaves out {counted(overwritten.num_rows, 'file')} new at the old path"
        by_hand = "Move their rows into the table yourself"
        _judge(context, overwritten, what, "Append them with sync --yes" if found.state.takes_appends else by_hand)


def _judge(context: Context, files: pa.Table, what: str, remedy: str) -> None:
    file, count = first_path(files), files.num_rows
    if not context.controls.accept_stray:
        message = f"{what}, such as {file}. {remedy}, or pass --stray-writes accept."
        raise RefusedError.because(fault(Code.STRAY_WRITE, message, file=file, count=count))
    context.reporter.add(warning(Code.STRAY_WRITE, f"{what}, such as {file}.", file=file, count=count))


def _others(files: pa.Table, names: set[str]) -> pa.Table:
    own = pc.replace_substring_regex(files["path"], "^.*/", "")
    return files.filter(pc.invert(pc.is_in(own, value_set=pa.array(names, pa.string()))))


def _written_by_us(context: Context, found: LocatedTable, inventory: Inventory) -> set[str]:
    """The names of the files that earlier attempts at this rollback added or removed by the source's own commits."""
    kind = found.state.sources[0].kind
    if not kind.has_commits or found.state.phase is not Phase.ROLLING_BACK:
        return set()
    return own_commits(kind).files_touched(context, found, inventory)
