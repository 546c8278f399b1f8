"""Choosing the storage, and the settings, for a location."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import pyarrow.parquet as pq

from icelift.core.errors import UsageError
from icelift.core.locations import AZURE_SCHEMES, GCS_SCHEMES, canonical, contains, join, parent, scheme_of
from icelift.core.redaction import redact, remember_secrets
from icelift.core.s3_platform import S3Platform, current_platform
from icelift.storage.azure_settings import Container
from icelift.storage.base import Storage
from icelift.storage.keys import credentials_for, storage_part
from icelift.storage.local import LocalStorage
from icelift.storage.objects import ObjectStorage
from icelift.storage.s3_paths import S3_SCHEMES, S3Path, is_table_bucket

if TYPE_CHECKING:
    from pyiceberg.io import FileIO

    from icelift.storage.s3 import S3Storage

Pairs = tuple[tuple[str, str], ...]
_WITH_KEYS = re.compile(r"\w+://(?:[^/]*|[^/:]*:[^@]*)@")  # a secret key may have slashes
_GCS_BUCKET = re.compile(r"[^\W_]([\w.-]*[^\W_])?", re.ASCII)
_BARE = {**dict.fromkeys(S3_SCHEMES, "s3"), **dict.fromkeys(AZURE_SCHEMES, "abfss"), **dict.fromkeys(GCS_SCHEMES, "gs")}


@dataclass(frozen=True, repr=False)
class Stores:
    """Access settings under PyIceberg's property names. Small, and safe to send to executors."""

    properties: Pairs = ()
    scopes: tuple[tuple[str, Pairs], ...] = ()  # a folder, and the settings for what lies in it
    platform: S3Platform = field(default_factory=current_platform)  # an executor could not look it up

    @classmethod
    def of(cls, properties: Mapping[str, object]) -> Stores:
        """Properties that are not about storage are left out."""
        return cls(_pairs(properties))

    def scoped(self, prefix: str, properties: Mapping[str, object]) -> Stores:
        """A copy with other settings below `prefix`. That may be a bare scheme, as REST catalogs give it."""
        folder = join(canonical(f"{_BARE[prefix]}://" if prefix in _BARE else prefix), "")
        return replace(self, scopes=tuple(sorted({**dict(self.scopes), folder: _pairs(properties)}.items())))

    def everywhere(self, properties: Mapping[str, object]) -> Stores:
        """A copy with other settings for every kind of storage, and none for any one folder."""
        stores = replace(self, scopes=())
        for prefix in ("hdfs://", *dict.fromkeys(_BARE.values())):
            stores = stores.scoped(prefix, properties)
        return stores

    def properties_at(self, location: str) -> dict[str, str]:
        matching = (scope for scope in self.scopes if contains(scope[0], location))
        own = dict(max(matching, key=lambda scope: len(scope[0]), default=("", ()))[1])
        # A default s3.region would otherwise win over the scope's client.region.
        replaced = {key.replace("client.", "s3.", 1) for key in own}
        clouds = set(filter(None, map(credentials_for, own)))
        replaced |= {key for key, _ in self.properties if clouds and credentials_for(key) in clouds}
        return {key: value for key, value in self.properties if key not in replaced} | own

    def at(self, location: str) -> Storage:
        scheme = scheme_of(location)
        if scheme == "file":
            return LocalStorage()
        if scheme in S3_SCHEMES:
            from icelift.storage.s3 import S3Storage, TableBucketStorage

            if keys := _WITH_KEYS.match(location):
                name = location[keys.end() :].partition("/")[0]
                raise UsageError(f"A location in the bucket {name} holds keys. Give them as s3.* properties instead.")
            kind = TableBucketStorage if self.is_table_bucket(location) else S3Storage
            return kind(self.properties_at(location), self.platform)
        if scheme in ("hdfs", "viewfs"):
            from icelift.storage.hdfs import hdfs_storage

            return hdfs_storage(self.properties_at(location))
        if scheme in AZURE_SCHEMES:
            Container.of(location)
            with needing_extra("azure"):
                from icelift.storage.azure import AzureStorage
            return AzureStorage(self.properties_at(location))
        if scheme in GCS_SCHEMES:
            if _WITH_KEYS.match(location):
                raise UsageError("A gs:// location holds keys. Give credentials as gcs.* properties instead.")
            if not _GCS_BUCKET.fullmatch(S3Path.of(location).bucket):
                raise UsageError(f"{redact(location)} names no valid bucket. A location is gs://BUCKET/PATH.")
            with needing_extra("gcs"):
                from icelift.storage.gcs import GcsStorage
            return GcsStorage(self.properties_at(location))
        raise UsageError(
            f"{redact(location)}: icelift cannot reach {scheme}:// locations. "
            "Use a local path, s3://, abfss://, gs:// or hdfs://."
        )

    def for_many_files(self) -> Callable[[str], Storage]:
        """`at`, which is asked once for each folder. Finding a client takes nearly as long as a request."""
        found: dict[str, Storage] = {}
        return lambda path: found.get(folder := parent(path)) or found.setdefault(folder, self.at(path))

    def check_writable(self, location: str) -> None:
        """Refuses now what the platform's settings would not let us write later."""
        if scheme_of(location) in S3_SCHEMES:
            cast("S3Storage", self.at(location)).check_writable(location)

    def is_table_bucket(self, location: str) -> bool:
        return is_table_bucket(location, self.properties_at(location))

    def for_table_files(self, location: str) -> Storage:
        """Like Iceberg's own writers, this does not wait for a local disk."""
        return LocalStorage(sync=False) if scheme_of(location) == "file" else self.at(location)

    def delete(self, paths: Iterable[str]) -> None:
        """In their order, a folder at a time, as settings may differ from one to the next."""
        for folder, alike in groupby(paths, parent):
            self.at(folder).delete(list(alike))

    def move(self, path: str, to: str) -> None:
        """Where no one storage reaches both places, the bytes pass through this process."""
        source = self.at(path)
        if self._reach(path) == self._reach(to) and not self.is_table_bucket(to):
            source.move(path, to)
            return
        with source.open(path) as file:
            self.at(to).write_from(to, file)
        source.delete([path])

    def copy(self, path: str, to: str) -> None:
        """To a table's folder. An object store does that by itself where one set of keys reaches both places."""
        source = self.at(path)
        if isinstance(source, ObjectStorage) and self._reach(path) == self._reach(to) and not self.is_table_bucket(to):
            source.copy(path, to)
            return
        with source.open(path) as file:
            self.for_table_files(to).write_from(to, file)

    def _reach(self, location: str) -> tuple[str, dict[str, str]]:
        scheme = scheme_of(location)
        if scheme == "file":
            return scheme, {}
        return _BARE.get(scheme) or "/".join(location.split("/")[:3]), self.properties_at(location)

    def file_io(self) -> FileIO:
        from icelift.storage.stored_files import StoresFileIO

        return StoresFileIO(dict(self.properties), self.for_table_files)

    def read_table(self, path: str) -> pa.Table:
        return from_parquet(self.at(path).read(path))

    def write_table(self, path: str, table: pa.Table) -> None:
        self.at(path).write(path, as_parquet(table))

    def __repr__(self) -> str:
        return f"Stores(properties={[key for key, _ in self.properties]}, scopes={[key for key, _ in self.scopes]})"


def as_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", data_page_version="1.0", write_page_checksum=True)
    return bytes(sink.getvalue().to_pybytes())


def from_parquet(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the import of a module that needs a cloud's SDK."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f'These locations need the extra "{extra}", and {error.name} is not installed. '
            f'Run pip install ".[{extra}]" in icelift\'s folder, for the driver and the executors alike.'
        ) from error


def _pairs(properties: Mapping[str, object]) -> Pairs:
    part = storage_part(properties)
    remember_secrets(part)
    return tuple(sorted(part.items()))
