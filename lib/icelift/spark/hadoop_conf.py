"""A Hadoop setting as this machine's Spark jobs get it, found without starting Spark."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from icelift.spark.internals import (
    hadoop_configuration,
    spark_is_running,
)


def hadoop_setting(key: str) -> str | None:
    return next((value.strip() for value in _values(key) if value), None)


def _values(key: str) -> Iterator[str | None]:
    """The one that wins comes first."""
    if spark_is_running():
        from pyspark import SparkContext

        yield hadoop_configuration(SparkContext.getOrCreate()).get(key)
    get = os.environ.get
    spark = get("SPARK_CONF_DIR") or (get("SPARK_HOME") and os.path.join(os.environ["SPARK_HOME"], "conf"))
    if spark:
        with suppress(OSError):
            defaults = Path(spark, "spark-defaults.conf").read_text(errors="replace")
            yield from reversed(re.findall(rf"(?m)^\s*spark\.hadoop\.{re.escape(key)}[ \t=:]+(\S+)", defaults))
    for name in ("hive-site.xml", "core-site.xml"):
        for folder in filter(None, (spark, get("HIVE_CONF_DIR"), get("HADOOP_CONF_DIR"))):
            with suppress(OSError, ElementTree.ParseError):
                settings = ElementTree.parse(Path(folder, name)).iter("property")
                yield from (one.findtext("value") for one in settings if one.findtext("name", "").strip() == key)
