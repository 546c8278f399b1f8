"""Walking a table's folders, many at a time where storage is remote."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from icelift.core.locations import scheme_of
from icelift.sources.hive.layout import Layout
from icelift.sources.listing import Tally, data_files, explaining_listing
from icelift.storage import Entry, Stores

_THREADS = 16
_AT_ONCE = 256  # bounds how many folders' entries are held as Python objects

T = TypeVar("T")


def walk(layout: Layout, root: str, stores: Stores, tally: Tally, *, prune: bool) -> Iterator[Entry]:
    def entries(top: str, counts: Tally) -> Iterator[Entry]:
        storage, empty = stores.at(top), True
        for entry in data_files(storage, top, counts, layout.may_hold_wanted if prune else None, layout.names):
            empty = False
            yield entry
        with explaining_listing(top):
            if empty and (single := storage.stat(top)) and single.size:  # a location can be one file
                yield single

    def gathered(top: str) -> tuple[list[Entry], Tally]:
        counts = Tally()
        return list(entries(top, counts)), counts

    largest = root if root in layout.tops else layout.tops[0]
    yield from entries(largest, tally)
    for found, counts in for_each(gathered, [top for top in layout.tops if top != largest]):
        tally.absorb(counts)
        yield from found


def for_each(work: Callable[[str], T], locations: Sequence[str]) -> Iterator[T]:
    """The results, in order. Threads would only slow a local disk down."""
    if all(scheme_of(location) == "file" for location in locations):
        yield from map(work, locations)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(locations), _AT_ONCE):
            yield from pool.map(work, locations[start : start + _AT_ONCE])
