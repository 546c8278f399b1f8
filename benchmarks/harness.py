"""What the benchmarks share: a quiet environment, one Spark session, and timing."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import SparkSession

from icelift.engine.launch import LaunchSettings, spark_session
from icelift.engine.session import add_path_catalog

STOCK = "stock"


def start_spark(folder: Path) -> SparkSession:
    """The session that both sides use, with a catalog for the stock procedures."""
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        SPARK_LOCAL_IP="127.0.0.1",
        GX_ANALYTICS_ENABLED="false",
    )
    spark = spark_session(LaunchSettings())
    add_path_catalog(spark, STOCK, str(folder / STOCK))
    print(f"Spark {spark.version}, {spark.sparkContext.defaultParallelism} cores")
    return spark


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
