"""What icelift asks of Delta's own writer besides rows: a table's properties, and its transaction ids."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from icelift.core.errors import UsageError
from icelift.core.locations import canonical
from icelift.spark import sql
from icelift.spark.internals import (
    java_session,
    jvm_of,
)
from icelift.spark.session import Engine

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def transaction_version(engine: Engine, root: str, application: str) -> int:
    """The last version that the application has committed under, or -1."""
    with engine.on_delta() as session:
        log = jvm_of(session).org.apache.spark.sql.delta.DeltaLog.forTable(java_session(session), root)
        return int(log.startTransaction().txnVersion(application))


def set_uniform_properties(engine: Engine, root: str, name: Sequence[str], settings: Mapping[str, str]) -> None:
    """Delta writes Iceberg metadata only for a commit that names the table through a catalog."""
    pairs = ", ".join(f"{_literal(key)} = {_literal(value)}" for key, value in settings.items())
    with _in_a_catalog(engine, root, name) as (session, table):
        session.sql(f"alter table {table} set tblproperties ({pairs})")


@contextmanager
def _in_a_catalog(engine: Engine, root: str, name: Sequence[str]) -> Iterator[tuple[SparkSession, str]]:
    with engine.on_delta() as session:
        if name and _location_of(session, sql.path(tuple(name))) == root:
            yield session, sql.path(tuple(name))
            return
    if engine.spark.version.startswith("3."):
        raise UsageError(
            "Delta 3 keeps UniForm's pointer in the metastore, so it must find the table in Spark's own catalog. Give "
            "--source as catalog.db.table, and run under spark-submit with Hive support on that metastore."
        )
    with engine.on_delta(own_catalog=True) as session:
        table = f"default.icelift_{uuid.uuid4().hex}"  # an external table, in a catalog that ends with the session
        session.sql(f"create table {table} using delta location {_literal(root)}")
        yield session, table


def _location_of(session: SparkSession, table: str) -> str | None:
    if session.conf.get("spark.sql.catalogImplementation") != "hive" or not session.catalog.tableExists(table):
        return None
    return canonical(session.sql(f"describe detail {table}").collect()[0]["location"]).rstrip("/")


def _literal(text: str) -> str:
    """DDL takes literals only, and no expressions."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
