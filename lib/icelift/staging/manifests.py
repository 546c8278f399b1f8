"""Writing manifests, from entries or from blocks of them that were encoded elsewhere."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyiceberg import manifest
from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import DataFile, ManifestContent, ManifestEntry, ManifestEntryStatus, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record, TableVersion
from pyiceberg.types import DoubleType, FloatType

from icelift.catalogs.manifest_entries import schema_for
from icelift.core.locations import join
from icelift.core.units import MB
from icelift.staging.avro_blocks import BLOCK_ENTRIES, BlockFile
from icelift.storage import Stores

MANIFEST_SIZE = "commit.manifest.target-size-bytes"
_SUMMARY_BOUNDS = 2, 3  # the positions of the lower and the upper


def manifest_size(properties: Mapping[str, str]) -> int:
    return int(properties.get(MANIFEST_SIZE, 8 * MB))


class EntryBlock(NamedTuple):
    """The entries of added files, compressed."""

    content: bytes
    files: int
    rows: int
    partitions: list[Record]


@dataclass(frozen=True)
class ManifestWriter:
    """Writes the manifests of one snapshot and one partition spec."""

    stores: Stores
    folder: str
    format_version: TableVersion
    schema: Schema
    spec: PartitionSpec
    snapshot_id: int

    def write(self, files: Iterable[DataFile], sequence_number: int | None = None) -> ManifestFile:
        """Files that replace others take the `sequence_number` of their rows, so that later deletes apply to them."""
        with self.open() as writer:
            for file in files:
                writer.add_entry(self._entry(file, sequence_number))
        return writer.to_manifest_file()

    def encode(self, runs: Iterable[Sequence[DataFile]]) -> list[EntryBlock]:
        """No block holds files of two runs."""
        encoder, blocks = self.open().new_writer(), []
        for run in runs:
            for start in range(0, len(run), BLOCK_ENTRIES):
                files = run[start : start + BLOCK_ENTRIES]
                content = encoder.compressed(self._entry(file, None) for file in files)
                partitions = {repr(file.partition): file.partition for file in files}
                blocks.append(
                    EntryBlock(content, len(files), sum(f.record_count for f in files), [*partitions.values()])
                )
        return blocks

    def join(self, blocks: Iterable[EntryBlock]) -> ManifestFile:
        with (writer := self.open()):
            for block in blocks:
                writer.add_block(block)
        return writer.to_manifest_file()

    def open(self, content: ManifestContent = ManifestContent.DATA) -> _Writer:
        output = self.stores.file_io().new_output(join(self.folder, f"{uuid.uuid4()}-m0.avro"))
        kind = _DeleteWriter if content == ManifestContent.DELETES else _WRITERS[self.format_version]
        return kind(self.spec, self.schema, output, self.snapshot_id, "deflate")

    def _entry(self, file: DataFile, sequence_number: int | None) -> ManifestEntry:
        return ManifestEntry(ManifestEntryStatus.ADDED, self.snapshot_id, sequence_number, None, file)


class _Writer(manifest.ManifestWriter):
    _writer: BlockFile

    def new_writer(self) -> BlockFile:
        return BlockFile(super().new_writer())

    def add_block(self, block: EntryBlock) -> None:
        self._writer.append(block.files, block.content)
        self._added_files += block.files
        self._added_rows += block.rows
        self._partitions += block.partitions

    def to_manifest_file(self) -> ManifestFile:
        """Python takes either zero for the least or greatest. Java skips by an order in which -0.0 comes first."""
        written = super().to_manifest_file()
        for field, summary in zip(
            self._spec.partition_type(self._schema).fields, written.partitions or (), strict=True
        ):
            if isinstance(kind := field.field_type, FloatType | DoubleType):
                zeros = to_bytes(kind, -0.0), to_bytes(kind, 0.0)
                for position, zero in zip(_SUMMARY_BOUNDS, zeros, strict=True):
                    summary[position] = zero if summary[position] in zeros else summary[position]
        return written


class _WriterV1(_Writer, manifest.ManifestWriterV1):
    pass


class _WriterV2(_Writer, manifest.ManifestWriterV2):
    pass


class _DeleteWriter(_WriterV2):
    """PyIceberg has none."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}

    def _with_partition(self, format_version: TableVersion) -> Schema:
        """PyIceberg declares `equality_ids` as longs, with which Java cannot read the table. The spec says ints."""
        stored = super()._with_partition(format_version).model_dump_json()
        return Schema.model_validate_json(re.sub(r'("element-id":136,[^}]*?"element":)"long"', r'\1"int"', stored))


_WRITERS: dict[int, type[_WriterV1 | _WriterV2]] = {1: _WriterV1, 2: _WriterV2}


def open_manifest(
    stores: Stores, folder: str, metadata: TableMetadata, spec_id: int, snapshot_id: int, content: ManifestContent
) -> manifest.ManifestWriter:
    spec, schema = metadata.specs()[spec_id], schema_for(metadata, spec_id)
    return ManifestWriter(stores, folder, metadata.format_version, schema, spec, snapshot_id).open(content)
