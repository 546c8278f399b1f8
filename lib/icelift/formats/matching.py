"""Pairing a file's columns with the declared ones, where their names do not do that."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from icelift.core.columns import NOT_IN_FILES, Column, Kind
from icelift.core.findings import Code
from icelift.core.inventory import Match, Reading
from icelift.formats.footer import Hazard, Layout, UnusableFileError

_NAMELESS = re.compile(r"_col\d+")  # what Hive wrote into ORC files before 2.0


@lru_cache(maxsize=256)
def matched(layout: Layout, reading: Reading) -> Layout:
    """The layout, with each column's `origin` naming the declared column that it feeds."""
    if not (reading.columns and layout.columns):
        return layout
    if reading.match is Match.FIELD_ID:
        if all(column.field_id is None for column in layout.columns):
            raise UnusableFileError(Code.UNREADABLE_FILE, "has no field ids, by which its table finds columns")
        return replace(layout, columns=_by_id(layout.columns, reading.columns))
    if reading.match is Match.POSITION or (layout.format == "orc" and has_no_names(layout.columns)):
        declared = [*reading.columns, *[None] * len(layout.columns)]
        columns = tuple(map(_feeding, layout.columns, declared))
        if columns != layout.columns:
            return replace(layout, columns=columns, hazards=(*layout.hazards, Hazard(Code.POSITIONAL_COLUMNS)))
    return layout


def has_no_names(columns: Sequence[Column]) -> bool:
    return all(_NAMELESS.fullmatch(column.name) for column in columns)


def _feeding(stored: Column, declared: Column | None) -> Column:
    if declared is None:
        return replace(stored, origin=NOT_IN_FILES + stored.name)
    return stored if stored.key == declared.key else replace(stored, origin=declared.origin or declared.name)


def _by_id(stored: Sequence[Column], declared: Sequence[Column]) -> tuple[Column, ...]:
    by_id = {column.field_id: column for column in declared}
    return tuple(_with_fields(column, by_id.get(column.field_id)) for column in stored)


def _with_fields(stored: Column, declared: Column | None) -> Column:
    column = _feeding(stored, declared)
    if declared is None or declared.kind is not stored.kind:
        return column
    if stored.kind is Kind.STRUCT:
        return column.with_children(_by_id(stored.children, declared.children))
    return column.with_children(map(_with_fields, stored.children, declared.children))
