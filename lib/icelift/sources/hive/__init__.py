"""Hive tables, from a Thrift metastore or the Glue Data Catalog."""
