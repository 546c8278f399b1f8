"""A table in a Thrift metastore or in Glue, as a source."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

from icelift.core.inventory import Inventory
from icelift.core.source_kind import SourceKind
from icelift.metastore.spark_table import stated_location
from icelift.metastore.table import HiveTable
from icelift.sources.hive.inventory import list_table
from icelift.sources.listing import check_not_inside_a_table
from icelift.sources.source import ListRequest, Partitions, Source


@dataclass(frozen=True, kw_only=True)
class HiveSource(Source):
    """Takes every entry that no other kind knows. Its listing refuses those that cannot be migrated."""

    kind = SourceKind("hive", "Hive", declares_schema=True)

    entry: HiveTable = field()
    partitions: Partitions
    known_root: str | None = None

    @classmethod
    def of_entry(cls, name: str, entry: HiveTable, partitions: Partitions) -> Self:
        return cls(name, entry=entry, partitions=partitions)

    @property
    def folder(self) -> str:
        return stated_location(self.entry)

    @property
    def label(self) -> str:
        return self.spec.kind if self.spec else self.kind.name

    def known_at(self, root: str | None, stored: str | None = None) -> Self:
        return replace(self, known_root=root)

    def list_files(self, request: ListRequest) -> Inventory:
        stores, conditions, _, progress, read, engine = request
        inventory = list_table(
            self.entry, self.partitions, stores, self.name, conditions, progress, read, self.known_root, engine
        )
        check_not_inside_a_table(stores.at(inventory.root), inventory.root)
        return inventory
