"""The proof that a rewrite has kept the rows."""

from __future__ import annotations

from pyiceberg.table import Table

from icelift.core.errors import DataDiffersError
from icelift.maintenance.table import MaintainedTable
from icelift.migration.ledger_comparison import view_of
from icelift.verification.comparison import KnownRows, compare
from icelift.verification.full import checksums
from icelift.verification.quick import summing


def prove_same_rows(subject: MaintainedTable, before: Table, after: Table, rows: int | None) -> None:
    """`rows` is how many there are, where no deletes hide some."""
    context, level = subject.context, subject.policy.verify
    old, new = view_of(context, before), view_of(context, after)

    def describe(partition: str) -> str:
        return f"The rewrite changed the rows of {partition or subject}."

    with context.step("verify", f"Verifying the rewrite ({level})"):
        known = KnownRows(
            lambda: checksums(old, old.rows()), rows, describe=describe, sums=summing(old.rows, old.columns)
        )
        found, differences, *_ = compare(new, known, level)
    context.reporter.add_verification(found)
    if differences:
        raise DataDiffersError(f"{differences[0].message} It was not published.", differences[:20])
