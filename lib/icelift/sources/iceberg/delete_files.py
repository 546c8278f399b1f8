"""Which delete files apply to a data file, by the rules of Iceberg's specification."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from pyiceberg.manifest import DataFile, DataFileContent, ManifestEntry
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.manifest_entries import CONTENT_OFFSET, CONTENT_SIZE
from icelift.catalogs.manifests import format_of, is_vector, partition_values, referenced_file
from icelift.core.locations import canonical
from icelift.formats.deletion_vector import FRAME_BYTES, stored_vector
from icelift.formats.row_deletes import IcebergDeletes

_Partition = tuple[int, tuple[str | None, ...]]


class DeleteFiles:
    """Those of one snapshot. Each entry comes with the id of its spec."""

    def __init__(self, metadata: TableMetadata, entries: Iterable[tuple[int, ManifestEntry]]) -> None:
        self._specs = metadata.specs()
        self._by_scope: dict[str | _Partition | None, list[tuple[int, ManifestEntry]]] = defaultdict(list)
        for spec_id, entry in entries:
            self._by_scope[self._scope(spec_id, entry.data_file)].append((spec_id, entry))

    def _scope(self, spec_id: int, file: DataFile) -> str | _Partition | None:
        """One data file, one partition, or the whole table."""
        if file.content is DataFileContent.EQUALITY_DELETES:
            return None if self._specs[spec_id].is_unpartitioned() else _partition(spec_id, file)
        return referenced_file(file) or _partition(spec_id, file)

    def of(self, spec_id: int, entry: ManifestEntry) -> IcebergDeletes | None:
        data, written = entry.data_file, entry.sequence_number or 0
        positions, equalities, vector = [], [], None
        for scope in (data.file_path, _partition(spec_id, data), None):
            for own_spec, delete in self._by_scope.get(scope, ()):
                file, sequence = delete.data_file, delete.sequence_number or 0
                stored = (canonical(file.file_path), file.file_size_in_bytes, format_of(file))
                if file.content is DataFileContent.EQUALITY_DELETES:
                    equalities += [(*stored, self._compared(own_spec, file))] if sequence > written else []
                elif sequence >= written and is_vector(file):
                    size = file[CONTENT_SIZE] - FRAME_BYTES
                    vector = stored_vector(stored[0], file[CONTENT_OFFSET], size, file.record_count)
                elif sequence >= written:
                    positions.append(stored)
        if not (positions or equalities or vector):
            return None
        return IcebergDeletes(
            data.file_path, () if vector else tuple(sorted(positions)), tuple(sorted(equalities)), vector
        )

    def _compared(self, spec_id: int, file: DataFile) -> tuple[int, ...]:
        """Less the columns that are equal all through the partition, which an imported file does not store."""
        constant = {field.source_id for field in self._specs[spec_id].fields if str(field.transform) == "identity"}
        ids = tuple(file.equality_ids or ())
        return tuple(one for one in ids if one not in constant) or ids


def _partition(spec_id: int, file: DataFile) -> _Partition:
    return spec_id, tuple(partition_values(file))
