"""What `--source` names: a folder of Parquet files, a Delta table's folder, or a table in a catalog."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from icelift.catalogs.capabilities import abilities_of
from icelift.catalogs.config import Config
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.storage_settings import table_storage
from icelift.core.errors import UsageError
from icelift.core.globs import Globs
from icelift.core.inventory import Inventory, rows_of
from icelift.core.locations import as_known, resolve, scheme_of
from icelift.core.partition_filter import Condition
from icelift.core.progress import Progress
from icelift.core.read_options import ReadOptions
from icelift.core.syntax import Scanner, show_path
from icelift.metastore.lookup import find_table
from icelift.metastore.spark_table import stated_location
from icelift.metastore.table import HiveTable, Partition
from icelift.sources import delta, hive
from icelift.sources.parquet_folder import list_parquet
from icelift.sources.table_formats import check_not_inside_a_table
from icelift.storage import Stores
from icelift.storage.keys import storage_part

_NAME_PARTS = 3


@dataclass(frozen=True)
class Source:
    """A source that exists, as it was a moment ago."""

    name: str
    delta_root: str | None = None
    spec: CatalogSpec | None = None
    entry: HiveTable | None = None
    access: dict[str, str] = field(default_factory=dict, repr=False)  # its catalog's own storage settings
    partitions: Callable[[], Sequence[Partition]] | None = None  # in place of the catalog's
    known_root: str | None = None  # its folder, as an earlier run recorded it

    @property
    def identifier(self) -> tuple[str, ...]:
        """The database and the table, for a source in a catalog."""
        return _dotted(self.name)[1:] if self.spec else ()

    def known_at(self, root: str | None) -> Source:
        return replace(self, delta_root=self.delta_root and as_known(self.delta_root, root), known_root=root)

    def list(
        self,
        stores: Stores,
        conditions: Sequence[Condition],
        version: int | None,
        progress: Progress,
        read: ReadOptions,
    ) -> Inventory:
        stores = self.reachable(stores)
        if self.delta_root:
            inventory = delta.list_delta(stores, self.delta_root, self.name, version, conditions, progress)
            _check_none_excluded(inventory, read)
            readings = tuple(replace(reading, calendar=read.calendar) for reading in inventory.readings)
            return replace(inventory, readings=readings, scheme=self._scheme)
        if version is not None:
            raise UsageError(f"--source-version is for Delta tables, and {self.name} is none. Leave it out.")
        if self.entry and self.partitions:
            inventory = hive.list_table(
                self.entry, self.partitions, stores, self.name, conditions, progress, read, self.known_root
            )
        elif self.spec and self.entry:
            inventory = hive.list_hive(
                self.spec, self.entry, stores, self.name, conditions, progress, read, self.known_root
            )
        else:
            inventory = list_parquet(stores, self.name, conditions, progress, read)
        check_not_inside_a_table(stores.at(inventory.root), inventory.root)
        return replace(inventory, scheme=self._scheme)

    @property
    def _scheme(self) -> str | None:
        return scheme_of(stated_location(self.entry) or self.entry.location) if self.entry else None

    def reachable(self, stores: Stores) -> Stores:
        """For listing, when it is not yet known in which buckets the files are."""
        if not self.access:
            return stores
        return replace(stores, scopes=()).scoped("s3", self.access).scoped("hdfs://", self.access)


def _check_none_excluded(inventory: Inventory, read: ReadOptions) -> None:
    if excluded := Globs.below(inventory.root, read.exclude):
        for (path,) in rows_of(inventory.files, "path"):
            if excluded.match(path):
                raise UsageError(
                    f"--exclude matches {path}, but a Delta table's log alone says which files count. "
                    "Leave it out, or use add-files with --partition-filter."
                )


def source_name(typed: str | os.PathLike[str], config: Config) -> str:
    """The one spelling under which a table's state records its source."""
    text = os.fspath(typed)
    if not text.strip():  # an unset shell variable must not mean the working directory
        raise UsageError("--source is empty. Give a folder, or catalog.db.table.")
    names = _dotted(text) if isinstance(typed, str) else ()
    if names and names[0] in config.catalog_names:
        if len(names) == _NAME_PARTS:
            return show_path((names[0], *(name.lower() for name in names[1:])))
        if not os.path.exists(text):
            raise UsageError(f"--source {text!r} is not catalog.db.table. Put backticks around a name with a dot.")
    if len(names) == _NAME_PARTS and not os.path.exists(text):
        known = f"The catalogs are: {', '.join(config.catalog_names)}." if config.catalog_names else ""
        raise UsageError(
            f"The source {text} does not exist as a path, and there is no catalog {names[0]!r}. "
            f"{known or 'Declare it under `catalog:` in --config, or in .pyiceberg.yaml.'}"
        )
    return resolve(text)


def is_location(name: str) -> bool:
    return name.startswith("/") or scheme_of(name) != "file"


def source_access(name: str, config: Config) -> dict[str, str]:
    """The storage settings of the source's catalog, if it has any of its own."""
    spec = None if is_location(name) else config.catalog_named(_dotted(name)[0])
    return table_storage(spec, config.storage) if spec and storage_part(spec.properties) else {}


def find_source(name: str, config: Config, stores: Stores) -> Source | None:
    if is_location(name):
        if delta.is_delta(stores, name):
            return Source(name, delta_root=name)
        storage = stores.at(name)
        return Source(name) if storage.is_folder(name) or storage.stat(name) else None
    catalog, database, table = _dotted(name)
    spec = config.catalog_named(catalog)
    if spec is None:
        raise UsageError(f"The source {name} is in a catalog that is not declared. Pass the --config that names it.")
    if not abilities_of(spec).is_metastore:
        raise UsageError(
            f"The {spec} holds only Iceberg tables, which need no migration. "
            "To move one to another catalog, use icelift register."
        )
    entry = find_table(spec, database, table)
    return source_of_entry(name, spec, entry, config) if entry else None


def source_of_entry(name: str, spec: CatalogSpec, entry: HiveTable, config: Config) -> Source:
    root = hive.delta_location(entry)
    return Source(name, root and resolve(root), spec, entry, source_access(name, config))


def _dotted(text: str) -> tuple[str, ...]:
    """Empty for text that is no dotted name, such as a path."""
    scanner = Scanner(text, "--source")
    try:
        names = scanner.path()
    except UsageError:
        return ()
    return names if scanner.done and len(names) > 1 else ()
