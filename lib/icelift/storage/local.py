"""Local disk."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from icelift.storage.base import Entry


class LocalStorage:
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

    def walk(self, folder: str, descend: Callable[[str], bool] | None = None) -> Iterator[Entry]:
        return self._walk(folder, descend, frozenset())

    def _walk(self, folder: str, descend: Callable[[str], bool] | None, above: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        if real in above:
            raise OSError(errno.ELOOP, "a symbolic link leads back to a folder above it", folder)
        try:
            with os.scandir(folder) as scan:
                children = sorted(scan, key=lambda child: child.name)
        except (FileNotFoundError, NotADirectoryError):
            return
        for child in children:
            if child.is_dir():
                if descend is None or descend(child.path):
                    yield from self._walk(child.path, descend, above | {real})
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
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                if self._sync:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(target)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise

    def delete(self, paths: Iterable[str]) -> None:
        for path in map(Path, paths):
            path.unlink(missing_ok=True)
            path.with_name(f".{path.name}.crc").unlink(missing_ok=True)  # Hadoop's checksum sidecar

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)


def _entry(path: str, status: os.stat_result) -> Entry:
    return Entry(path, status.st_size, f"{status.st_size}:{status.st_mtime_ns}")
