"""Sessions beside the shared one, in the same JVM, in which tests write sources as their users would."""

from icelift.core.progress import Silent
from icelift.spark import optional_jars
from icelift.spark.frames import to_arrow
from icelift.spark.launch import LaunchSettings
from icelift.spark.session import DELTA_SETTINGS, new_delta_session

SETTINGS = {"spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "1"}


def load(spark, extra):
    optional_jars.load(spark, extra, LaunchSettings(), Silent())


def with_hive(spark, metastore):
    """Spark 3.5 takes the kind of catalog from the context's settings, and Spark 4 from the session's."""
    jvm, context, kind = spark._jvm, spark.sparkContext._jsc.sc(), "spark.sql.catalogImplementation"
    options = {kind: "hive", "hive.metastore.uris": metastore.uri, "hive.exec.dynamic.partition.mode": "nonstrict"}
    options["hive.exec.scratchdir"] = options["hive.exec.local.scratchdir"] = str(
        metastore.warehouse.parent / "scratch"
    )
    none, extensions = jvm.scala.Option.empty(), jvm.org.apache.spark.sql.SparkSessionExtensions()
    parts = (context, none, none, extensions, jvm.PythonUtils.toScalaMap(options | SETTINGS))
    if spark.version.startswith("3."):
        context.conf().set(kind, "hive")
        made = jvm.org.apache.spark.sql.SparkSession(*parts)
        made.sessionState()
        context.conf().remove(kind)
    else:
        made = jvm.org.apache.spark.sql.classic.SparkSession(*parts, jvm.PythonUtils.toScalaMap({}))
    return type(spark)(spark.sparkContext, made)


def with_delta(spark):
    load(spark, optional_jars.DELTA)
    session = new_delta_session(spark, own_catalog=False)
    for key, value in (DELTA_SETTINGS | SETTINGS | {"spark.databricks.delta.snapshotPartitions": "1"}).items():
        session.conf.set(key, value)
    return session


def rows_in(frame):
    return to_arrow(frame).to_pylist()


def with_iceberg(spark, metastore):
    """As a job has it whose session catalog is Iceberg's."""
    session = with_hive(spark, metastore)
    for key, value in {
        "": "org.apache.iceberg.spark.SparkSessionCatalog",
        ".type": "hive",
        ".uri": metastore.uri,
    }.items():
        session.conf.set(f"spark.sql.catalog.spark_catalog{key}", value)
    session.conf.set("spark.sql.catalog.spark_catalog.cache-enabled", "false")
    return session
