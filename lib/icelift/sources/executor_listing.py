"""Listing a large folder of remote storage on the executors. What counts as data is still decided on the driver."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from icelift.core.inventory import rows_of, table_of
from icelift.core.locations import parent, scheme_of
from icelift.spark.session import Engine
from icelift.spark.shards import spread
from icelift.storage import Entry, Stores
from icelift.storage.base import Descend, OnEmpty
from icelift.storage.objects import ObjectStorage
from icelift.storage.parallel import for_each
from icelift.storage.stores import as_parquet, from_parquet

DRIVER_ENTRIES = 10_000  # up to this many, a Spark job costs more than the listing
_SHARES_PER_CORE = 4
_ENTRIES = pa.schema(
    [
        ("path", pa.string()),
        ("size", pa.int64()),
        ("token", pa.string()),
        ("link_to", pa.string()),
        ("archived", pa.bool_()),
        ("modified", pa.float64()),
        ("touched", pa.float64()),
    ]
)


class _Share(NamedTuple):
    """The subfolders of one folder whose names start alike."""

    start: str
    folders: list[str]


class _Listed(NamedTuple):
    entries: bytes  # as Parquet, in which a million paths take a few megabytes
    empty: list[str]


@dataclass(frozen=True)
class Walker:
    """`Storage.walk` for any location. It starts no Spark, and leaves a local disk to the one machine that has it."""

    stores: Stores
    engine: Engine | None = None

    def walk(self, folder: str, descend: Descend = None, on_empty: OnEmpty = None) -> Iterator[Entry]:
        entries = self.stores.at(folder).walk(folder, descend, on_empty)
        if descend or self.engine is None or scheme_of(folder) == "file" or not self.engine.is_at_hand:
            return entries
        first = list(islice(entries, DRIVER_ENTRIES + 1))
        return iter(first) if len(first) <= DRIVER_ENTRIES else self._spread(self.engine, folder, on_empty)

    def _spread(self, engine: Engine, root: str, on_empty: OnEmpty) -> Iterator[Entry]:
        wanted, folders = _SHARES_PER_CORE * engine.parallelism, [root]
        while 0 < len(folders) < wanted:
            level, folders = folders, []
            for files, below in for_each(partial(self._children, on_empty), level):
                yield from files
                folders += below
        shares = spread(engine, _shares(folders, wanted), on_executors=True)
        for listed in shares.collect(partial(_list_share, self.stores)):
            if isinstance(listed, OSError):
                raise listed
            if on_empty:
                for folder in listed.empty:
                    on_empty(folder)
            yield from map(Entry._make, rows_of(from_parquet(listed.entries), *_ENTRIES.names))

    def _children(self, on_empty: OnEmpty, folder: str) -> tuple[list[Entry], list[str]]:
        storage, below = self.stores.at(folder), list[str]()

        def note(subfolder: str) -> bool:
            below.append(subfolder)
            return False

        files = list(storage.walk(folder, note, on_empty))
        for nameless in (one for one in below if one.endswith("/")):  # where a key has two slashes in a row
            files += storage.walk(f"{nameless}/", None, on_empty)
        return files, [one for one in below if not one.endswith("/")]


def _shares(folders: Sequence[str], wanted: int) -> list[_Share]:
    """By the shortest starts that make enough. A request for each of many small folders would take far longer."""
    alike: dict[str, list[str]] = {}
    for length in range(1, max((len(folder) - len(parent(folder)) for folder in folders), default=0) + 1):
        alike = defaultdict(list)
        for folder in folders:
            alike[f"{folder}/"[: folder.rindex("/") + 1 + length]].append(folder)
        if len(alike) >= wanted:
            break
    return [_Share(*pair) for pair in alike.items()]


def _list_share(stores: Stores, share: _Share) -> _Listed | OSError:
    """An error is for the driver to explain."""
    storage, empty = stores.at(share.start), list[str]()
    try:
        if isinstance(storage, ObjectStorage):
            entries = storage.walk_alike(share.start, share.folders, empty.append)
        else:
            entries = chain.from_iterable(storage.walk(folder, None, empty.append) for folder in share.folders)
        return _Listed(as_parquet(table_of(entries, _ENTRIES)), empty)
    except OSError as error:
        return error
