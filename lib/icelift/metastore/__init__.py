"""Reading and editing the entries of a Thrift metastore or of Glue, and switching one to Iceberg and back."""
