"""Walking a table's folders, many at a time where storage is remote."""

from __future__ import annotations

from collections.abc import Iterator

from icelift.sources.hive.partition_layout import Layout
from icelift.sources.listing import Tally, data_files, explaining_listing
from icelift.storage import Entry, Stores
from icelift.storage.parallel import for_each


def walk(layout: Layout, root: str, stores: Stores, tally: Tally, *, prune: bool) -> Iterator[Entry]:
    def entries(top: str, counts: Tally) -> Iterator[Entry]:
        storage, empty = stores.at(top), True
        for entry in data_files(storage, top, counts, layout.may_hold_wanted if prune else None, layout.names):
            empty = False
            yield entry
        with explaining_listing(top):
            if empty and (single := storage.stat(top)) and single.size and not counts.excluded.match(top):
                # A location can be one file.
                yield single

    def gathered(top: str) -> tuple[list[Entry], Tally]:
        counts = Tally(excluded=tally.excluded)
        return list(entries(top, counts)), counts

    largest = root if root in layout.tops else layout.tops[0]
    yield from entries(largest, tally)
    for found, counts in for_each(gathered, [top for top in layout.tops if top != largest]):
        tally.absorb(counts)
        yield from found
