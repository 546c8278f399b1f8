"""Making the Iceberg table the table of record, and the way back: cutover, rollback and finalize."""
