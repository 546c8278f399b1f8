"""Where a Hive or raw Parquet source keeps the files of a partition."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from icelift.core.columns import Column, Kind, fold, map_leaves
from icelift.core.locations import join, parent
from icelift.core.options import Options
from icelift.core.values import Value, parse_value
from icelift.metastore.lookup import fetch_partitions
from icelift.metastore.spark_table import provider_of, tracks_partitions
from icelift.sources.folder_values import is_hidden, parse_folder_name
from icelift.sources.hive.declaration import declare
from icelift.sources.hive.locations import Places
from icelift.sources.hive.partition_layout import Slot, registered_slots
from icelift.sources.hive.schema import table_schema
from icelift.sources.hive.serdes import format_of
from icelift.sources.listing import Tally, data_files
from icelift.sources.source import Source
from icelift.storage import Stores
from icelift.writers.batch import refuse_batch
from icelift.writers.limits import WRITTEN_FORMATS
from icelift.writers.source_schema import catalog_types

if TYPE_CHECKING:
    from pyspark.sql.types import DataType

Texts = tuple[str | None, ...]
Typed = tuple[Value | None, ...]
_OWN_WRITE = "Give the dual writer your own write, as write_source."


class PartitionFolder(NamedTuple):
    """A folder of one partition. `01` and `1` can be two folders of the same."""

    texts: Texts
    location: str
    files: list[str]


@dataclass(frozen=True)
class FileTable:
    """A Hive or raw Parquet source, as a writer of files needs to know it."""

    source: Source
    root: str
    keys: tuple[Column, ...]
    format: str = "parquet"
    for_hive: bool = False
    columns: tuple[Column, ...] | None = None  # None where no schema is declared
    types: Mapping[str, DataType | str] = field(default_factory=dict)
    slots: Sequence[Slot] | None = None  # the registered partitions, where engines go by those

    def typed(self, texts: Sequence[str | None]) -> Typed:
        return tuple(map(_typed, texts, self.keys))

    def texts_of(self, folder: str, root: str) -> Texts:
        """The values of the leading keys that the folders below `root` give."""
        named = {
            fold(name): text for name, text in filter(None, map(parse_folder_name, folder[len(root) :].split("/")))
        }
        known = next((index for index, key in enumerate(self.keys) if key.key not in named), len(self.keys))
        return tuple(named[key.key] for key in self.keys[:known])

    def partition_folders(
        self, stores: Stores, wanted: Collection[Typed], *, with_files: bool
    ) -> list[PartitionFolder]:
        if self.slots is None:
            return self._discovered(stores, wanted)
        found, locations = [], {slot.location for slot in self.slots}
        for slot in self.slots:
            texts = tuple(slot.values[key.key] for key in self.keys)
            if self.typed(texts) in wanted:
                self._check_slot(slot)
                files = files_in(stores, slot.location, locations) if with_files else []
                found.append(PartitionFolder(texts, slot.location, files))
        return found

    def _check_slot(self, slot: Slot) -> None:
        assert self.source.entry
        if format_of(self.source.entry, slot.descriptor, slot.location) != self.format:
            raise refuse_batch(
                f"The partition at {slot.location} is not in the table's format, {self.format}. {_OWN_WRITE}"
            )
        if sum(other.location == slot.location for other in self.slots or ()) > 1:
            raise refuse_batch(f"Several partitions share {slot.location}, and all would get the rows. {_OWN_WRITE}")

    def _discovered(self, stores: Stores, wanted: Collection[Typed]) -> list[PartitionFolder]:
        prefixes = {partition[:length] for partition in wanted for length in range(len(partition) + 1)}

        def descend(folder: str) -> bool:
            is_visible = not is_hidden(folder.rpartition("/")[2], folder=True)
            return is_visible and self.typed(self.texts_of(folder, self.root)) in prefixes

        found: dict[Texts, PartitionFolder] = {}
        for entry in data_files(stores.at(self.root), self.root, Tally(), descend):
            if self.typed(texts := self.texts_of(folder := parent(entry.path), self.root)) in wanted:
                while folder != self.root and not parse_folder_name(folder.rpartition("/")[2]):
                    folder = parent(folder)
                found.setdefault(texts, PartitionFolder(texts, folder, [])).files.append(entry.path)
        return list(found.values())


def files_in(stores: Stores, folder: str, others: Collection[str] = ()) -> list[str]:
    return [entry.path for entry in data_files(stores.at(folder), folder, Tally(), lambda below: below not in others)]


def file_table(stores: Stores, source: Source, keys: tuple[Column, ...], options: Options) -> FileTable:
    """`keys` are those of a raw source. A catalog names its own."""
    if options.source_timezone != "UTC":
        raise refuse_batch(f"{source.name} stores local times, which icelift does not write. {_OWN_WRITE}")
    table = _declared(stores, source, options) if source.entry else FileTable(source, source.name, keys)
    storage = stores.at(table.root)
    if storage.stat(table.root):
        raise refuse_batch(f"{table.root} is a single file. Migrate its folder instead.")
    if storage.is_folder(join(table.root, "_spark_metadata")):
        raise refuse_batch(
            f"Readers of {source.name} go by its _spark_metadata, and would not see new files. Stop the old stream, "
            "delete any files that status calls uncommitted, and move that folder away."
        )
    return table


def _declared(stores: Stores, source: Source, options: Options) -> FileTable:
    entry = source.entry
    assert entry
    assert source.spec
    stored, is_projected = format_of(entry, entry.descriptor, source.name), entry.flag("projection.enabled")
    if stored not in WRITTEN_FORMATS:
        raise refuse_batch(
            f"{source.name} is stored as {stored}, and icelift writes only Parquet and ORC. {_OWN_WRITE}"
        )
    if entry.buckets or entry.skewed_by or (is_projected and entry.parameter("storage.location.template")):
        raise refuse_batch(
            f"{source.name} has buckets, skew or a location template, which new files must follow. {_OWN_WRITE}"
        )
    schema, places = table_schema(entry, None, source.name), Places(entry, stores, source.name)
    columns, slots = declare(entry, schema)[0].columns, None
    if schema.keys and tracks_partitions(entry) and not is_projected:
        slots = list(registered_slots(fetch_partitions(source.spec, entry), schema.keys, places, (), source.name))
    types = catalog_types(entry, columns)
    if options.local_timestamps:  # so that the caller's zone shifts no wall-clock time on its way there
        columns = map_leaves(columns, lambda c: replace(c, local=c.kind is Kind.TIMESTAMPTZ and not c.zoned))
    return FileTable(source, places.root, schema.keys, stored, not provider_of(entry), columns, types, slots)


def _typed(text: str | None, key: Column) -> Value | None:
    try:
        return None if text is None else parse_value(text, key)
    except ValueError:
        return text
