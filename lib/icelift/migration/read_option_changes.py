"""A run that is told to read its source otherwise than the last one, and what that means for the migrated rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, no_paths
from icelift.core.findings import Code, fault
from icelift.core.inventory import Contest, Inventory, rows_of
from icelift.core.progress import Silent
from icelift.formats.footer import Layout
from icelift.migration.new_files import SYNC_FOLLOWS
from icelift.migration.schema_drift import Redeclared
from icelift.migration.target_state import TargetState
from icelift.planning.footer_survey import survey
from icelift.state.context import Context


def reread(
    context: Context, listed: Callable[[], Inventory], standing: TargetState, source: str, *, rebuilds: bool
) -> Redeclared | None:
    """None if the read options are as they were. Otherwise even a run with no files must record them."""
    tracked, now = standing.tracked_source(source), context.read_options(source)
    if tracked is None or (before := tracked.recorded.read) == now:
        return None
    # Without a word from the user, a file that was in doubt has been refused.
    earlier = replace(now, calendar=before.calendar or now.calendar, match_columns=before.match_columns)
    if earlier == now:  # the other options change the listing, which the ledger then shows
        return Redeclared(no_paths())
    inventory = listed()
    then = context.require_source(source).list(context.stores, (), inventory.version, Silent(), earlier)
    then = replace(then, readings=tuple(replace(reading, contested=Contest.NONE) for reading in then.readings))
    old, new = (_layouts(context, one, standing.ledger) for one in (then, inventory))
    outdated = [path for path, layout in new.items() if old.get(path, layout) != layout]
    if outdated and not rebuilds:
        message = f"With these options {outdated[0]} reads otherwise than when it was migrated. {SYNC_FOLLOWS}"
        raise RefusedError.because(fault(Code.OPTIONS_CHANGED, message, file=outdated[0]))
    return Redeclared(pa.chunked_array([outdated], pa.string()))


def _layouts(context: Context, inventory: Inventory, ledger: pa.Table) -> dict[str, Layout]:
    surveyed = survey(context.engine, context.stores, replace(inventory, files=among(inventory.files, ledger["path"])))
    layouts = surveyed.layouts
    return {path: layouts[index] for path, index in rows_of(surveyed.files, "path", "layout")}
