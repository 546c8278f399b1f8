"""Iceberg catalogs and the tables that they name."""

from icelift.catalogs.pyiceberg_file import back_up_pyiceberg

back_up_pyiceberg()
