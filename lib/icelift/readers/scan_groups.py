"""Layouts that one scan can read. Spark slows down with every scan in a union, and optional columns make many."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from icelift.core.columns import Column, by_key, fold
from icelift.formats.footer import Layout


def families(layouts: Mapping[int, Layout]) -> list[tuple[Layout, list[int]]]:
    """Join layouts that are read alike and agree on the columns they share. A file reads as null in the others."""
    joined: list[tuple[Layout, list[int]]] = []
    for index, layout in layouts.items():
        plain = replace(layout, hazards=(), columns=tuple(map(_bare, layout.columns)))
        for position, (family, members) in enumerate(joined):
            if together := _join(family, plain):
                joined[position] = (together, [*members, index])
                break
        else:
            joined.append((plain, [index]))
    return joined


def _bare(column: Column) -> Column:
    """Without what makes no difference to reading."""
    return replace(column, field_id=None, spellings=(), children=tuple(map(_bare, column.children)))


def _join(first: Layout, second: Layout) -> Layout | None:
    if replace(first, columns=()) != replace(second, columns=()):
        return None
    ours, theirs = by_key(first.columns), by_key(second.columns)
    columns = []
    for key, column in (ours | theirs).items():
        optional = replace(column, required=False)
        if key in ours and replace(ours[key], required=False) != optional:
            return None
        columns.append(column if ours.get(key) == theirs.get(key) else optional)
    distinct = len({fold(column.name) for column in columns}) == len(columns)  # keys may differ from names
    return replace(first, columns=tuple(columns)) if distinct else None
