"""What the user should know about a plan, chiefly about the files that it borrows."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow.compute as pc

from icelift.core.file_tables import first_path, where
from icelift.core.findings import Code, Finding, note, warning
from icelift.core.inventory import Inventory
from icelift.core.units import MB, counted
from icelift.planning.placement import Action
from icelift.planning.plan import Plan

_SMALL_FILE = 8 * MB
_MANY_FILES = 20


def advise(plan: Plan, inventory: Inventory) -> Iterator[Finding]:
    if (empty := plan.files_to(Action.SKIP)).num_rows:
        message = f"Skipped {counted(empty.num_rows, 'file')} with no rows, such as {first_path(empty)}."
        yield note(Code.NO_ROWS, message, file=first_path(empty), count=empty.num_rows)
    registered = plan.files_to(Action.REGISTER)
    if not registered.num_rows:
        return
    small = registered.filter(pc.less(registered["size"], _SMALL_FILE)).num_rows
    if small >= _MANY_FILES and 2 * small > registered.num_rows:
        message = f"{counted(small, 'registered file')} are under 8 MB, which slows queries. ctas would pack them."
        yield note(Code.SMALL_FILES, message, count=small)
    if plan.keeps_int96:
        yield warning(
            Code.INT96_KEPT,
            "INT96 timestamps stay in place: their values are in every reader's range. Spark's vectorized reads are "
            "turned off for this table, and filters on these columns cannot skip files. Trino 434 fails on these "
            "columns, so leave out --int96 keep if Trino or Athena must read the table.",
        )
    yield warning(
        Code.BORROWED_FILES,
        f"The table borrows {counted(registered.num_rows, 'file')} from the source, so it stays right only while the "
        "source just appends. If jobs overwrite or delete there, use ctas.",
        count=registered.num_rows,
    )
    if (orc := where(registered, "format", "orc")).num_rows:
        message = (
            f"The table borrows {counted(orc.num_rows, 'ORC file')}. Spark, Trino and PyIceberg read ORC in an Iceberg "
            "table, but DuckDB and some others do not. ctas writes Parquet."
        )
        yield warning(Code.ORC_REGISTERED, message, file=first_path(orc), count=orc.num_rows)
    if cleanup := inventory.kind.cleanup_command:
        yield warning(
            Code.VACUUM,
            f"Once {inventory.kind.title} replaces a borrowed file, by an update, a delete or OPTIMIZE, a {cleanup} of "
            f"the source removes it and breaks this table. Stop {cleanup} there, or use ctas.",
        )
