"""A seekable file over storage that serves byte ranges."""

import io
from collections.abc import Callable

_READ_AHEAD = 256 * 1024  # a request costs about as much time as this many bytes


class RangedFile(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._fetch = fetch
        self._position = 0
        self._held_from, self._held = 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if end <= start:
            return b""
        if start < self._held_from or end > self._held_from + len(self._held):
            self._held_from, self._held = start, self._fetch(start, max(end - start, _READ_AHEAD))
        content = self._held[start - self._held_from : end - self._held_from]
        self._position += len(content)
        return content
