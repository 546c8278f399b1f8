"""The one reader of a snapshot's manifests, and of a manifest's entries, with the fields of format version 3.

PyIceberg's compiled decoder returns a double at a float's precision. A partition value of 9.9 that is read with it
and written back is 9.899999618530273, and Spark takes a partition column's value from there.
"""

from __future__ import annotations

import struct
import zlib

import cramjam
from pyiceberg.avro.codecs.codec import Codec
from pyiceberg.avro.codecs.snappy_codec import SnappyCodec
from pyiceberg.avro.decoder import BinaryDecoder
from pyiceberg.avro.file import AvroFile, AvroFileHeader
from pyiceberg.avro.reader import DoubleReader, Reader
from pyiceberg.avro.resolver import ReadSchemaResolver, SchemaPartnerAccessor
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    MANIFEST_ENTRY_SCHEMAS,
    MANIFEST_LIST_FILE_SCHEMAS,
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    PartitionFieldSummary,
)
from pyiceberg.schema import Schema, visit_with_partner
from pyiceberg.table import ManifestGroupPlanner, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.types import DoubleType, IcebergType

from icelift.catalogs.pyiceberg_internals import inherit_from_manifest, values_of

_DOUBLE = struct.Struct("<d")
_CHECKSUM_SIZE = 4
_SCHEMA = MANIFEST_ENTRY_SCHEMAS[3]
# Positions in PyIceberg's records, which have no names for them.
_MANIFEST_CONTENT, _MANIFEST_FIRST_ROW_ID = 3, 15
_CONTENT = 0
FIRST_ROW_ID, REFERENCED_DATA_FILE, CONTENT_OFFSET, CONTENT_SIZE = range(16, 20)


def manifests_of(snapshot: Snapshot | None, io: FileIO) -> list[ManifestFile]:
    if snapshot is None:
        return []
    with AvroFile[ManifestFile](
        io.new_input(snapshot.manifest_list),
        MANIFEST_LIST_FILE_SCHEMAS[3],
        read_types={-1: ManifestFile, 508: PartitionFieldSummary},
        read_enums={517: ManifestContent},
    ) as file:
        file.header = _Header(*values_of(file.header))
        manifests = list(file)
    for manifest in manifests:
        manifest[_MANIFEST_CONTENT] = ManifestContent(manifest.content)  # version 1 stores none, which gives a plain 0
    return manifests


def first_row_id_of(manifest: ManifestFile) -> int | None:
    return next(iter(values_of(manifest)[_MANIFEST_FIRST_ROW_ID:]), None)


def with_first_row_id(manifest: ManifestFile, first_row_id: int | None) -> ManifestFile:
    return ManifestFile(*values_of(manifest)[:_MANIFEST_FIRST_ROW_ID], first_row_id)


def entries_of(manifest: ManifestFile, io: FileIO, *, with_deleted: bool = False) -> list[ManifestEntry]:
    with AvroFile[ManifestEntry](
        io.new_input(manifest.manifest_path),
        _SCHEMA,
        read_types={-1: ManifestEntry, 2: DataFile},
        read_enums={0: ManifestEntryStatus, 101: FileFormat, 134: DataFileContent},
    ) as file:
        file.header = _Header(*values_of(file.header))
        if '"double"' in file.header.meta["avro.schema"]:
            resolver = _ExactResolver(file.read_types, file.read_enums)
            file.reader = visit_with_partner(file.schema, _SCHEMA, resolver, SchemaPartnerAccessor())  # type: ignore[misc]
        entries = [
            inherit_from_manifest(entry, manifest)
            for entry in file
            if with_deleted or entry.status != ManifestEntryStatus.DELETED
        ]
    if entries and not isinstance(entries[0].data_file.content, DataFileContent):  # as for a manifest's own
        for entry in entries:
            entry.data_file[_CONTENT] = DataFileContent.DATA
    if (next_row_id := first_row_id_of(manifest)) is not None:
        for entry in entries:
            if entry.status != ManifestEntryStatus.DELETED and entry.data_file[FIRST_ROW_ID] is None:
                entry.data_file[FIRST_ROW_ID] = next_row_id
                next_row_id += entry.data_file.record_count
    return entries


def schema_for(metadata: TableMetadata, spec_id: int) -> Schema:
    """The newest that has the spec's columns. One of them may have been dropped, and its values have a type still."""
    sources = {field.source_id for field in metadata.specs()[spec_id].fields}
    schemas = metadata.schema(), *reversed(metadata.schemas)
    return next((schema for schema in schemas if sources <= schema.field_ids), metadata.schema())


def files_matching(table: Table, row_filter: BooleanExpression | None = None) -> list[DataFile]:
    """The data files that a scan of main would read."""
    manifests = [_ExactManifest(*values_of(m)) for m in manifests_of(table.current_snapshot(), table.io)]
    planner = ManifestGroupPlanner(table.metadata, table.io, AlwaysTrue() if row_filter is None else row_filter)
    return [task.file for task in planner.plan_files(manifests)]


class _Snappy(SnappyCodec):
    """For `write.manifest.compression-codec`. PyIceberg's own needs one more package."""

    @staticmethod
    def decompress(data: bytes) -> bytes:
        content = bytes(cramjam.snappy.decompress_raw(data[:-_CHECKSUM_SIZE]))
        if zlib.crc32(content) != int.from_bytes(data[-_CHECKSUM_SIZE:], "big"):
            raise ValueError("A block of a manifest fails its checksum")
        return content


class _Header(AvroFileHeader):
    def compression_codec(self) -> type[Codec] | None:
        return _Snappy if self.meta.get("avro.codec") == "snappy" else super().compression_codec()


class _ExactDoubleReader(DoubleReader):
    def read(self, decoder: BinaryDecoder) -> float:
        value: float = _DOUBLE.unpack(decoder.read(_DOUBLE.size))[0]
        return value


class _ExactResolver(ReadSchemaResolver):
    def visit_double(self, double_type: DoubleType, partner: IcebergType | None) -> Reader:
        return _ExactDoubleReader()  # type: ignore[no-untyped-call]


class _ExactManifest(ManifestFile):
    def fetch_manifest_entry(self, io: FileIO, discard_deleted: bool = True) -> list[ManifestEntry]:
        return entries_of(self, io, with_deleted=not discard_deleted)
