"""The two questions that a source asks of its catalog, with any failure explained."""

from __future__ import annotations

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import TableName
from icelift.metastore.table import HiveTable, Partition


def find_table(spec: CatalogSpec, database: str, table: str) -> HiveTable | None:
    """The catalog's entry, whatever kind of table it is. None if the table or its database does not exist."""
    with explaining(spec):
        return open_metastore(spec).table(TableName.of((database, table)))


def fetch_partitions(spec: CatalogSpec, table: HiveTable) -> list[Partition]:
    with explaining(spec):
        partitions = open_metastore(spec).partitions(TableName(table.database, table.name))
    return sorted(partitions, key=lambda partition: partition.values)
