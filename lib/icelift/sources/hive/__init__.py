"""Hive tables, from a Thrift metastore or the Glue Data Catalog."""

from icelift.sources.hive.catalog import find_table
from icelift.sources.hive.inventory import list_hive, list_table
from icelift.sources.hive.kinds import delta_location
from icelift.sources.hive.table import HiveTable, Partition

__all__ = ["HiveTable", "Partition", "delta_location", "find_table", "list_hive", "list_table"]
