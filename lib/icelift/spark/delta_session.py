"""A session with Delta's extension beside the caller's. Extensions are fixed when a session is made."""

from __future__ import annotations

from typing import TYPE_CHECKING

from icelift.spark.internals import (
    java_session,
    jvm_of,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SETTINGS = {
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "4",
    # For files that do not say which calendar they use. Those that Spark wrote do.
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.fieldId.read.enabled": "true",
}


def new_delta_session(spark: SparkSession, *, own_catalog: bool) -> SparkSession:
    """With `own_catalog`, tables that the session creates are in memory, and never reach the caller's metastore."""
    jvm = jvm_of(spark)
    extensions = jvm.org.apache.spark.sql.SparkSessionExtensions()
    jvm.io.delta.sql.DeltaSparkSessionExtension().apply(extensions)
    java = java_session(spark)
    options = jvm.PythonUtils.toScalaMap({"spark.sql.catalogImplementation": "in-memory"} if own_catalog else {})
    shared = jvm.scala.Option.apply(None if own_catalog else java.sharedState())
    parts = (java.sparkContext(), shared, jvm.scala.Option.empty(), extensions, options)
    if spark.version.startswith("3."):
        made = jvm.org.apache.spark.sql.SparkSession(*parts)
    else:
        made = jvm.org.apache.spark.sql.classic.SparkSession(*parts, jvm.PythonUtils.toScalaMap({}))
    return type(spark)(spark.sparkContext, made)
