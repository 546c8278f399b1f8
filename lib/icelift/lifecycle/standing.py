"""What stands at the target before a run: the table, our state, and whether anyone else has written to it."""

from __future__ import annotations

from dataclasses import dataclass, field

import pyarrow as pa
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import only_compacted_since, rolled_back_past
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.options import Strategy
from icelift.lifecycle.comparison import compare_with_ledger
from icelift.lifecycle.context import Context
from icelift.lifecycle.ledger import LEDGER, read_ledger
from icelift.lifecycle.state import Feed, State


@dataclass(frozen=True)
class Standing:
    table: Table | None = None
    state: State | None = None
    ledger: pa.Table = field(default_factory=LEDGER.empty_table)
    has_own_rows: bool = False

    @property
    def metadata(self) -> TableMetadata | None:
        return self.table.metadata if self.table else None

    @property
    def others_wrote(self) -> bool:
        """Whether the table may name files that the ledger does not know."""
        if self.table is None:
            return False
        return self.has_own_rows or not self.state or self.table.metadata.current_snapshot_id != self.state.snapshot_id

    def feed_of(self, source: str) -> Feed | None:
        return self.state.feed_of(source) if self.state else None


def examine(context: Context, strategy: Strategy, table: Table, state: State | None) -> Standing:
    if state is None:
        return Standing(table, has_own_rows=table.metadata.current_snapshot() is not None)
    ledger = read_ledger(context.stores, state.ledger)
    ours = not state.has_own_rows and only_compacted_since(table.metadata, state.snapshot_id)
    return Standing(table, state, ledger, not (ours or _check_foreign_writes(context, strategy, table, state, ledger)))


def _check_foreign_writes(context: Context, strategy: Strategy, table: Table, state: State, ledger: pa.Table) -> bool:
    """Whether main still holds exactly the ledger's rows, where the history alone does not show it."""
    name = context.report.target
    if strategy == "add-files":
        if rolled_back_past(table.metadata, state.snapshot_id):
            message = (
                f"{name} was rolled back to before icelift's snapshot {state.snapshot_id}, so the ledger lists files "
                "that the table lacks. Make that snapshot current again, or choose another --target."
            )
            raise RefusedError.because(fault(Code.FOREIGN_WRITE, message))
        return False
    with context.step("verify", "Checking what others wrote to the table"):
        verdict = compare_with_ledger(context, table, state, ledger, "full", allow_own_rows=False).verdict
    if verdict.differences:
        message = (
            f"{name} no longer holds the rows that icelift published: {verdict.differences[0].message} "
            f"Roll it back to snapshot {state.snapshot_id}, or choose another --target."
        )
        raise RefusedError.because(fault(Code.FOREIGN_WRITE, message))
    return True
