"""Whatever a real writer stores is migrated to the rows that it reads back itself, or is refused for a plain reason.

A test's id holds its seed. ICELIFT_SEEDS=100-199 gives the long form other seeds.
"""

import os
import random

import pytest

from icelift.spark import optional_jars
from support import spark_sessions
from support.catalogs import hive_config
from support.drawn import writers
from support.drawn.judge import judge

FIRST, LAST = map(int, os.environ.get("ICELIFT_SEEDS", "1-30").split("-"))
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(FIRST, LAST + 1))]


def check(lake, write, seed, record_property, *more):
    chance = random.Random(f"{write.__name__} {seed}")
    written = write(lake, chance, *more)
    record_property("outcome", judge(lake, written, chance.choice(["add-files", "add-files", "ctas"]), chance))


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb", "polars", "fastparquet", "spark"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_folder(lake, writer, seed, record_property):
    check(lake, getattr(writers, f"with_{writer}"), seed, record_property)


@pytest.fixture(scope="module")
def hive_session(spark, metastore):
    spark_sessions.load(spark, optional_jars.AVRO)
    session = spark_sessions.with_hive(spark, metastore)
    for file_format in ("Parquet", "Orc"):
        session.conf.set(f"spark.sql.hive.convertMetastore{file_format}", "false")
    return session


@pytest.mark.extra
@pytest.mark.parametrize("seed", SEEDS)
def test_a_hive_table(lake, hive_session, metastore, fresh_name, seed, record_property):
    lake.configure(hive_config(metastore))
    check(lake, writers.with_hive, seed, record_property, hive_session, metastore, fresh_name)
