"""What the catalogs that hold only a pointer share: icelift reads and writes their tables' metadata files.

It does so as Iceberg's Java library does. PyIceberg's models are only a view of the metadata.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Self, cast

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.exceptions import NoSuchIcebergTableError
from pyiceberg.io import FileIO
from pyiceberg.table import StagedTable, StaticTable, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement, TableUpdate
from pyiceberg.typedef import Identifier

from icelift.catalogs.metadata_parser import Document, UnreadableMetadataError, decode, parse_metadata, read_content
from icelift.catalogs.metadata_updates import document_of, encode, folder_for, location_for, updated
from icelift.catalogs.pointer_entries import Parameters
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.locations import canonical
from icelift.core.syntax import show_path


class LostMetadataError(RefusedError):
    """The catalog lists the table, but its current metadata file is missing or cannot be understood."""

    @classmethod
    def of(cls, identifier: Identifier, problem: str, location: str | None, previous: str | None = None) -> Self:
        message = (
            f"The catalog lists {show_path(identifier)}, but its metadata file {location or 'on the server'} "
            f"{problem}. Restore that file from a backup or an older version of the object. Failing that, copy "
            f"{previous or 'the newest earlier file of its folder'} to its place, which undoes the last commit."
        )
        return cls.because(fault(Code.TABLE_UNREADABLE, message, file=location))


def require_metadata_file(table: Table) -> None:
    """Spark reads it, while a REST server may answer from a copy of its own."""
    is_served = not isinstance(table, _StoredTable | StaticTable)
    if is_served and not table.io.new_input(table.metadata_location).exists():
        raise LostMetadataError.of(table.name(), "is missing", table.metadata_location)


class _StoredTable(Table):
    content: bytes  # of its metadata file


class MetadataFiles(MetastoreCatalog):
    """The base of the Hive, Glue and SQL catalogs."""

    @cached_property
    def _unwritten(self) -> dict[str, Document]:
        """PyIceberg's commits stage and write in two calls, and hand on only the model and the location."""
        return {}

    def load_table(self, identifier: str | Identifier) -> Table:
        with suppress(LostMetadataError):  # a purge or later commits may have deleted it since the pointer was read
            return super().load_table(identifier)  # type: ignore[safe-super]
        return super().load_table(identifier)  # type: ignore[safe-super]

    def table_at(self, identifier: Identifier, location: str, previous: str | None = None) -> Table:
        try:
            content = read_content(self._load_file_io(location=location), location)
            metadata = parse_metadata(decode(content))
        except (FileNotFoundError, NotADirectoryError) as error:
            raise LostMetadataError.of(identifier, "is missing", location, previous) from error
        except UnreadableMetadataError as error:
            raise LostMetadataError.of(identifier, f"cannot be read, as {error}", location, previous) from error
        table = _StoredTable(identifier, metadata, location, self._io_for(metadata, location), self)
        table.content = content
        return table

    def table_of_entry(self, identifier: Identifier, parameters: Parameters) -> Table:
        if parameters.get("table_type", "").upper() != "ICEBERG" or not parameters.get("metadata_location"):
            raise NoSuchIcebergTableError(".".join(identifier))
        return self.table_at(identifier, parameters["metadata_location"], parameters.get("previous_metadata_location"))

    def _update_and_stage_table(
        self,
        current_table: Table | None,
        table_identifier: Identifier,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[TableUpdate, ...],
    ) -> StagedTable:
        base, previous = (current_table.metadata, current_table.metadata_location) if current_table else (None, None)
        for requirement in requirements:
            requirement.validate(base)
        metadata = updated(base, updates, previous)
        location = location_for(metadata, self._parse_metadata_version(previous) + 1 if previous else 0)
        if base and metadata is not base:
            self._unwritten[location] = document_of(metadata, base, decode(cast(_StoredTable, current_table).content))
        return StagedTable(table_identifier, metadata, location, self._io_for(metadata, location), self)

    def _write_metadata(self, metadata: TableMetadata, io: FileIO, metadata_path: str) -> None:  # type: ignore[override]
        content = encode(self._unwritten.pop(metadata_path, {}) or document_of(metadata), metadata_path)
        with io.new_output(metadata_path).create() as stream:
            stream.write(content)

    def delete_unlogged(self, before: TableMetadata, after: TableMetadata) -> None:
        """The metadata files that a commit has pushed out of the log, where the table asks for that."""
        if after.properties.get("write.metadata.delete-after-commit.enabled", "").lower() != "true":
            return
        old, new = ({canonical(entry.metadata_file) for entry in one.metadata_log} for one in (before, after))
        for path in old - new:
            if path.rpartition("/")[0] == canonical(folder_for(after)):  # one elsewhere may be another table's
                with suppress(OSError):
                    self._io_for(after, path).delete(path)

    def _io_for(self, metadata: TableMetadata, location: str) -> FileIO:
        """Another program's choice of FileIO, stored in the table, is not ours."""
        return self._load_file_io({k: v for k, v in metadata.properties.items() if k != "py-io-impl"}, location)
