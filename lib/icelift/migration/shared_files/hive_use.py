"""How a Hive, Spark, symlink or Delta entry uses the folders."""

from __future__ import annotations

import re
from collections.abc import Iterator

from icelift.catalogs.spec import CatalogSpec
from icelift.core.locations import canonical, parent
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import TableName
from icelift.metastore.spark_table import stated_location, tracks_partitions
from icelift.metastore.table import HiveTable
from icelift.migration.shared_files.folders import Folders, Use
from icelift.sources.folder_values import is_hidden
from icelift.sources.kinds import logged_table
from icelift.sources.source import Source
from icelift.storage import Stores

_MOVE_IT = "Give it a copy of its own elsewhere, or drop it without deleting files (make it EXTERNAL first)"
_PATTERN = re.compile(r"\*|\$\{")


def hive_use(spec: CatalogSpec, table: HiveTable, stores: Stores, folders: Folders) -> Use | None:
    if source := logged_table(table):
        return located(source.folder, folders) or _logged_use(source, stores, folders)
    location = _fixed_part(stated_location(table))
    projected = table.flag("projection.enabled")
    by_partition = bool(table.keys) and tracks_partitions(table) and not projected
    if (not by_partition or folders.holding(location)) and (use := located(location, folders)):
        return use
    if projected and (use := located(_fixed_part(table.parameter("storage.location.template")), folders)):
        return use
    name = TableName(table.database, table.name)
    partitions = open_metastore(spec).partition_locations(name) if table.keys else []
    for partition in partitions:
        if overlap := folders.overlap(partition):
            return Use(f"has a partition at {partition}, {overlap}", partition, _MOVE_IT)
    if _is_symlinked(table):
        linked = (file for place in partitions or [location] if place for file in _linked_files(place, stores))
        if file := folders.first_held(linked):
            return Use(f"is a symlink table that reads {file}", file, _MOVE_IT)
    return None


def listing_folder(table: HiveTable) -> str | None:
    """Where a symlink table, or one with a log, names its files."""
    if source := logged_table(table):
        return source.log_folder
    return _fixed_part(stated_location(table)) if _is_symlinked(table) else None


def _is_symlinked(table: HiveTable) -> bool:
    return table.descriptor.input_format.endswith("SymlinkTextInputFormat")


def located(location: str, folders: Folders) -> Use | None:
    overlap = folders.overlap(location)
    return Use(f"lies at {location}, {overlap}", location, _MOVE_IT) if overlap else None


def _fixed_part(location: str) -> str:
    """The folder above the first wildcard or placeholder."""
    match = _PATTERN.search(location)
    return parent(location[: match.start()]) if match else location


def _logged_use(source: Source, stores: Stores, folders: Folders) -> Use | None:
    if file := folders.first_held(source.logged_files(stores)):
        return Use(f"is a {source.kind.title} table that reads {file}", file, "Make it a deep clone, or drop it")
    return None


def _linked_files(location: str, stores: Stores) -> Iterator[str]:
    folder = canonical(location).rstrip("/")
    storage = stores.at(folder)
    if storage.is_folder(folder):
        for manifest in storage.walk(folder):
            if not is_hidden(manifest.path.rpartition("/")[2], folder=False):
                yield from map(str.strip, storage.read(manifest.path).decode().splitlines())
