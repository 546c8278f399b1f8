"""The write-backs to the sources that have commits of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

from icelift.core.inventory import Inventory
from icelift.core.source_kind import SourceKind
from icelift.state.context import Context
from icelift.state.locate import LocatedTable
from icelift.switchover.write_back import to_delta
from icelift.switchover.write_back.changed_rows import Load


class OwnCommits(Protocol):
    """What the module that writes back to one kind of source has."""

    def write(self, load: Load, check_table: Callable[[], None]) -> None:
        """Writes and verifies. It calls `check_table` before the commit that shows."""

    def files_touched(self, context: Context, found: LocatedTable, inventory: Inventory) -> set[str]:
        """The names of the files that earlier attempts at this rollback added or removed."""

    def restore_statement(self, root: str, version: int) -> str:
        """With which the user takes those attempts back."""


_WRITE_BACKS: Mapping[str, OwnCommits] = {"delta": to_delta}


def own_commits(kind: SourceKind) -> OwnCommits:
    return _WRITE_BACKS[kind.name]
