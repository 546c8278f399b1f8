"""Move tables to Apache Iceberg, and prove each result before anyone can read it.

The names here and the command line are the public interface. Everything below this package may change.
"""

from collections.abc import Sequence

from icelift.api.assessing import assess
from icelift.api.auditing import Audit, wap_check, wap_discard, wap_publish, wap_start
from icelift.api.consumers import impact
from icelift.api.dual_writer import DualWriter
from icelift.api.estates import run
from icelift.api.migrating import (
    add_files,
    ctas,
    cutover,
    demo,
    finalize,
    migrate,
    plan,
    profile,
    register,
    rollback,
    snapshot,
    status,
    sync,
    uniform,
    verify,
)
from icelift.api.permissions import aws_policy
from icelift.api.requests import (
    aws_migration_approve,
    aws_migration_cancel,
    aws_migration_complete,
    aws_migration_generate,
    aws_migration_preflight,
    aws_migration_start,
    aws_migration_status,
    aws_migration_sync,
)
from icelift.api.shadowing import shadow_advance, shadow_reconcile, shadow_repair, shadow_revert, shadow_start
from icelift.api.upkeep import advise, aws_optimizers, evolve, health, maintain, policy
from icelift.core.errors import DataDiffersError, IceliftError, InternalError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Finding
from icelift.core.report import Report

__all__ = [
    "Audit",
    "DataDiffersError",
    "DualWriter",
    "Finding",
    "IceliftError",
    "InternalError",
    "RefusedError",
    "Report",
    "RetryableError",
    "UsageError",
    "add_files",
    "advise",
    "assess",
    "aws_migration_approve",
    "aws_migration_cancel",
    "aws_migration_complete",
    "aws_migration_generate",
    "aws_migration_preflight",
    "aws_migration_start",
    "aws_migration_status",
    "aws_migration_sync",
    "aws_optimizers",
    "aws_policy",
    "ctas",
    "cutover",
    "demo",
    "evolve",
    "finalize",
    "health",
    "impact",
    "main",
    "maintain",
    "migrate",
    "plan",
    "policy",
    "profile",
    "register",
    "rollback",
    "run",
    "run_job",
    "shadow_advance",
    "shadow_reconcile",
    "shadow_repair",
    "shadow_revert",
    "shadow_start",
    "snapshot",
    "status",
    "sync",
    "uniform",
    "verify",
    "wap_check",
    "wap_discard",
    "wap_publish",
    "wap_start",
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line in this process, and give its exit code."""
    from icelift.cli.app import run as run_command

    return run_command(argv).exit_code


def run_job(command: str) -> None:
    """Run a command on this process's arguments, and end as spark-submit or Glue expects. Each script calls it."""
    from icelift.cli.jobs import run_job

    run_job(command)


def _render_html(report: Report, *, whole_page: bool) -> str:
    from icelift.render.html import render

    return render(report, whole_page=whole_page)


Report.html_renderer = _render_html
