"""The few Java classes through which S3A gets renewed keys and signatures."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from icelift.spark import java_classes
from icelift.spark.internals import jvm_of, python_includes
from icelift.spark.launch import worker_python
from icelift.spark.optional_jars import S3

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FILE_SYSTEM = "icelift.s3a.PluggedFileSystem"
_PLACEHOLDER = "icelift-agent"  # the access key of a bucket whose secret key is a plan for the agent
_LAUNCH = "fs.s3a.icelift.launch"
_SERVE = "import sys; sys.path[:0] = sys.argv[1:]; from icelift.storage.s3a_agent import serve; serve()"
_REDACTED = "spark.sql.redaction.options.regex"


def plugged_in(spark: SparkSession, settings: Mapping[str, str]) -> dict[str, str]:
    """S3A's settings, with our classes installed and named if they need them. S3A must be on the class path."""
    _hide_secrets(spark)
    if _PLACEHOLDER not in settings.values() and not spark.conf.get(_LAUNCH, None):  # earlier settings stay, too
        return dict(settings)
    _install(spark)
    launch = {"command": [worker_python(spark), "-c", _SERVE, *python_includes(spark.sparkContext)]}
    named = {key: FILE_SYSTEM if value == S3.witness else value for key, value in settings.items()}
    return named | {_LAUNCH: json.dumps(launch)}


def without_leases(settings: Mapping[str, str]) -> dict[str, str]:
    """What a client on this machine depends on. It renews its keys just as the driver does."""
    return {key: value.partition(":")[0] if _is_plan(settings, key) else value for key, value in settings.items()}


def _is_plan(settings: Mapping[str, str], key: str) -> bool:
    return key.endswith(".secret.key") and settings.get(key.replace(".secret.key", ".access.key")) == _PLACEHOLDER


def _install(spark: SparkSession) -> None:
    jvm = jvm_of(spark)
    loader = jvm.Thread.currentThread().getContextClassLoader()
    takes = loader.loadClass("org.apache.hadoop.fs.s3a.AWSCredentialProviderList").getInterfaces()
    sdk = "v2" if any(one.getName().startswith("software.amazon.") for one in takes) else "v1"
    java_classes.install(spark, FILE_SYSTEM, ["s3a", f"s3a/{sdk}"])
    # The JVM has the variables that it was started with, and ours may have changed since.
    aws = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    here = {"command": [sys.executable, "-c", _SERVE, *map(os.path.abspath, sys.path)], "aws": aws}
    jvm.icelift.s3a.Agent.launchHereWith(json.dumps(here))


def _hide_secrets(spark: SparkSession) -> None:
    """Spark shows and logs the settings of each query. A cluster's own pattern for secrets may not cover S3A's."""
    ours, given = r"(?i)fs\.s3a\..*(\.key|token|password|external\.id)$", str(spark.conf.get(_REDACTED))
    if ours not in given:
        spark.conf.set(_REDACTED, f"(?:{given})|{ours}")
