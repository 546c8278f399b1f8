"""Strings that the source does not compare by their bytes, as Iceberg does."""

from __future__ import annotations

from collections.abc import Iterator

from icelift.core.columns import dotted, is_within
from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.remedies import ANEW, cast_flag
from icelift.planning.planner import refuse_on_errors
from icelift.state.context import Context
from icelift.writers.limits import COLLATED


def check_collations(context: Context, inventory: Inventory, options: Options, *, is_new: bool) -> None:
    """A cast says that the user knows. Each run looks, as a collation can change while no file does."""
    refuse_on_errors(findings := list(_findings(inventory, options, "" if is_new else ANEW)))
    if findings:
        message = f"A rollback could not write changes back, and only discard them, because {COLLATED}."
        context.reporter.add(*findings, warning(Code.NO_WRITE_BACK, message))


def _findings(inventory: Inventory, options: Options, anew: str) -> Iterator[Finding]:
    for path, collation in inventory.declared.collations if inventory.declared else ():
        found = f"{inventory.source} compares {dotted(path)!r} under the collation {collation}"
        if is_within(path, (typed for typed, _ in (*options.casts, *options.partition_types))):
            message = (
                f"{found}, and Iceberg compares bytes. Filters, joins and groups will tell apart values that differ "
                "only in what the collation ignores, such as case, and the order may change."
            )
            yield warning(Code.NOT_CARRIED_OVER, message, column=dotted(path))
        elif not is_within(path, options.drops):
            message = (
                f"{found}. Iceberg has none, so filters would find other rows. To accept that, pass "
                f"{cast_flag(path, 'string')}{anew}, or change the column's collation to UTF8_BINARY."
            )
            yield fault(Code.UNSUPPORTED_FEATURE, message, column=dotted(path))
