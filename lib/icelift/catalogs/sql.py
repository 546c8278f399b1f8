"""PyIceberg's SQL catalog, with our reading and writing of metadata files."""

from __future__ import annotations

from pyiceberg.catalog.sql import IcebergTables, SqlCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table

from icelift.catalogs.metadata_files import MetadataFiles


class Sql(MetadataFiles, SqlCatalog):
    """The Iceberg tables of a SQL database, which the embedded catalog is too."""

    def _convert_orm_to_iceberg(self, orm_table: IcebergTables) -> Table:
        identifier = (*self.identifier_to_tuple(orm_table.table_namespace), orm_table.table_name)
        if not orm_table.metadata_location:
            raise NoSuchTableError(".".join(identifier))
        return self.table_at(identifier, orm_table.metadata_location, orm_table.previous_metadata_location)
