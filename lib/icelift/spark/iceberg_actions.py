"""Iceberg's Spark actions, which are the code behind its procedures, on a table that the session can name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from icelift.spark.internals import java_gateway, java_session, jvm_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class SparkActions:
    """Each call runs to its end, and commits to the table."""

    def __init__(self, spark: SparkSession, table: str) -> None:
        iceberg, session = jvm_of(spark).org.apache.iceberg.spark, java_session(spark)
        self._actions = iceberg.actions.SparkActions.get(session)
        self._table = iceberg.Spark3Util.loadIcebergTable(session, table)

    def rewrite_data_files(self, options: Mapping[str, object], *, sort: bool) -> None:
        action = self._actions.rewriteDataFiles(self._table)
        _run(action.sort() if sort else action.binPack(), options)

    def rewrite_position_deletes(self, options: Mapping[str, object]) -> None:
        _run(self._actions.rewritePositionDeletes(self._table), options)

    def rewrite_manifests(self, spec_id: int, options: Mapping[str, object]) -> None:
        _run(self._actions.rewriteManifests(self._table).specId(spec_id), options)

    def compute_statistics(self, columns: Sequence[str]) -> None:
        gateway = java_gateway()
        names = gateway.new_array(gateway.jvm.String, len(columns))
        for index, name in enumerate(columns):
            names[index] = name
        _run(self._actions.computeTableStats(self._table).columns(names), {})


def _run(action: Any, options: Mapping[str, object]) -> None:
    for key, value in options.items():
        action = action.option(key, str(value))
    action.execute()
