"""Writing a run of snapshots at once, from files whose first and last snapshots are known beforehand.

A snapshot has its own manifests of what it adds and deletes. The files that merely stay are listed in blocks of 1, 2,
4 ... snapshots, so each file is written, and each snapshot lists, about as many manifests as the run's length has bits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
)
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot

from icelift.catalogs.manifest_entries import FIRST_ROW_ID
from icelift.catalogs.manifests import partition_values
from icelift.core.columns import optional
from icelift.core.iceberg_types import from_schema, to_schema
from icelift.core.results.migration import Amount
from icelift.metastore.port import batches
from icelift.staging.definition import spelled_metadata_folder
from icelift.staging.manifest_lists import with_row_ids
from icelift.staging.manifests import ManifestWriter
from icelift.staging.snapshots import SnapshotWriter, as_of
from icelift.storage import Stores

_ENTRIES = 20_000  # in a manifest: a few megabytes
Block = tuple[int, int]  # its first step, and how many it has


class Life(NamedTuple):
    """A data file or a deletion vector, by the steps of the chain."""

    file: DataFile
    spec_id: int
    since: int
    until: int | None


class Link(NamedTuple):
    """What one step's snapshot is to say."""

    snapshot_id: int
    time_ms: int
    schema_id: int
    marks: Mapping[str, str]


def blocks_of(first: int, until: int | None, steps: int) -> Iterator[Block]:
    """That cover these steps exactly. Without an end, the last may reach past the chain. `first` is positive."""
    while first < (steps if until is None else until):
        length = first & -first
        while until is not None and first + length > until:
            length //= 2
        yield first, length
        first += length


@dataclass
class ChainWriter:
    """`table` has every schema and spec, and no snapshot yet."""

    stores: Stores
    table: TableMetadata
    links: Sequence[Link]
    written: list[str] = field(default_factory=list)

    @cached_property
    def _schema(self) -> Schema:
        """For the manifests. A partition's column may have been null before it was required."""
        return to_schema(
            [optional(column) for column in from_schema(self.table.schema())], self.table.current_schema_id
        )

    def write(self, lives: Iterable[Life]) -> Iterator[tuple[Snapshot, list[ManifestFile]]]:
        added, deleted = defaultdict[int, list[Life]](list), defaultdict[int | None, list[Life]](list)
        staying = defaultdict[int, dict[int, list[Life]]](lambda: defaultdict(list))
        for life in sorted(lives, key=_place):
            added[life.since].append(life)
            deleted[life.until].append(life)
            for first, length in blocks_of(life.since + 1, life.until, len(self.links)):
                staying[first][length].append(life)
        table, blocks = self.table, list[tuple[int, ManifestFile]]()  # each with the step at which it ends
        for step, link in enumerate(self.links):
            self._give_row_ids(added[step], table.next_row_id or 0 if table.format_version == 3 else None)
            own = [
                *self._manifests(step, added[step], ManifestEntryStatus.ADDED),
                *self._manifests(step, deleted[step], ManifestEntryStatus.DELETED),
            ]
            blocks = [(end, manifest) for end, manifest in blocks if end > step]
            for length, members in staying[step].items():
                blocks += ((step + length, one) for one in self._manifests(step, members, ManifestEntryStatus.EXISTING))
            manifests = [*own, *(manifest for _, manifest in blocks)]
            table = table.model_copy(update={"current_schema_id": link.schema_id})
            writer = SnapshotWriter(self.stores, table, link.snapshot_id, marks=link.marks)
            self.written.append(writer.manifest_list)
            operation = Operation.OVERWRITE if any(map(_is_vector, added[step])) else None
            snapshot = writer.on_main(manifests, _amount(added[step]), _amount(deleted[step]), operation)
            after: dict[str, int | None] = {"last_sequence_number": snapshot.sequence_number}
            if table.format_version == 3:
                manifests, taken = with_row_ids(manifests, table.next_row_id or 0)
                blocks = [(end, one) for (end, _), one in zip(blocks, manifests[len(own) :], strict=True)]
                after["next_row_id"] = (table.next_row_id or 0) + taken
            yield (snapshot := snapshot.model_copy(update={"timestamp_ms": link.time_ms})), manifests
            table = as_of(table, snapshot).model_copy(update=after)

    def _give_row_ids(self, added: Sequence[Life], next_row_id: int | None) -> None:
        """Those that they would inherit, as their manifests come first. Later entries have to state them."""
        for life in added:
            life.file[FIRST_ROW_ID] = None if _is_vector(life) else next_row_id
            if next_row_id is not None and not _is_vector(life):
                next_row_id += life.file.record_count

    def _manifests(self, step: int, lives: Sequence[Life], status: ManifestEntryStatus) -> Iterator[ManifestFile]:
        table, own_id, first = self.table, self.links[step].snapshot_id, self.table.next_sequence_number()
        folder, specs = spelled_metadata_folder(table), table.specs()
        for (is_vector, spec_id), alike in groupby(lives, lambda life: _place(life)[:2]):
            writer = ManifestWriter(self.stores, folder, table.format_version, self._schema, specs[spec_id], own_id)
            for batch in batches(list(alike), _ENTRIES):
                with writer.open(ManifestContent.DELETES if is_vector else ManifestContent.DATA) as opened:
                    for life in batch:
                        is_old = status is ManifestEntryStatus.EXISTING
                        by, sequence = self.links[life.since].snapshot_id if is_old else own_id, first + life.since
                        opened.add_entry(ManifestEntry(status, by, sequence, sequence, life.file))
                manifest = opened.to_manifest_file()
                manifest.sequence_number = first + step
                manifest.min_sequence_number = first + min(life.since for life in batch)
                self.written.append(manifest.manifest_path)
                yield manifest


def _is_vector(life: Life) -> bool:
    return life.file.content is not DataFileContent.DATA


def _place(life: Life) -> tuple[bool, int, list[str]]:
    return _is_vector(life), life.spec_id, [value or "" for value in partition_values(life.file)]


def _amount(lives: Sequence[Life]) -> Amount:
    files = [life.file for life in lives if not _is_vector(life)]
    return Amount(len(files), sum(file.file_size_in_bytes for file in files), sum(file.record_count for file in files))
