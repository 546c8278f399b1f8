"""What relies on a metastore's or Glue's entry for a table, and so is touched when it becomes an Iceberg table."""

from icelift.consumers.dependents.search import find_dependents

__all__ = ["find_dependents"]
