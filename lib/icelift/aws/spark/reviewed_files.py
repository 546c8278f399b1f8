"""A source whose listings are kept for the reports, and held to the files that were reviewed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pyarrow as pa

from icelift.core.errors import RefusedError
from icelift.core.file_tables import among, changed_or_gone, excluding, first_path
from icelift.core.findings import Code, fault, note
from icelift.core.inventory import Inventory
from icelift.core.units import counted
from icelift.sources.source import ListVersion, Source


@dataclass
class ListingWatch:
    """Keeps the latest listing of a source, cut down to the reviewed files if there are any."""

    reviewed: pa.Table | None = None
    version: int | None = None  # that was reviewed, where the source has versions
    inventory: Inventory | None = None  # the latest

    def on(self, source: Source) -> Source:
        return source.intercepted(self._see)

    def _see(self, listing: ListVersion, version: int | None) -> Inventory:
        inventory = listing(self.version if version is None else version)
        self.inventory = inventory if self.reviewed is None else as_reviewed(inventory, self.reviewed)
        return self.inventory


def as_reviewed(inventory: Inventory, reviewed: pa.Table) -> Inventory:
    files = inventory.files
    if (moved := changed_or_gone(reviewed, files, "token", "folder")).num_rows:
        message = f"{first_path(moved)} has changed or gone since the plan was made. Make a new plan, and review that."
        raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=first_path(moved), count=moved.num_rows))
    if not (later := excluding(files, reviewed["path"])).num_rows:
        return inventory
    message = f"Left {counted(later.num_rows, 'file')} for the next sync, as the reviewed plan does not have them."
    held = note(Code.HELD_BACK, message, file=first_path(later), count=later.num_rows)
    # Without locations Spark is not asked for its own list, which would have the later files too.
    return replace(inventory, files=among(files, reviewed["path"]), findings=(*inventory.findings, held), locations=())
