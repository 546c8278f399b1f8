"""Comparing a source and its shadow while both are being written."""

from __future__ import annotations

import time
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.errors import IceliftError, RetryableError
from icelift.core.file_tables import among, excluding, paths_of
from icelift.core.inventory import rows_of
from icelift.core.options import Options
from icelift.core.units import format_duration
from icelift.migration.ledger_comparison import Comparison, as_migrated, listing_or_nothing, view_of
from icelift.migration.new_files import changes_since
from icelift.migration.pipeline import replanning
from icelift.migration.source_comparison import compare_with_listing, compare_with_source
from icelift.readers.partitions import Key, key_of
from icelift.state.context import Context
from icelift.state.ledger import Changes, read_ledger
from icelift.state.locate import LocatedTable, require_table
from icelift.verification.reconciler import Observation, ReconcileRequest

_TRIES = 4


def against_last_sync(
    context: Context, found: LocatedTable, options: Options
) -> tuple[LocatedTable, Comparison, Changes]:
    """What has not been synced is not compared. The partitions whose files a writer replaces are left out."""
    busy: set[Key] = set()
    for _ in range(_TRIES):
        tracked, ledger = found.state.sources[0], read_ledger(context.stores, found.state.ledger)
        latest = listing_or_nothing(context, tracked)
        inventory = as_migrated(context, tracked, latest)
        changes = changes_since(ledger, inventory)
        busy |= _fed_by(context, found, changes.stale)
        files = excluding(among(inventory.files, ledger["path"]), paths_of(changes.new, changes.stale))
        files = excluding(files, _only_feeding(context, found, ledger, busy))
        request = ReconcileRequest(context.checks, busy, part_of_source=files.num_rows != inventory.files.num_rows)
        is_void = bool(changes.stale.num_rows and (_is_mixed(found, changes.stale) or not files.num_rows))
        try:
            if not is_void:
                recorded = replace(tracked.recorded, verify=options.verify)
                comparison = compare_with_listing(
                    context, found.table, replace(inventory, files=files), tracked, recorded, request
                )
                if not comparison.verdict.differences or not _moved(context, found, ledger, files, busy):
                    return found, comparison, changes_since(ledger, latest)
        except IceliftError:
            if not _moved(context, found, ledger, files, busy):
                raise
        time.sleep(1 if is_void else 0)
        found = require_table(context, found.target)
    raise RetryableError(
        f"Writers replaced the files of {found.state.source} faster than they could be compared, or the table "
        "has fallen behind it. Run sync, and then this again."
    )


def _moved(context: Context, found: LocatedTable, ledger: pa.Table, read: pa.Table, busy: set[Key]) -> bool:
    """Whether a file was replaced while it was read. Its partitions are then busy too."""
    tracked = found.state.sources[0]
    stale = among(
        changes_since(ledger, as_migrated(context, tracked, listing_or_nothing(context, tracked))).stale, read["path"]
    )
    busy |= _fed_by(context, found, stale)
    return bool(stale.num_rows)


def _fed_by(context: Context, found: LocatedTable, files: pa.Table) -> set[Key]:
    types = view_of(context, found.table).arrangement.partition_types
    current = files.filter(pc.equal(files["spec_id"], found.table.metadata.default_spec_id))
    return {key_of(values, types) for (fed,) in rows_of(current, "partitions") for values in fed or ()}


def _only_feeding(context: Context, found: LocatedTable, ledger: pa.Table, busy: set[Key]) -> pa.ChunkedArray:
    types, spec_id = view_of(context, found.table).arrangement.partition_types, found.table.metadata.default_spec_id
    inside = (
        bool(fed) and spec == spec_id and all(key_of(values, types) in busy for values in fed)
        for fed, spec in rows_of(ledger if busy else ledger.slice(0, 0), "partitions", "spec_id")
    )
    return ledger["path"].filter(pa.array(inside, pa.bool_())) if busy else ledger["path"].slice(0, 0)


def _is_mixed(found: LocatedTable, stale: pa.Table) -> bool:
    """Then the ledger cannot say in which of today's partitions the files' rows are."""
    return set(stale["spec_id"].unique().to_pylist()) != {found.table.metadata.default_spec_id} or bool(
        stale["partitions"].null_count
    )


def against_source(
    context: Context, found: LocatedTable, options: Options, settle: float
) -> tuple[LocatedTable, Comparison, Observation | None]:
    """For copies that are written apart: only what differs twice, `settle` apart, counts. Gives the first look too."""

    def look(earlier: Observation | None) -> tuple[LocatedTable, Comparison]:
        fresh = require_table(context, found.target)
        tracked = fresh.state.sources[0]
        return fresh, compare_with_source(
            context, fresh.table, tracked.source, tracked, options, ReconcileRequest(context.checks, earlier=earlier)
        )

    found, comparison = replanning(context, lambda: look(None))
    outcome = comparison.verdict.outcome
    if not (comparison.verdict.differences and outcome):
        return found, comparison, None
    with context.step("settle", f"Waiting {format_duration(settle)} for batches in flight to land"):
        time.sleep(settle)
    if outcome.reconciliation.source_rows is None:  # the first look saw no rows, so it excuses none
        return *replanning(context, lambda: look(None)), None
    return *replanning(context, lambda: look(outcome.sighting)), outcome.sighting
