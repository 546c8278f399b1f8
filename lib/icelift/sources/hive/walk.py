"""Walking a table's folders, many at a time on remote storage, and making an inventory's rows of their files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.inventory import Reading, encode_folder
from icelift.core.locations import contains, parent
from icelift.metastore.table import Descriptor
from icelift.sources.hive.partition_layout import PartitionLayout, Slot, show
from icelift.sources.hive.serdes import Readings
from icelift.sources.hive.table_types import COPY_IT
from icelift.sources.listing import Tally, data_files, explaining_listing
from icelift.storage import Entry, Stores
from icelift.storage.parallel import for_each


def walk(layout: PartitionLayout, root: str, stores: Stores, tally: Tally, *, prune: bool) -> Iterator[Entry]:
    def entries(top: str, counts: Tally) -> Iterator[Entry]:
        storage, empty = stores.at(top), True
        for entry in data_files(storage, top, counts, layout.may_hold_wanted if prune else None, layout.names):
            empty = False
            yield entry
        with explaining_listing(top):
            if empty and (single := storage.stat(top)) and single.size and not counts.excluded.match(top):
                # A location can be one file.
                yield single

    def gathered(top: str) -> tuple[list[Entry], Tally]:
        counts = Tally(excluded=tally.excluded)
        return list(entries(top, counts)), counts

    largest = root if root in layout.tops else layout.tops[0]
    yield from entries(largest, tally)
    for found, counts in for_each(gathered, [top for top in layout.tops if top != largest]):
        tally.absorb(counts)
        yield from found


_ACID_FOLDER = re.compile(r"/(base_\d+|(delete_)?delta_\d+_\d+(_\d+)?)(_v\d+)?/")
_SUPERSEDED = "Their partitions lie in other folders now, so their rows may be outdated or deleted. Leave them out."


class _Kind(NamedTuple):
    format: str
    reading: int
    token_suffix: str


class FileRows:
    """Remembers the readings and the locations that its rows use."""

    def __init__(self, layout: PartitionLayout, readings: Readings, root: str, source: str, tally: Tally) -> None:
        self._layout, self._readings, self._root, self._source, self._tally = layout, readings, root, source, tally
        self._kinds: dict[Descriptor, _Kind] = {}
        self.readings: dict[Reading, int] = {}
        self.filled: set[str] = set()
        self.archived: list[str] = []
        self.stray_advice = _SUPERSEDED

    def of(self, entries: Iterable[Entry], committed: frozenset[str] | None) -> Iterator[tuple[Any, ...]]:
        last, folder, kind, outside = None, "", _Kind("", 0, ""), False
        for entry in entries:
            if committed is not None and entry.path.rpartition("/")[2] not in committed:
                self._tally.add(Code.UNCOMMITTED_FILE, entry.path, entry.size)
            elif not (slot := self._layout.slot_of(entry.path)):
                self._tally.add(Code.UNREGISTERED_FOLDER, entry.path, entry.size)
                if not self._layout.is_superseded(entry.path):
                    self.stray_advice = self._layout.stray_advice
            elif slot.wanted:
                if slot != last:
                    last, folder, kind = slot, encode_folder(slot.values), self._kind(slot)
                    outside = not contains(self._root, slot.location)
                    self.filled.add(slot.location)
                if entry.archived:
                    self.archived.append(entry.path)
                if slot.location not in (entry.path, parent(entry.path)):
                    self._check_not_acid(entry.path, slot)
                    self._tally.add(Code.SUBFOLDER, entry.path, entry.size)
                if outside:
                    self._tally.add(Code.OUTSIDE_ROOT, entry.path, entry.size)
                yield entry.path, entry.size, entry.token + kind.token_suffix, kind.format, folder, kind.reading, None

    def _kind(self, slot: Slot) -> _Kind:
        """Only for a partition that has files: an empty one in a format that we cannot read is no obstacle."""
        if not (kind := self._kinds.get(slot.descriptor)):
            owner = f"Partition {show(slot.values)} of {self._source}" if slot.values else self._source
            read = self._readings.of(slot.descriptor, owner)
            index = self.readings.setdefault(read.reading, len(self.readings))
            kind = self._kinds[slot.descriptor] = _Kind(read.format, index, read.token_suffix)
        return kind

    def _check_not_acid(self, path: str, slot: Slot) -> None:
        if found := _ACID_FOLDER.search(path, len(slot.location)):
            message = (
                f"{self._source} has the folder {path[: found.end() - 1]}, so it holds the files of a Hive ACID table, "
                f"whose live rows only Hive knows. {COPY_IT}"
            )
            raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message, file=path))
