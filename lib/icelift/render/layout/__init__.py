"""From a report to its document. Each feature has a module here, with its `sections` and its `outcome`."""

from __future__ import annotations

from icelift.core.report import Report
from icelift.render.document import Document, Section
from icelift.render.layout import assessment, aws, estate, impact, maintenance, migration, verification
from icelift.render.layout.blocks import badge, findings_block
from icelift.render.layout.result import result_facts


def layout_of(report: Report) -> Document:
    sections = (
        *migration.sections(report),
        Section([findings_block(report.findings, source=report.source, error=report.error)]),
        *verification.sections(report),
        *maintenance.sections(report),
        *assessment.sections(report),
        *estate.sections(report),
        *impact.sections(report),
        *aws.sections(report),
    )
    return Document(
        title=" ".join(filter(None, ("icelift", report.command, report.target or report.source))),
        status=badge(report.status),
        sections=sections,
        result=result_facts(report),
        outcome=None if report.error else _outcome(report),
        error=report.error,
        payload=aws.payload(report),
        next_step=migration.next_step(report),
    )


def _outcome(report: Report) -> str | None:
    """The first feature that has something to say has the last word."""
    return (
        aws.outcome(report)
        or impact.outcome(report)
        or assessment.outcome(report)
        or estate.outcome(report)
        or maintenance.outcome(report)
        or migration.outcome(report)
    )
