"""The writers of the sources that have commits of their own. To the others, `to_files` adds files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from icelift.core.inventory import Inventory
from icelift.core.source_kind import SourceKind
from icelift.state.context import Context
from icelift.writers import to_delta
from icelift.writers.align_schema import Materialized
from icelift.writers.batch import BatchId, FilledColumns, Write


class OwnWriter(Protocol):
    """What the module that writes to one kind of source has."""

    def has_batch(self, context: Context, root: str, batch: BatchId) -> bool:
        """Whether a commit of the source carries this batch's id."""

    def write_batch(self, context: Context, root: str, write: Write, batch: Materialized) -> None: ...

    def filled_columns(self, context: Context, inventory: Inventory) -> FilledColumns: ...


_WRITERS: Mapping[str, OwnWriter] = {"delta": to_delta}


def own_writer(kind: SourceKind) -> OwnWriter | None:
    return _WRITERS[kind.name] if kind.has_commits else None
