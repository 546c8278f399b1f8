"""The one reader of a manifest's entries.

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
    DEFAULT_READ_VERSION,
    MANIFEST_ENTRY_SCHEMAS,
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
)
from pyiceberg.schema import Schema, visit_with_partner
from pyiceberg.table import ManifestGroupPlanner, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DoubleType, IcebergType

from icelift.catalogs.pyiceberg_internals import inherit_from_manifest, values_of

_DOUBLE = struct.Struct("<d")
_CHECKSUM_SIZE = 4
_SCHEMA = MANIFEST_ENTRY_SCHEMAS[DEFAULT_READ_VERSION]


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
        return [
            inherit_from_manifest(entry, manifest)
            for entry in file
            if with_deleted or entry.status != ManifestEntryStatus.DELETED
        ]


def schema_for(metadata: TableMetadata, spec_id: int) -> Schema:
    """The newest that has the spec's columns. One of them may have been dropped, and its values have a type still."""
    sources = {field.source_id for field in metadata.specs()[spec_id].fields}
    schemas = metadata.schema(), *reversed(metadata.schemas)
    return next((schema for schema in schemas if sources <= schema.field_ids), metadata.schema())


def files_matching(table: Table, row_filter: BooleanExpression | None = None) -> list[DataFile]:
    """The data files that a scan of main would read."""
    head = table.current_snapshot()
    manifests = [_ExactManifest(*values_of(m)) for m in (head.manifests(table.io) if head else ())]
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
