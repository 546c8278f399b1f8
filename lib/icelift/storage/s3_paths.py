"""Locations on S3. A key is taken as it is spelled: nothing is unescaped, and # and ? are plain characters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from icelift.core.locations import scheme_of
from icelift.storage.keys import TABLE_BUCKET

S3_SCHEMES = ("s3", "s3a", "s3n")
ARCHIVE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")


class S3Path(NamedTuple):
    """A location on S3, in its parts."""

    scheme: str
    bucket: str
    key: str

    @classmethod
    def of(cls, location: str) -> S3Path:
        scheme, _, rest = location.partition("://")
        bucket, _, key = rest.partition("/")
        return cls(scheme, bucket, key)

    def at(self, key: str) -> S3Path:
        return S3Path(self.scheme, self.bucket, key)

    def as_folder(self) -> S3Path:
        return self if not self.key or self.key.endswith("/") else self.at(f"{self.key}/")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"


def is_s3(location: str) -> bool:
    return scheme_of(location) in S3_SCHEMES


def is_table_bucket(location: str, properties: Mapping[str, str]) -> bool:
    """By the name that S3 Tables gives a table's bucket, or by the word of its catalog."""
    is_named = S3Path.of(location).bucket.endswith("--table-s3")
    return is_s3(location) and (is_named or properties.get(TABLE_BUCKET) == "true")
