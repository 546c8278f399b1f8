"""Writing rows to a Hive, Delta or raw Parquet source or to an Iceberg table, each batch once."""
