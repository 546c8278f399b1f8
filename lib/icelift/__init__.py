"""Move tables to Apache Iceberg, and prove each result before anyone can read it.

The names here and the command line are the public interface. Everything below this package may change.
"""

from collections.abc import Sequence

from icelift import catalogs  # noqa: F401 (must come before anything imports PyIceberg)
from icelift.api import (
    add_files,
    ctas,
    cutover,
    demo,
    finalize,
    migrate,
    plan,
    register,
    rollback,
    snapshot,
    status,
    sync,
    uniform,
    verify,
)
from icelift.core.errors import DataDiffersError, IceliftError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Finding
from icelift.core.report import Report

__all__ = [
    "DataDiffersError",
    "Finding",
    "IceliftError",
    "RefusedError",
    "Report",
    "RetryableError",
    "UsageError",
    "add_files",
    "ctas",
    "cutover",
    "demo",
    "finalize",
    "main",
    "migrate",
    "plan",
    "register",
    "rollback",
    "snapshot",
    "status",
    "sync",
    "uniform",
    "verify",
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line in this process, and give its exit code."""
    from icelift.cli.app import run

    return run(argv)
