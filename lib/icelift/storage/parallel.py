"""Asking storage about many locations at a time.

Small files are fetched whole and before their turn, so that each costs one request and no waiting.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import pyarrow as pa

from icelift.core.locations import scheme_of
from icelift.core.units import MB
from icelift.storage.base import Readable
from icelift.storage.stores import Stores

_THREADS = 16
_AT_ONCE = 256  # bounds how many results are held as Python objects
T = TypeVar("T")

_SMALL = 8 * MB
_AHEAD = 16


def for_each(work: Callable[[str], T], locations: Sequence[str]) -> Iterator[T]:
    """The results, in order. Threads would only slow a local disk down."""
    if all(scheme_of(location) == "file" for location in locations):
        yield from map(work, locations)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(locations), _AT_ONCE):
            yield from pool.map(work, locations[start : start + _AT_ONCE])


class _Held(NamedTuple):
    content: bytes

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        return self.content[start : None if length is None else start + length]

    def open(self, path: str) -> pa.NativeFile:
        return pa.BufferReader(self.content)


def read_ahead(stores: Stores, files: Iterable[tuple[str, int]]) -> Iterator[Readable]:
    """For each path and size in turn, where to read that file from."""

    storage_at = stores.for_many_files()

    def fetch(path: str, size: int) -> Readable:
        storage = storage_at(path)
        return _Held(storage.read(path)) if size <= _SMALL else storage

    waiting: deque[Callable[[], Readable]] = deque()
    with ThreadPoolExecutor(_AHEAD) as pool:
        for path, size in files:
            is_local = scheme_of(path) == "file"
            waiting.append(partial(fetch, path, size) if is_local else pool.submit(fetch, path, size).result)
            if len(waiting) > _AHEAD:
                yield waiting.popleft()()
        yield from (fetched() for fetched in waiting)
