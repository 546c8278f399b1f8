"""Moving lists between the driver and Spark in one call each, where Py4J would make one for every item."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from icelift.spark.internals import (
    arrow_batches,
    has_java_frame,
    java_frame,
    java_reader,
    java_session,
    jvm_of,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_SEPARATOR = "\0"  # in no path, and escaped in JSON


def java_strings(spark: SparkSession, strings: Iterable[str]) -> Any:
    jvm = jvm_of(spark)
    return jvm.java.util.regex.Pattern.compile(_SEPARATOR).split(_SEPARATOR.join(strings) or _SEPARATOR)


def python_strings(spark: SparkSession, strings: Any) -> list[str]:
    joined: str = jvm_of(spark).org.apache.hadoop.util.StringUtils.join(_SEPARATOR, strings)
    return joined.split(_SEPARATOR) if joined else []


def _wrap(spark: SparkSession, java: Any) -> DataFrame:
    from pyspark.sql import DataFrame

    return DataFrame(java, spark)


def is_classic(value: object) -> bool:
    """Whether it is a DataFrame with a JVM behind it, which one of Spark Connect has not."""
    return has_java_frame(value)


def frame_of(spark: SparkSession, records: Iterable[Mapping[str, Any]], schema: str) -> DataFrame:
    """A DataFrame of at least one record, made without Python workers."""
    jvm = jvm_of(spark)
    lines = jvm.org.apache.hadoop.util.StringUtils.getStringCollection(
        _SEPARATOR.join(map(json.dumps, records)), _SEPARATOR
    )
    strings = java_session(spark).createDataset(lines, jvm.org.apache.spark.sql.Encoders.STRING())
    return _wrap(spark, strings.toDF()).selectExpr(f"from_json(value, '{schema}') as record").select("record.*")


def read_files(
    spark: SparkSession, file_format: str, paths: Iterable[str], schema: str, options: Mapping[str, str]
) -> DataFrame:
    """Exactly these files: no name is a glob, and no folder becomes a column."""
    settings = {**options, "__globPaths__": "false", "recursiveFileLookup": "true"}
    reader = spark.read.format(file_format).schema(schema).options(**settings)
    return _wrap(spark, java_reader(reader).load(java_strings(spark, paths)))


def of_rows(spark: SparkSession, rows: Any, schema: str) -> DataFrame:
    """From a Java RDD of Spark's internal rows."""
    return _of_internal_rows(spark, rows, jvm_of(spark).org.apache.spark.sql.types.StructType.fromDDL(schema))


def _of_internal_rows(spark: SparkSession, rows: Any, schema: Any) -> DataFrame:
    return _wrap(spark, java_session(spark).internalCreateDataFrame(rows, schema, False))


def input_files(frame: DataFrame) -> list[str]:
    """The URIs of the files that Spark will read, spelled as `input_file_name()` gives them."""
    return python_strings(frame.sparkSession, java_frame(frame).inputFiles())


def to_arrow(frame: DataFrame) -> pa.Table:
    from pyspark.sql.pandas.types import to_arrow_schema

    batches = arrow_batches(frame)
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def aggregate(frame: DataFrame, keys: Sequence[str], aggregates: Sequence[str]) -> DataFrame:
    from pyspark.sql.functions import expr

    return frame.groupBy(*keys).agg(*map(expr, aggregates))


def kept(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    """Computed now and never again. Unlike a cached frame, it fails rather than read inputs that may have changed."""
    result = frame.localCheckpoint()
    cleanup.callback(java_frame(result).queryExecution().logical().rdd().unpersist, False)
    return result


def held(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    """Computed once, and again only for the part that a lost executor held."""
    cleanup.callback(frame.unpersist)
    return frame.persist()


def carried_over(frame: DataFrame, spark: SparkSession) -> DataFrame:
    """The caller's rows in one of our sessions. They are still computed by the caller's own, with its settings."""
    java = java_frame(frame)
    return _of_internal_rows(spark, java.queryExecution().toRdd(), java.schema())


def union(frames: list[DataFrame]) -> DataFrame:
    """Joined as a balanced tree: a chain is analysed again at every link."""
    if len(frames) == 1:
        return frames[0]
    middle = len(frames) // 2
    return union(frames[:middle]).union(union(frames[middle:]))


@contextmanager
def with_settings(rows: DataFrame, settings: Mapping[str, str]) -> Iterator[None]:
    conf = rows.sparkSession.conf
    before = {key: conf.get(key) for key in settings}
    for key, value in settings.items():
        conf.set(key, value)
    try:
        yield
    finally:
        for key, earlier in before.items():
            conf.set(key, str(earlier))
