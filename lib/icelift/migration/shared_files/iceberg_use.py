"""How an Iceberg table uses the folders. Only manifests can tell: Iceberg's own add_files leaves no other mark."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from icelift.catalogs.manifest_entries import entries_of
from icelift.migration.shared_files.folders import Folders, Use

if TYPE_CHECKING:
    from pyiceberg.io import FileIO
    from pyiceberg.manifest import ManifestFile
    from pyiceberg.table.metadata import TableMetadata

_OTHER_LOCATIONS = ("write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path")
_DROP_IT = "drop it without purging its files"

Judge = Callable[["IcebergSearch", "TableMetadata", "FileIO"], Use | None]


@dataclass(frozen=True)
class IcebergSearch:
    """Looks through one Iceberg table after another for a use of the folders."""

    folders: Folders
    own_uuid: uuid.UUID | None
    pool: Executor  # for manifests alone: a table's search waits on it
    judge: Judge
    iceberg_only: bool

    def use(self, metadata: TableMetadata, io: FileIO) -> Use | None:
        return self.judge(self, metadata, io)

    def any_use(self, metadata: TableMetadata, io: FileIO) -> Use | None:
        if metadata.table_uuid == self.own_uuid:
            remedy = "Drop that entry without purging its files, or, if one catalog is declared twice, declare it once"
            return Use("is a second entry for the same Iceberg table", metadata.location, remedy)
        for location in (metadata.location, *(metadata.properties.get(key, "") for key in _OTHER_LOCATIONS)):
            if overlap := self.folders.overlap(location):
                remedy = f"Copy it to a location of its own, and {_DROP_IT}"
                return Use(f"is an Iceberg table that writes to {location}, {overlap}", location, remedy)
        if file := self.first_file(metadata, io):
            remedy = f"Copy its rows to a new table if they are needed, and {_DROP_IT}"
            return Use(f"is an Iceberg table with a snapshot that names {file}", file, remedy)
        return None

    def first_file(self, metadata: TableMetadata, io: FileIO) -> str | None:
        def first_in(manifest: ManifestFile) -> str | None:
            # Deleted entries count too: expiring their snapshot deletes the file.
            entries = entries_of(manifest, io, with_deleted=True)
            return self.folders.first_held((*(entry.data_file.file_path for entry in entries), manifest.manifest_path))

        seen: set[str] = set()
        for snapshot in reversed(metadata.snapshots):
            fresh = [manifest for manifest in snapshot.manifests(io) if manifest.manifest_path not in seen]
            seen.update(manifest.manifest_path for manifest in fresh)
            results = cast("Generator[str | None]", self.pool.map(first_in, fresh))
            with closing(results):  # which cancels the reads that have not begun
                if file := next(filter(None, results), None):
                    return file
        return None
