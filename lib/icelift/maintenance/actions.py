"""Iceberg's own maintenance code, which is what its Spark procedures run. It works on a private copy of the table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from icelift.core.errors import IceliftError, RefusedError, RetryableError
from icelift.core.findings import Code, fault
from icelift.spark import failures
from icelift.staging.private_table import Workbench


def rewrite_data_files(bench: Workbench, options: Mapping[str, object], *, sort: bool) -> None:
    with _on(bench) as (actions, table):
        action = actions.rewriteDataFiles(table)
        _run(action.sort() if sort else action.binPack(), {"rewrite-all": "true", **options})


def rewrite_position_deletes(bench: Workbench, options: Mapping[str, object]) -> None:
    with _on(bench) as (actions, table):
        _run(actions.rewritePositionDeletes(table), {"rewrite-all": "true", **options})


def rewrite_manifests(bench: Workbench, spec_id: int) -> None:
    with _on(bench) as (actions, table):
        _run(actions.rewriteManifests(table).specId(spec_id), {"use-caching": "false"})


def compute_statistics(bench: Workbench, columns: Sequence[str]) -> None:
    with _on(bench) as (actions, table):
        gateway: Any = bench.spark.sparkContext._gateway
        names = gateway.new_array(gateway.jvm.String, len(columns))
        for index, name in enumerate(columns):
            names[index] = name
        _run(actions.computeTableStats(table).columns(names), {})


@contextmanager
def explaining_rewrite() -> Iterator[None]:
    def explain(error: Exception) -> IceliftError:
        cause = failures.root_cause(error)
        if failures.may_pass(error):
            return RetryableError(f"Spark failed: {cause}. Run the command again.")
        message = f"Iceberg could not rewrite the table: {cause}. health --missing-files checks its files."
        return RefusedError.because(fault(Code.TABLE_UNREADABLE, message))

    with failures.explained_by(explain):
        yield


@contextmanager
def _on(bench: Workbench) -> Iterator[tuple[Any, Any]]:
    jvm: Any = bench.spark._jvm
    spark, session = jvm.org.apache.iceberg.spark, bench.spark._jsparkSession
    with explaining_rewrite():
        yield spark.actions.SparkActions.get(session), spark.Spark3Util.loadIcebergTable(session, bench.name)


def _run(action: Any, options: Mapping[str, object]) -> None:
    for key, value in options.items():
        action = action.option(key, str(value))
    action.execute()
