"""Hive and Glue keep a table's pointer among the parameters of an entry that can be edited."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from pyiceberg.typedef import Identifier

Parameters = dict[str, str]
Edit = Callable[[Parameters], Parameters]
POINTER = "metadata_location"
NO_POINTER = ""  # a metastore can compare and set a parameter, but cannot compare and remove it
POINTER_KEYS = ("table_type", POINTER, "previous_metadata_location")


@runtime_checkable
class Entries(Protocol):
    """Both calls raise NoSuchTableError."""

    def entry_parameters(self, identifier: Identifier) -> Parameters: ...

    def edit_entry(self, identifier: Identifier, edit: Edit) -> None:
        """No commit can come between the reading and the writing."""
