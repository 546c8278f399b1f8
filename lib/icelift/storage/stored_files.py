"""PyIceberg's FileIO over icelift's storage, so that both reach files the same way."""

from __future__ import annotations

import errno
import io
import sys
from collections.abc import Callable
from types import TracebackType

import pyarrow as pa
from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile
from pyiceberg.typedef import Properties

from icelift.core.locations import canonical, scheme_of
from icelift.storage.base import Storage


class StoresFileIO(FileIO):
    """PyIceberg's FileIO over `Stores`."""

    def __init__(self, properties: Properties, storage_for: Callable[[str], Storage]) -> None:
        super().__init__(properties)
        self._storage_for = storage_for

    def new_input(self, location: str) -> StoredFile:
        return StoredFile(location, *self._find(location))

    def new_output(self, location: str) -> StoredFile:
        return StoredFile(location, *self._find(location))

    def delete(self, location: str | InputFile | OutputFile) -> None:
        storage, path = self._find(location if isinstance(location, str) else location.location)
        storage.delete([path])

    def _find(self, location: str) -> tuple[Storage, str]:
        path = canonical(location).removeprefix("file://") if scheme_of(location) == "file" else location
        return self._storage_for(location), path


class StoredFile(InputFile, OutputFile):
    """Read and written whole, because manifests are small and are handled a few bytes at a time."""

    def __init__(self, location: str, storage: Storage, path: str) -> None:
        super().__init__(location)
        self._storage = storage
        self._path = path
        self._written: int | None = None

    def __len__(self) -> int:
        if self._written is not None:
            return self._written
        if entry := self._storage.stat(self._path):
            return entry.size
        raise FileNotFoundError(errno.ENOENT, "no such file", self.location)

    def exists(self) -> bool:
        return self._storage.stat(self._path) is not None

    def open(self, seekable: bool = True) -> InputStream:
        stream: InputStream = pa.BufferReader(self._storage.read(self._path))
        return stream

    def create(self, overwrite: bool = False) -> PendingWrite:
        if not overwrite and self.exists():
            raise FileExistsError(errno.EEXIST, "the file exists already", self.location)
        return PendingWrite(self._store)

    def _store(self, content: bytes) -> None:
        self._storage.write(self._path, content)
        self._written = len(content)

    def to_input_file(self) -> InputFile:
        return self


class PendingWrite:
    """Stores its bytes when it is closed. It is no io.IOBase, which would also close when garbage is collected."""

    def __init__(self, store: Callable[[bytes], None]) -> None:
        self._store = store
        self._buffer = io.BytesIO()
        self._earlier_error = sys.exception()
        self.closed = False

    def write(self, b: bytes) -> int:
        return self._buffer.write(b)

    def tell(self) -> int:
        return self._buffer.tell()

    def flush(self) -> None:
        """Nothing may show before the file is whole."""

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        with self._buffer:
            # PyIceberg's Avro writer calls close() while an error unwinds, too.
            if sys.exception() in (None, self._earlier_error):
                self._store(self._buffer.getvalue())

    def __enter__(self) -> PendingWrite:
        return self

    def __exit__(
        self, exctype: type[BaseException] | None, excinst: BaseException | None, exctb: TracebackType | None
    ) -> None:
        self.close()
