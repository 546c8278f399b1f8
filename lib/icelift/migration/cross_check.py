"""Asking Spark, or the source's own reader, for its view of a source that we have listed."""

from __future__ import annotations

from collections.abc import Sequence

from icelift.core.errors import DataDiffersError
from icelift.core.findings import Finding
from icelift.core.inventory import Inventory
from icelift.core.partition_filter import Condition
from icelift.readers.own_reader import OwnReader, own_reader
from icelift.state.context import Context
from icelift.verification.listing import engine_listing, listing_differences


def cross_check(context: Context, inventory: Inventory, conditions: Sequence[Condition] = ()) -> OwnReader | None:
    """Raises if the engine lists other files. Gives the source's own reader, where that can vouch for all rows."""
    if not inventory.declared:
        return None
    with context.step("verify", "Checking the list of files with Spark"):
        theirs, reader = engine_listing(context.engine, inventory), own_reader(inventory)
        if theirs is None or isinstance(theirs, Finding):
            context.reporter.add(*filter(None, [theirs]))
            return None
        partial = bool(reader and conditions)
        differences = list(listing_differences(context.stores, inventory, theirs, inventory, partial=partial))
        if differences and not inventory.kind.has_versions:  # a writer may have been at work
            after = context.list_source(inventory.source, conditions)
            differences = list(listing_differences(context.stores, inventory, theirs, after, partial=partial))
    if differences:
        raise DataDiffersError(differences[0].message, differences)
    return None if conditions else reader
