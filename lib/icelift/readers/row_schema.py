"""The table's columns, and all that it takes to get their values from a source file."""

from __future__ import annotations

from dataclasses import dataclass, replace

from icelift.core.columns import Column
from icelift.core.values import Value, parse_value


@dataclass(frozen=True)
class Computed:
    """A column that the user's SQL gives."""

    sql: str
    result: Column  # the expression's own type, under the name of the table's column

    def named(self, name: str) -> Computed:
        return Computed(self.sql, replace(self.result, name=name))


@dataclass(frozen=True)
class Shape:
    """The table's columns, and how their values come from a source file."""

    columns: tuple[Column, ...]
    computed: tuple[Computed, ...] = ()
    inputs: tuple[Column, ...] = ()  # source columns, under the names by which expressions refer to them
    source_timezone: str = "UTC"
    truncate_nanoseconds: bool = False

    def folder_value(self, text: str | None, column: Column) -> Value | None:
        """Null for text that the column cannot hold: planning has refused that, unless nulls were allowed."""
        try:
            return None if text is None else parse_value(text, column, self.source_timezone)
        except ValueError:
            return None
