"""What the `aws` commands and Athena's comparison report."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.aws import PENDING_REVIEW, Migration, Optimizer
from icelift.render.document import Block, Row, Section, Table, row
from icelift.render.layout.blocks import DRY_RUN

_DIFFERENCES_SHOWN = 20


def payload(report: Report) -> str | None:
    """A request, or IAM's policies."""
    content = None if report.error else report.request or report.iam
    return None if content is None else json.dumps(content, indent=2)


def sections(report: Report) -> Iterator[Section]:
    optimizers = list(map(_optimizer, report.optimizers or ()))
    differences = report.athena.differences[:_DIFFERENCES_SHOWN] if report.athena else ()
    figures = [row(one.group, one.aggregate, one.source or "", one.table or "") for one in differences]
    blocks = (
        *(_migrations(report.migrations) if report.migrations else ()),
        Table(("optimizer", "state", "change", "settings"), optimizers, title="Optimizers"),
        Table(("group", "figure", "source", "table"), figures, title="Differences in Athena"),
    )
    yield Section(blocks)


def _migrations(migrations: Sequence[Migration]) -> Iterator[Block]:
    rows = [row(one.id, one.engine, one.type, one.state, one.updated_at, _objects(one)) for one in migrations]
    yield Table(("id", "engine", "type", "state", "since", "objects"), rows, title="Migrations")
    yield Table(("report", "location"), [row(*pair) for pair in migrations[0].reports.items()], title="Reports")


def _optimizer(optimizer: Optimizer) -> Row:
    settings = ", ".join(f"{key}={value}" for key, value in optimizer.settings.items())
    return row(optimizer.type, "on" if optimizer.enabled else "off", optimizer.action, settings)


def _objects(migration: Migration) -> str:
    counts = {
        "scanned": migration.objects_scanned,
        "planned": migration.objects_planned,
        "migrated": migration.objects_migrated,
        "failed": migration.objects_failed,
        "pending": migration.objects_pending,
    }
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)


def outcome(report: Report) -> str | None:
    if report.dry_run and report.command.startswith("aws "):
        return DRY_RUN
    if report.optimizers:
        return "Glue's optimizers follow the policy." if report.committed else "Nothing needed a change."
    if report.migrations:
        return _next_step(report.migrations[0])
    if report.eligibility:
        gaps = ", but not all could be checked" if report.eligibility.unchecked else ""
        return f"Found no reason why the managed service would refuse {report.source}{gaps}."
    return None


def _next_step(migration: Migration) -> str:
    if migration.completed:
        return "The migration is complete. The table takes no more syncs, and can be written."
    # Without these flags the same command would act on the service's migration.
    same = " Give each the same --engine spark, --source and --target." if migration.engine == "spark" else ""
    if migration.state == PENDING_REVIEW:
        return f"The plan waits for your review. Read its reports, then run aws migration approve, or cancel.{same}"
    if migration.state == "succeeded":
        return f"It has succeeded. aws migration sync follows the source, and complete ends that.{same}"
    return f"The migration {'has' if migration.state == 'failed' else 'is'} {migration.state}."
