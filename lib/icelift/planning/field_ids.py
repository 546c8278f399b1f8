"""Field ids for the table's columns. A file's own ids override the name mapping, so they are adopted if they can be."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from icelift.core.columns import Column, Path, walk, walk_keys
from icelift.planning.footer_survey import LayoutUse

_FIRST_RESERVED = 2**31 - 201


def ids_in_files(uses: Iterable[LayoutUse]) -> dict[Path, int]:
    """The ids of the largest layout that has them on every field, and of each other that agrees with it."""
    adopted: dict[Path, int] = {}
    for use in sorted(uses, key=lambda use: -use.amount.bytes):
        ids = {path: column.field_id or 0 for path, column in walk_keys(use.layout.columns)}
        together = {**ids, **adopted}
        valid = all(0 < field_id < _FIRST_RESERVED for field_id in ids.values())
        if valid and ids.items() <= together.items() and len(set(together.values())) == len(together):
            adopted = together
    return adopted


def retired_ids(adopted: Mapping[Path, int], declared: Sequence[Column]) -> frozenset[int]:
    """The ids of columns that files still hold, though their table has dropped them."""
    live = {path for path, _ in walk_keys(declared)}
    return frozenset(field_id for path, field_id in adopted.items() if path not in live)


def without_ids(columns: Sequence[Column]) -> tuple[Column, ...]:
    return tuple(replace(column, field_id=None, children=without_ids(column.children)) for column in columns)


def assign_ids(columns: Sequence[Column], adopted: Mapping[Path, int], last_used: int) -> tuple[Column, ...]:
    """Keep the ids that columns have. Fresh ones lie above every id that a borrowed file may carry."""
    taken = [last_used, *adopted.values(), *(column.field_id or 0 for _, column in walk(columns))]
    return _assign(columns, adopted, count(max(taken) + 1), ())


def _assign(
    columns: Sequence[Column], adopted: Mapping[Path, int], fresh: Iterator[int], parent: Path
) -> tuple[Column, ...]:
    # Siblings are numbered before their children, as catalogs do, so that a catalog's renumbering changes nothing.
    numbered = [
        column
        if column.field_id is not None
        else replace(column, field_id=adopted.get((*parent, column.key)) or next(fresh))
        for column in columns
    ]
    return tuple(c.with_children(_assign(c.children, adopted, fresh, (*parent, c.key))) for c in numbered)
