"""What S3, Azure's Blob service and Google Cloud Storage have in common: keys in a bucket, and folders by convention.

A key is taken as it is spelled: nothing is unescaped, and # and ? are plain characters.
"""

from __future__ import annotations

import errno
import io
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from icelift.storage.base import Descend, Entry, OnEmpty
from icelift.storage.object_paths import ObjectPath

PART_BYTES = 16 * 1024 * 1024
_THREADS = 16
_DIRECTORY_BUCKET = "--x-s3"
_READ_AHEAD = 256 * 1024  # a request costs about as much time as this many bytes


class StoredObject(NamedTuple):
    """An object, as a listing or a look at its properties gives it."""

    key: str
    size: int
    version: str  # an ETag or a generation, as the store wants it back
    archived: bool = False
    modified: float | None = None
    marks_folder: bool = False  # by its metadata, whatever its name
    metadata: Mapping[str, str] | None = None

    @property
    def is_marker(self) -> bool:
        return self.size == 0 and (self.marks_folder or self.key.endswith("/"))

    def entry(self, path: str) -> Entry:
        token = f"{self.size}:" + self.version.strip('"')
        return Entry(path, self.size, token, archived=self.archived, modified=self.modified)


class ListingPage(NamedTuple):
    """One answer to a listing."""

    objects: Sequence[StoredObject]
    prefixes: Sequence[str] = ()  # of the subfolders, in a shallow listing


class ObjectStorage(ABC):
    """`Storage` over the few requests that every object store serves. Each of those raises OSError."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties = dict(properties)

    def __reduce__(self) -> tuple[type[ObjectStorage], tuple[object, ...]]:
        return type(self), (self._properties,)

    @abstractmethod
    def _head(self, place: ObjectPath) -> StoredObject: ...

    @abstractmethod
    def _pages(self, folder: ObjectPath, *, shallow: bool = False, size: int | None = None) -> Iterator[ListingPage]:
        """Of the objects whose keys start with the folder's."""

    @abstractmethod
    def _get(self, place: ObjectPath, start: int, last: int | None, version: str | None) -> bytes:
        """Up to and with the byte `last`. Empty beyond the object's end."""

    @abstractmethod
    def _put(self, place: ObjectPath, content: bytes) -> None: ...

    @abstractmethod
    def _put_stream(self, place: ObjectPath, source: BinaryIO) -> None: ...

    @abstractmethod
    def _put_if_absent(self, place: ObjectPath, content: bytes, writer: str) -> bool:
        """With `writer` as a value in the object's metadata."""

    @abstractmethod
    def _delete(self, places: Sequence[ObjectPath]) -> None: ...

    def _copy(self, source: ObjectPath, target: ObjectPath) -> None:
        with self.open(str(source)) as file:
            self._put_stream(target, file)

    def stat(self, path: str) -> Entry | None:
        found = self._file(ObjectPath.of(path))
        return found.entry(path) if found else None

    def _look(self, place: ObjectPath) -> StoredObject | None:
        with suppress(FileNotFoundError):
            return self._head(place) if place.key else None
        return None

    def _file(self, place: ObjectPath) -> StoredObject | None:
        found = self._look(place)
        return found if found and not found.is_marker else None

    def _existing(self, place: ObjectPath) -> StoredObject:
        """One whose bytes are about to be used."""
        if (found := self._file(place)) is None:
            raise no_such_object(str(place))
        return found

    def is_folder(self, path: str) -> bool:
        folder = ObjectPath.of(path).as_folder()
        try:
            # Some stores answer with an empty page and a token, so only the end of the listing means no.
            return any(page.objects for page in self._pages(folder, size=1)) or not folder.key
        except FileNotFoundError:
            return False

    def walk(self, folder: str, descend: Descend = None, on_empty: OnEmpty = None) -> Iterator[Entry]:
        root = ObjectPath.of(folder).as_folder()
        if descend is None:
            for page in self._pages(root):
                yield from _entries(root, page.objects, on_empty)
            return
        waiting = deque([root])
        with ThreadPoolExecutor(_THREADS) as pool:
            while waiting:
                folders = [waiting.popleft() for _ in range(min(len(waiting), 4 * _THREADS))]
                for entries, subfolders in pool.map(partial(self._children, root, on_empty), folders):
                    yield from entries
                    waiting.extend(subfolder for subfolder in subfolders if descend(str(subfolder)[:-1]))

    def walk_alike(self, start: str, folders: Sequence[str], on_empty: OnEmpty = None) -> Iterator[Entry]:
        """Every file below these folders, which lie side by side and all start so, in one run of requests."""
        if ObjectPath.of(start).bucket.endswith(_DIRECTORY_BUCKET):  # which lists only whole folders
            for folder in folders:
                yield from self.walk(folder, None, on_empty)
            return
        place = ObjectPath.of(start)
        name_at = place.key.removesuffix("/").rfind("/") + 1
        for page in self._pages(place):
            below = (one for one in page.objects if "/" in one.key[name_at:] or one.is_marker)
            yield from _entries(place, below, on_empty)

    def _children(
        self, root: ObjectPath, on_empty: OnEmpty, folder: ObjectPath
    ) -> tuple[list[Entry], list[ObjectPath]]:
        entries: list[Entry] = []
        keys: set[str] = set()
        for page in self._pages(folder, shallow=True):
            entries += _entries(folder, page.objects, None)
            # On Azure a marker has no slash, so it lies beside its folder, and may be all that shows an empty one.
            keys.update(page.prefixes, (folder.at(one.key).as_folder().key for one in page.objects if one.is_marker))
        if on_empty and (folder.key in keys or not (entries or keys or folder == root)):
            on_empty(str(folder).rstrip("/"))
        return entries, [folder.at(key) for key in sorted(keys - {folder.key})]

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        return self._read(ObjectPath.of(path), None, start, length)

    def _read(self, place: ObjectPath, version: str | None, start: int, length: int | None) -> bytes:
        if not place.key:
            raise IsADirectoryError(errno.EISDIR, "it is a bucket, not a file", str(place))
        last = None if length is None else start + max(length, 1) - 1  # no range is empty
        return self._get(place, start, last, version)[:length]

    def open(self, path: str) -> pa.NativeFile:
        place = ObjectPath.of(path)
        found = self._existing(place)
        return pa.PythonFile(RangedFile(found.size, partial(self._read, place, found.version or None)), mode="r")

    def write(self, path: str, content: bytes) -> None:
        if len(content) > PART_BYTES:
            self.write_from(path, io.BytesIO(content))
        else:
            self._put(_for_a_file(path), content)

    def write_from(self, path: str, source: BinaryIO) -> None:
        self._put_stream(_for_a_file(path), source)

    def create(self, path: str, content: bytes) -> bool:
        place, writer = _for_a_file(path), uuid.uuid4().hex
        if self._file(place):  # some stores ignore the condition
            return False
        if self._put_if_absent(place, content, writer):
            return True
        found = self._file(place)  # a request that was sent again may have met its own object
        return bool(found and found.metadata and writer in found.metadata.values())

    def copy(self, path: str, to: str) -> None:
        self._existing(source := ObjectPath.of(path))
        self._copy(source, _for_a_file(to))

    def move(self, path: str, to: str) -> None:
        source, target = ObjectPath.of(path), _for_a_file(to)
        self._existing(source)
        if not source.is_same(target):
            self._copy(source, target)
            self.delete([path])

    def delete(self, paths: Iterable[str]) -> None:
        self._delete(list(map(ObjectPath.of, paths)))

    def delete_folder(self, folder: str) -> None:
        root = ObjectPath.of(folder).as_folder()
        if not root.key:
            raise OSError(errno.EINVAL, "icelift never empties a whole bucket", folder)
        with suppress(OSError):
            self._empty(root, [one for page in self._pages(root) for one in page.objects])

    def _empty(self, folder: ObjectPath, objects: Sequence[StoredObject]) -> None:
        self._delete([folder.at(one.key) for one in objects])


def one_by_one(delete: Callable[[ObjectPath], None], places: Sequence[ObjectPath]) -> None:
    """For a store that has no dependable request to delete many."""

    def quietly(place: ObjectPath) -> None:
        with suppress(FileNotFoundError):
            delete(place)

    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(places), 4 * _THREADS):  # so that a failure ends it soon
            list(pool.map(quietly, places[start : start + 4 * _THREADS]))


def no_such_object(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "no such object", path)


def _for_a_file(path: str) -> ObjectPath:
    place = ObjectPath.of(path)
    if not place.key or place.key.endswith("/"):
        raise IsADirectoryError(errno.EISDIR, "it names a folder, not a file", path)
    return place


def _entries(folder: ObjectPath, objects: Iterable[StoredObject], on_empty: OnEmpty) -> Iterator[Entry]:
    for one in objects:
        if not one.is_marker:
            yield one.entry(str(folder.at(one.key)))
        elif on_empty:
            on_empty(str(folder.at(one.key)).rstrip("/"))


class RangedFile(io.RawIOBase):
    """A seekable file over storage that serves byte ranges."""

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
