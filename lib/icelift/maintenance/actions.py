"""Iceberg's own maintenance code, which is what its Spark procedures run. It works on a private copy of the table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from icelift.core.errors import IceliftError, RefusedError, RetryableError
from icelift.core.findings import Code, fault
from icelift.spark import failures
from icelift.spark.iceberg_actions import SparkActions
from icelift.staging.private_table import Workbench


def rewrite_data_files(bench: Workbench, options: Mapping[str, object], *, sort: bool) -> None:
    with _on(bench) as actions:
        actions.rewrite_data_files({"rewrite-all": "true", **options}, sort=sort)


def rewrite_position_deletes(bench: Workbench, options: Mapping[str, object]) -> None:
    with _on(bench) as actions:
        actions.rewrite_position_deletes({"rewrite-all": "true", **options})


def rewrite_manifests(bench: Workbench, spec_id: int) -> None:
    with _on(bench) as actions:
        actions.rewrite_manifests(spec_id, {"use-caching": "false"})


def compute_statistics(bench: Workbench, columns: Sequence[str]) -> None:
    with _on(bench) as actions:
        actions.compute_statistics(columns)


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
def _on(bench: Workbench) -> Iterator[SparkActions]:
    with explaining_rewrite():
        yield SparkActions(bench.spark, bench.name)
