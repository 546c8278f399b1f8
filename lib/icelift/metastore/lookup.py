"""The two questions that a source asks of its catalog. Each client library is imported only when it is needed."""

from __future__ import annotations

from typing import Protocol

from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError
from icelift.metastore.table import HiveTable, Partition


class _Backend(Protocol):
    def find_table(self, spec: CatalogSpec, database: str, name: str) -> HiveTable | None: ...

    def fetch_partitions(self, spec: CatalogSpec, table: HiveTable) -> list[Partition]: ...


def find_table(spec: CatalogSpec, database: str, table: str) -> HiveTable | None:
    """The catalog's entry, whatever kind of table it is. None if the table or its database does not exist."""
    return _backend(spec).find_table(spec, database, table)


def fetch_partitions(spec: CatalogSpec, table: HiveTable) -> list[Partition]:
    return sorted(_backend(spec).fetch_partitions(spec, table), key=lambda partition: partition.values)


def _backend(spec: CatalogSpec) -> _Backend:
    if spec.kind == "hive":
        from icelift.metastore import thrift_reader

        return thrift_reader
    if spec.kind == "glue":
        from icelift.metastore import glue_reader

        return glue_reader
    raise UsageError(f"The {spec} holds only Iceberg tables. A source is a path, or a table in a Hive or Glue catalog.")
