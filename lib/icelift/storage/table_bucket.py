"""A table's files in S3 Tables, which serves Get, Head, Put and multipart uploads, and nothing else."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator
from contextlib import suppress

from icelift.storage.base import Descend, Entry, OnEmpty
from icelift.storage.s3 import S3Storage
from icelift.storage.s3_errors import as_os_errors
from icelift.storage.s3_paths import S3Path


class TableBucketStorage(S3Storage):
    """A table's files in S3 Tables, which serves objects and no listings."""

    def stat(self, path: str) -> Entry | None:
        """Who may not list a bucket is denied the keys that are absent."""
        with suppress(PermissionError):
            return super().stat(path)
        return None

    def is_folder(self, path: str) -> bool:
        raise _unlisted(path)

    def walk(self, folder: str, descend: Descend = None, on_empty: OnEmpty = None) -> Iterator[Entry]:
        raise _unlisted(folder)

    def move(self, path: str, to: str) -> None:
        with self.open(path) as file:
            self.write_from(to, file)

    def delete(self, paths: Iterable[str]) -> None:
        """The service itself removes the files that no snapshot names."""

    def delete_folder(self, folder: str) -> None:
        """As for `delete`."""

    def try_writing(self, path: str) -> None:
        """An upload that is given up leaves no file."""
        place = {"Bucket": S3Path.of(path).bucket, "Key": S3Path.of(path).key}
        with as_os_errors(path):
            upload = self._client.create_multipart_upload(**place, **self._keeping)
            self._client.abort_multipart_upload(**place, UploadId=upload["UploadId"])


def _unlisted(folder: str) -> PermissionError:
    return PermissionError(errno.EACCES, "S3 Tables lets nobody list a table's files", folder)
