"""What the `aws` commands and Athena's comparison report, as tables of text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from icelift.core.report import Report
from icelift.core.results.aws import PENDING_REVIEW, AthenaComparison, Migration
from icelift.core.units import counted, format_size
from icelift.render.columns import aligned

Rows = list[tuple[str, ...]]  # the first is the head
_DIFFERENCES_SHOWN = 20


def document_of(report: Report) -> dict[str, Any] | None:
    return None if report.error else report.request or report.iam


def tables(report: Report) -> Iterator[tuple[str, Rows]]:
    if report.migrations:
        rows = [(one.id, one.engine, one.type, one.state, one.updated_at, _objects(one)) for one in report.migrations]
        yield "Migrations", [("id", "engine", "type", "state", "since", "objects"), *rows]
        if written := report.migrations[0].reports:
            yield "Reports", [("report", "location"), *written.items()]
    if report.optimizers:
        settings = (", ".join(f"{key}={value}" for key, value in one.settings.items()) for one in report.optimizers)
        changes = ((one.type, "on" if one.enabled else "off", one.action) for one in report.optimizers)
        yield (
            "Optimizers",
            [("optimizer", "state", "change", "settings"), *((*a, b) for a, b in zip(changes, settings, strict=True))],
        )
    if report.athena and (found := report.athena.differences[:_DIFFERENCES_SHOWN]):
        figures = ((one.group, one.aggregate, one.source or "", one.table or "") for one in found)
        yield "Differences in Athena", [("group", "figure", "source", "table"), *figures]


def sections(report: Report) -> Iterator[tuple[str, list[str]]]:
    return ((title, list(aligned(rows))) for title, rows in tables(report))


def _objects(migration: Migration) -> str:
    counts = {
        "scanned": migration.objects_scanned,
        "planned": migration.objects_planned,
        "migrated": migration.objects_migrated,
        "failed": migration.objects_failed,
        "pending": migration.objects_pending,
    }
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)


def athena_line(athena: AthenaComparison) -> str:
    left_out = f"; not compared: {', '.join(athena.left_out)}" if athena.left_out else ""
    figures = f"{counted(athena.aggregates, 'aggregate')} in {counted(athena.groups, 'group')}"
    return f"{'equal' if athena.equal else 'DIFFERS'}: {figures}, {format_size(athena.scanned_bytes)} scanned{left_out}"


def outcome(report: Report) -> str | None:
    if report.dry_run and report.command.startswith("aws "):
        return "This was a dry run. Nothing was changed."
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
