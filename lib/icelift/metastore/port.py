"""What a cutover and a rollback ask of the catalog that holds the name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from icelift.core.findings import Finding
from icelift.metastore.saved_entry import SavedEntry

if TYPE_CHECKING:
    from pyiceberg.table.metadata import TableMetadata


class Holder(NamedTuple):
    exists: bool
    pointer: str | None  # the metadata location, if the entry is an Iceberg table


class Switchboard(Protocol):
    """A write raises LostRaceError if the entry is not the expected one, and OutcomeUnknownError if it cannot tell."""

    def holder(self) -> Holder: ...

    def save(self, earlier: SavedEntry | None = None) -> SavedEntry:
        """The live entry, which must not be Iceberg. It keeps the indexes of `earlier`, which a switch deletes."""

    def refresh(self, saved: SavedEntry, is_ours: Callable[[str], bool] = ...) -> SavedEntry:
        """The old table, with any partitions that were registered since it was saved, but for a write-back's."""

    def drop_leftovers(self) -> None:
        """Unregister the partitions that are left under the Iceberg entry. No file is deleted."""

    def reinstate(self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str) -> None:
        """Create the entry that the switch made, after someone has dropped it."""

    def switch(
        self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str, *, recreate: bool = False
    ) -> None:
        """Make the name the Iceberg table in one write, if the entry is still the saved one. No file is touched."""

    def displacing(self, wanted: SavedEntry) -> SavedEntry:
        """With the live entry, which a restore then puts back if the name is missing and `wanted` is rejected."""

    def restore(
        self,
        wanted: SavedEntry,
        expected_pointer: str | None,
        is_ours: Callable[[str], bool],
        *,
        recreate: bool = False,
    ) -> None:
        """Make the catalog hold `wanted`, in place of that Iceberg table or, given None, of anything but Iceberg.

        `is_ours` tells the locations that an earlier attempt may have given to partitions. No file is deleted.
        """

    def restore_indexes(self, saved: SavedEntry) -> None:
        """Create the partition indexes that the old entry lacks."""

    def losses(self, saved: SavedEntry) -> list[Finding]:
        """What the restored entry could not keep."""
