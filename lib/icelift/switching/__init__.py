"""Editing a Hive or Glue entry so that its name is the Iceberg table, and putting the old entry back."""
