"""The verify stage: comparing an Iceberg table with source files."""
