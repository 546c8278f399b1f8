"""Local disk."""

from __future__ import annotations

import errno
import io
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from icelift.storage.base import Descend, Entry, OnEmpty

_COPY_BYTES = 8 * 1024 * 1024
_NO_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL, errno.EMLINK}


class LocalStorage:
    """This machine's disk."""

    def __init__(self, *, sync: bool = True) -> None:
        self._sync = sync  # whether a write waits for the disk

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else _entry(path, status)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def walk(self, folder: str, descend: Descend = None, on_empty: OnEmpty = None) -> Iterator[Entry]:
        return self._walk(folder, descend, on_empty, frozenset())

    def _walk(self, folder: str, descend: Descend, on_empty: OnEmpty, above: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        if real in above:
            raise OSError(errno.ELOOP, "a symbolic link leads back to a folder above it", folder)
        try:
            with os.scandir(folder) as scan:
                children = sorted(scan, key=lambda child: child.name)
        except (FileNotFoundError, NotADirectoryError):
            return
        if on_empty and not children:
            on_empty(folder)
        for child in children:
            if child.is_dir():
                if descend is None or descend(child.path):
                    yield from self._walk(child.path, descend, on_empty, above | {real})
                continue
            try:
                linked = real != folder or child.is_symlink()
                yield _entry(child.path, child.stat())._replace(
                    link_to=os.path.realpath(child.path) if linked else None
                )
            except FileNotFoundError:
                if child.is_symlink():  # a dangling link stands for data that is missing, so it is listed
                    yield _entry(child.path, child.stat(follow_symlinks=False))

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        try:
            with open(path, "rb") as file:
                file.seek(start)
                return file.read(length)
        except FileNotFoundError:
            if os.path.islink(path):  # unlike a file that was deleted, this will be listed again
                raise OSError("it is a symbolic link to nothing") from None
            raise

    def open(self, path: str) -> pa.NativeFile:
        return pa.OSFile(path)

    def write(self, path: str, content: bytes) -> None:
        target = Path(path)
        if target.exists() and not target.is_file():  # a pipe or /dev/stdout must not be replaced
            target.write_bytes(content)
            return
        with self._partial(target, io.BytesIO(content)) as partial:
            partial.replace(target)

    def write_from(self, path: str, source: BinaryIO) -> None:
        with self._partial(Path(path), source) as partial:
            _replace(partial, Path(path))

    def create(self, path: str, content: bytes) -> bool:
        with self._partial(Path(path), io.BytesIO(content)) as partial:
            try:
                os.link(partial, path)
            except FileExistsError:
                return partial.stat().st_nlink > 1  # NFS may repeat a request, which then meets its own link
            except OSError as error:
                if error.errno not in _NO_LINKS:
                    raise
                return _rename_if_free(partial, Path(path))
        return True

    def move(self, path: str, to: str) -> None:
        source, target = Path(path), Path(to)
        if self.stat(path) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.name == target.name and source.parent.samefile(target.parent):
            return
        if source.is_symlink() or not _renamed(source, target):  # a relative link would lead nowhere from there
            with source.open("rb") as file, self._partial(target, file) as partial:
                _replace(partial, target)
            source.unlink()
        _sidecar(source).unlink(missing_ok=True)

    @contextmanager
    def _partial(self, target: Path, source: BinaryIO) -> Iterator[Path]:
        """The whole content, under a hidden name beside `target`."""
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                shutil.copyfileobj(source, file, _COPY_BYTES)
                if self._sync:
                    file.flush()
                    os.fsync(file.fileno())
            yield partial
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, paths: Iterable[str]) -> None:
        for path in map(Path, paths):
            path.unlink(missing_ok=True)
            _sidecar(path).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)


def _sidecar(path: Path) -> Path:
    """Where Hadoop keeps a file's checksums."""
    return path.with_name(f".{path.name}.crc")


def _replace(source: Path, target: Path) -> None:
    _sidecar(target).unlink(missing_ok=True)  # Hadoop would hold the new content to the old checksums
    os.replace(source, target)


def _renamed(source: Path, target: Path) -> bool:
    try:
        _replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _rename_if_free(source: Path, target: Path) -> bool:
    """Under a lock on the folder which, unlike a lock file, ends with its process."""
    import fcntl

    folder = os.open(target.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if os.path.lexists(target):
            return False
        source.replace(target)
        return True
    finally:
        os.close(folder)


def _entry(path: str, status: os.stat_result) -> Entry:
    token = f"{status.st_size}:{status.st_mtime_ns}"
    return Entry(path, status.st_size, token, modified=status.st_mtime, touched=status.st_ctime)
