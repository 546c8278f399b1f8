"""Letting Spark reach S3 with the settings that icelift itself uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icelift.spark.internals import (
    hadoop_configuration,
    jvm_of,
)
from icelift.spark.launch import is_local
from icelift.spark.optional_jars import S3, hadoop_version

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SCHEMES = ("s3", "s3a", "s3n")
_WITHOUT_LISTING = {"create.performance": "true", "directory.marker.retention": "keep"}
_last_used: dict[str, dict[str, str]] = {}  # by bucket. Hadoop caches one client a bucket for the whole JVM.


@dataclass(frozen=True)
class Access:
    """The buckets that Spark must reach, and the settings for them."""

    buckets: tuple[str, ...]
    settings_for: Callable[[str], Mapping[str, str]]  # from Hadoop's version to S3A's settings
    table_buckets: frozenset[str] = frozenset()  # those of S3 Tables, which serve objects and no listings


def platform_serves_s3(spark: SparkSession) -> bool:
    """EMR and Glue name their own file system for s3://."""
    return bool(hadoop_configuration(spark.sparkContext).get("fs.s3.impl"))


def access_settings(spark: SparkSession, access: Access, own: Mapping[str, str]) -> dict[str, str]:
    """`own` is what `access.settings_for` gave. Where it is empty, a platform's file system is left in charge."""
    settings = dict(own)
    if own or not platform_serves_s3(spark):
        settings |= {f"fs.{scheme}.impl": S3.witness for scheme in _SCHEMES}
    for bucket in access.buckets:
        if bucket in access.table_buckets:
            settings |= {f"fs.s3a.bucket.{bucket}.{key}": value for key, value in _WITHOUT_LISTING.items()}
        now = {key: value for key, value in own.items() if key.startswith(f"fs.s3a.bucket.{bucket}.")}
        if _last_used.setdefault(bucket, now) == now:
            continue
        if is_local(spark):
            _drop_cached_clients(spark, bucket, settings)
            _last_used[bucket] = now
        else:  # the executors' caches are out of reach
            settings |= {f"fs.{scheme}.impl.disable.cache": "true" for scheme in _SCHEMES}
    return settings


def own_settings(spark: SparkSession, access: Access) -> Mapping[str, str]:
    return access.settings_for(hadoop_version(spark))


def _drop_cached_clients(spark: SparkSession, bucket: str, settings: Mapping[str, str]) -> None:
    jvm = jvm_of(spark)
    conf = jvm.org.apache.hadoop.conf.Configuration(hadoop_configuration(spark.sparkContext))
    for key, value in settings.items():
        conf.set(key, value)
    for scheme in _SCHEMES:
        jvm.org.apache.hadoop.fs.FileSystem.get(jvm.java.net.URI(f"{scheme}://{bucket}/"), conf).close()
