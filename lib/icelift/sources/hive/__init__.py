"""Hive tables, from a Thrift metastore or the Glue Data Catalog."""

from icelift.sources.hive.inventory import list_hive, list_table
from icelift.sources.hive.table_types import delta_location

__all__ = ["delta_location", "list_hive", "list_table"]
