"""Committing to a table that others may be writing to."""
