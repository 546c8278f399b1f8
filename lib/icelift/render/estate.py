"""An assessment, and the outcome of a command over an estate, as lines of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import get_args

from icelift.core.findings import Code, Finding, Severity
from icelift.core.report import Report
from icelift.core.results.estate import DECISION_TOPICS, Assessment, Complexity, TableAssessment, TableOutcome
from icelift.core.units import counted, format_size
from icelift.render.columns import aligned
from icelift.render.messages import shortened

_USUAL = ("ok", "skipped")
_DECIDED_TABLES, _SCHEMAS, _SCHEMA_WIDTH = 10, 30, 100


def sections(report: Report) -> Iterator[tuple[str, list[str]]]:
    if assessment := report.assessment:
        if asked := list(_decision_lines(assessment.tables)):
            yield "To decide", asked
        head = ("source", "class", "strategy", "files", "size", "to rewrite", "not simple, because")
        rows = [
            (
                t.source,
                t.complexity,
                t.strategy or "none",
                f"{t.files:,}",
                *map(format_size, (t.bytes, t.rewrite_bytes)),
                t.because[0] if t.because else "",
            )
            for t in by_class(assessment.tables)
        ]
        yield "Tables", list(aligned([head, *rows]))
        if schemas := [(t.source, _schema_line(t)) for t in by_class(assessment.tables) if t.schema]:
            yield "Schemas in Iceberg", _first(list(aligned(schemas)), _SCHEMAS)
        if in_glue := [(t.source, managed_verdict(t)) for t in assessment.tables if is_in_glue(t)]:
            yield "S3 Tables' managed migration", list(aligned(in_glue))
        written = [("Estate file", assessment.estate_file), ("Report", assessment.html_file)]
        yield "In all", list(aligned([*totals(assessment), *((label, path) for label, path in written if path)]))
    if report.estate:
        yield "Tables", list(aligned([OUTCOME_HEAD, *map(outcome_row, report.estate)]))
        told = (one for one in report.estate if one.detail and (one.status not in _USUAL or report.command == "status"))
        if reasons := [f"{one.source}: {one.detail}" for one in told]:
            yield "Why", reasons
        if warnings := list(_warnings(report.estate)):
            yield "Warnings, which --report or --html gives in full", warnings


def by_class(tables: Iterable[TableAssessment]) -> list[TableAssessment]:
    """In the order of the waves."""
    return sorted(tables, key=lambda table: get_args(Complexity).index(table.complexity))


def open_decisions(tables: Iterable[TableAssessment]) -> dict[str, list[tuple[str, str]]]:
    """Each question once, the most pressing first, with the tables that it is about."""
    pairs = [(decision, table.source) for table in tables for decision in table.decisions]
    questions: dict[str, list[tuple[str, str]]] = {}
    for decision, source in sorted(pairs, key=lambda pair: DECISION_TOPICS.index(pair[0].topic)):
        questions.setdefault(decision.question, []).append((source, shortened(decision.detail, source)))
    return questions


def _decision_lines(tables: Iterable[TableAssessment]) -> Iterator[str]:
    for number, (question, cases) in enumerate(open_decisions(tables).items(), 1):
        yield f"{number}. {question}"
        yield from (f"   {line}" for line in _first([f"{name}: {detail}" for name, detail in cases], _DECIDED_TABLES))


def _first(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more, in the HTML report"]


def _schema_line(table: TableAssessment) -> str:
    columns = [f"{column.name} {column.type}" for column in table.schema]
    fitting = max(1, sum(end <= _SCHEMA_WIDTH for end in accumulate(len(column) + 2 for column in columns)))
    rest = f" and {len(columns) - fitting:,} more" * (fitting < len(columns))
    return ", ".join(columns[:fitting]) + rest + f"; by {', '.join(table.partition_by)}" * bool(table.partition_by)


def telling_findings(table: TableAssessment) -> list[Finding]:
    """Nearly every folder has checksums and markers, and skipping them is no news."""
    return [finding for finding in table.findings if finding.code is not Code.HIDDEN_FILE]


def is_in_glue(table: TableAssessment) -> bool:
    return bool(table.managed and table.managed.reasons != "catalog")


def managed_verdict(table: TableAssessment) -> str:
    if table.managed is None:
        return "unknown"
    if table.managed.eligible:
        return "eligible, as far as could be checked" if table.managed.unchecked else "eligible"
    return f"refused ({table.managed.reasons}): {' '.join(obstacle.message for obstacle in table.managed.obstacles)}"


OUTCOME_HEAD = ("wave", "source", "target", "status", "phase", "strategy", "verified")


def outcome_row(one: TableOutcome) -> tuple[str, ...]:
    return one.wave, one.source, one.target, one.status, one.phase or "", one.strategy or "", "in full" * one.verified


def _warnings(outcomes: Iterable[TableOutcome]) -> Iterator[str]:
    by_code: dict[str, dict[str, str]] = {}
    for one in outcomes:
        for finding in (finding for finding in one.findings if finding.severity is Severity.WARNING):
            by_code.setdefault(finding.code, {}).setdefault(one.source, finding.message)
    for code, messages in by_code.items():
        source, message = next(iter(messages.items()))
        yield f"{code}, for {source}{f' and {len(messages) - 1:,} more' * (len(messages) > 1)}: {message}"


def totals(assessment: Assessment) -> list[tuple[str, str]]:
    tables = assessment.tables
    rows = [
        ("Data", f"{format_size(sum(t.bytes for t in tables))} in {counted(sum(t.files for t in tables), 'file')}"),
        ("Extra storage", f"about {format_size(sum(t.rewrite_bytes for t in tables))}, the bytes to rewrite"),
        ("Core hours", f"{hours(sum(t.core_hours for t in tables))}, an estimate"),
    ]
    sampled = sum(table.sampled_files is not None for table in tables)
    return rows + [("Quick mode", f"footers were only sampled in {counted(sampled, 'table')}")] * assessment.quick


def hours(count: float) -> str:
    return "under 0.01" if 0 < count < 0.01 else f"{count:,.2f}"


def outcome(report: Report) -> str | None:
    if report.assessment:
        counts = Counter(table.complexity for table in report.assessment.tables)
        return _tally((name, counts[name]) for name in get_args(Complexity))
    if report.estate is not None:
        verified = sum(one.verified for one in report.estate)
        dry = " This was a dry run. Nothing was changed." * report.dry_run
        return f"{_tally(Counter(one.status for one in report.estate).items())} {verified:,} verified in full.{dry}"
    return None


def _tally(counts: Iterable[tuple[str, int]]) -> str:
    return (", ".join(f"{count:,} {name}" for name, count in counts if count) or "No tables") + "."
