"""Every private name of PySpark that icelift relies on. A release of PySpark that moves one is mended here."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import SparkContext
    from pyspark.sql import DataFrame, DataFrameReader, SparkSession


def jvm_of(spark: SparkSession) -> Any:
    return spark._jvm


def java_session(spark: SparkSession) -> Any:
    return spark._jsparkSession


def java_frame(frame: DataFrame) -> Any:
    return frame._jdf


def has_java_frame(value: object) -> bool:
    return hasattr(value, "_jdf")


def java_reader(reader: DataFrameReader) -> Any:
    return reader._jreader


def java_cause(error: BaseException) -> Any:
    """The Java exception behind one of PySpark's or Py4J's, or None."""
    return getattr(error, "_origin", None) or getattr(error, "java_exception", None)


def hadoop_configuration(context: SparkContext) -> Any:
    return context._jsc.hadoopConfiguration()


def java_context(context: SparkContext) -> Any:
    return context._jsc


def python_includes(context: SparkContext) -> list[str]:
    """The archives of --py-files, by the names that they have in an executor's folder."""
    return list(context._python_includes or ())


def java_gateway() -> Any:
    """None until a JVM has been started. It outlives a stopped session."""
    from pyspark import SparkContext

    return SparkContext._gateway


def _active_context() -> Any:
    pyspark = sys.modules.get("pyspark")
    context = getattr(pyspark, "SparkContext", None)  # another thread may be part of the way through the import
    return context and context._active_spark_context


def spark_is_running() -> bool:
    return _active_context() is not None


def spark_is_at_hand() -> bool:
    """Whether it runs, or spark-submit has made its JVM."""
    return spark_is_running() or "PYSPARK_GATEWAY_PORT" in os.environ


def running_hadoop_configuration() -> Any:
    """None unless Spark runs, and so while another thread is starting it."""
    java_context = getattr(_active_context(), "_jsc", None)
    return java_context and java_context.hadoopConfiguration()


def submitted_jvm() -> Any:
    """That of a running Spark or of spark-submit, or None. It starts neither a JVM nor Spark."""
    if not spark_is_at_hand():
        return None
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    return SparkContext._jvm


def application_master(jvm: Any) -> tuple[Any, Any]:
    """Spark's on YARN, and the settings by which it tells the last attempt. A session has only a copy of those."""

    def field(owner: Any, name: str) -> Any:
        # Scala puts the class's name before that of a private field that another class uses.
        found = next(one for one in owner.getClass().getDeclaredFields() if one.getName().split("$")[-1] == name)
        found.setAccessible(True)
        return found.get(owner)

    master = field(getattr(getattr(jvm.org.apache.spark.deploy.yarn, "ApplicationMaster$"), "MODULE$"), "master")
    return master, field(master, "sparkConf")


def is_classic(spark: SparkSession) -> bool:
    """As against Spark Connect's, which has no JVM in this process."""
    return hasattr(spark, "_jsparkSession")


def is_stopped(spark: SparkSession) -> bool:
    return spark.sparkContext._jsc is None


def activate(spark: SparkSession) -> None:
    """Make it the active session, in Python and in the JVM."""
    type(spark)._activeSession = spark
    jvm_of(spark).SparkSession.setActiveSession(java_session(spark))


def arrow_batches(frame: DataFrame) -> list[pa.RecordBatch]:
    return list(frame._collect_as_arrow())  # type: ignore[operator, unused-ignore]
