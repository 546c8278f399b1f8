"""The outcome of a command over an estate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from icelift.core.findings import Severity
from icelift.core.report import Report
from icelift.core.results.estate import TableOutcome
from icelift.render.document import Cell, Facts, Row, Section, Table, row
from icelift.render.layout.blocks import DRY_RUN, badge, decimal, findings_block, tally, tally_chart

_USUAL = ("ok", "skipped")
_HINT = "which --report or --html gives in full"
_HEAD = ("wave", "source", "target", "status", "phase", "strategy", "verified", "seconds")


def sections(report: Report) -> Iterator[Section]:
    outcomes = report.estate or ()
    anchored = [(one, f"outcome-{index}") for index, one in enumerate(outcomes)]
    notable = [one for one in outcomes if one.status not in _USUAL or report.command == "status"]
    reasons = [row(one.source, one.detail, lines=[f"{one.source}: {one.detail}"]) for one in notable if one.detail]
    overview = (
        tally_chart("Tables by status", ((one.status, one.status) for one in outcomes)),
        Table(_HEAD, [_row(one, anchor) for one, anchor in anchored], title="Tables", detail_columns=["seconds"]),
        Table(("source", "why"), reasons, title="Why"),
        Table(("code", "for", "message"), list(_warnings(outcomes)), title="Warnings", hint=_HINT),
    )
    yield Section(overview)
    for one, anchor in anchored:
        blocks = Facts([("Why", one.detail)] if one.detail else []), findings_block(one.findings)
        yield Section(blocks, title=one.source, badge=badge(one.status), anchor=anchor, detail=True)


def outcome(report: Report) -> str | None:
    if report.estate is None:
        return None
    statuses = tally(Counter(one.status for one in report.estate).items())
    verified = sum(one.verified for one in report.estate)
    return f"{statuses} {verified:,} verified in full." + (f" {DRY_RUN}" if report.dry_run else "")


def _row(one: TableOutcome, anchor: str) -> Row:
    source = Cell(one.source, anchor=anchor if one.detail or one.findings else None)
    progress = one.phase or "", one.strategy or "", "in full" if one.verified else ""
    return row(one.wave, source, one.target, badge(one.status), *progress, decimal(one.seconds))


def _warnings(outcomes: Sequence[TableOutcome]) -> Iterator[Row]:
    """The first of each code."""
    by_code: dict[str, dict[str, str]] = {}
    for one in outcomes:
        for finding in one.findings:
            if finding.severity is Severity.WARNING:
                by_code.setdefault(finding.code.value, {}).setdefault(one.source, finding.message)
    for code, messages in by_code.items():
        source, message = next(iter(messages.items()))
        sources = f"{source} and {len(messages) - 1:,} more" if len(messages) > 1 else source
        yield row(code, sources, message, lines=[f"{code}, for {sources}: {message}"])
