"""The sections of each kind of report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.estate import Assessment, TableAssessment, TableOutcome
from icelift.core.results.maintenance import Advice, StepResult, TableHealth
from icelift.core.units import counted, format_size
from icelift.render import aws, estate, maintenance
from icelift.render.html.blocks import (
    Block,
    Cell,
    Chart,
    Facts,
    Page,
    Section,
    badge,
    findings_grid,
    grid,
    number,
    size,
    sizes_chart,
    tally_chart,
)
from icelift.render.html.impact import impact_sections
from icelift.render.html.verification import verification_blocks
from icelift.render.summary import outcome_of, result_rows


def page_of(report: Report) -> Page:
    is_many = report.assessment or report.estate is not None or report.command == "impact"
    overview: list[Block] = [Facts([] if is_many else list(result_rows(report))), findings_grid(report.findings)]
    if report.command == "plan" and report.plan:
        overview.append(
            grid(
                "Schema", ("column", "type"), ((c.name, c.type + " not null" * c.required) for c in report.plan.schema)
            )
        )
    changes = ((one.what, one.before or "", one.after or "") for one in report.evolution or ())
    overview += [
        grid("Difference", ("what", "before", "after"), changes),
        grid("Policy", ("setting", "value", "from"), ((s.key, s.value, s.origin) for s in report.policy or ())),
        *verification_blocks(report),
        *(grid(title, rows[0], rows[1:]) for title, rows in aws.tables(report)),
        *(_advice(report.advice) if report.advice else ()),
    ]
    sections = [
        *(_assessment(report.assessment) if report.assessment else ()),
        *_estate(report.estate or ()),
        Section("", overview),
        *(impact_sections(report.impact) if report.impact else ()),
        *_health(report.health or ()),
        Section("", [_steps(report.maintenance or ())]),
    ]
    # The details of single tables come after all else.
    sections.sort(key=lambda section: section.anchor is not None)
    shown = [s._replace(blocks=blocks) for s in sections if (blocks := [block for block in s.blocks if block.rows])]
    title = " ".join(filter(None, ("icelift", report.command, report.target or report.source)))
    return Page(title, badge(report.status), report.error or outcome_of(report) or "", shown)


def _assessment(assessment: Assessment) -> Iterator[Section]:
    tables = estate.by_class(assessment.tables)
    anchors = {table.source: f"source-{index}" for index, table in enumerate(tables)}
    questions = (
        grid(question, ("source", "what"), ((Cell(source, anchor=anchors[source]), detail) for source, detail in cases))
        for question, cases in estate.open_decisions(tables).items()
    )
    yield Section("To decide", list(questions))
    head = ("source", "kind", "class", "strategy", "files", "size", "to rewrite", "core hours", "skew", "views")
    rows = (
        (
            *(Cell(t.source, anchor=f"source-{index}"), t.kind, badge(t.complexity), t.strategy or "none"),
            *(number(t.files), size(t.bytes), size(t.rewrite_bytes), Cell(estate.hours(t.core_hours), t.core_hours)),
            *(Cell(f"{t.skew:,.1f}", t.skew), number(len(t.views))),
        )
        for index, t in enumerate(tables)
    )
    told = (estate.telling_findings(table) for table in tables)
    codes = (pair for findings in told for pair in dict.fromkeys((f.code.value, f.severity.value) for f in findings))
    charts = sizes_chart(table.size_histogram for table in tables), tally_chart("Tables by finding", codes)
    yield Section("Overview", [Facts(estate.totals(assessment)), grid("Tables", head, rows), *charts])
    for index, table in enumerate(tables):
        blocks: list[Block] = [
            Facts(list(_facts(table))),
            findings_grid(estate.telling_findings(table)),
            grid("Schema", ("column", "type"), ((c.name, c.type + " not null" * c.required) for c in table.schema)),
            sizes_chart([table.size_histogram]),
        ]
        yield Section(table.source, blocks, badge(table.complexity), f"source-{index}")


def _facts(table: TableAssessment) -> Iterator[tuple[str, str]]:
    about = "about " * (table.sampled_files is not None)
    rows = "" if table.rows is None else f", {about}{counted(table.rows, 'row')}, {counted(table.columns, 'column')}"
    facts = {
        "Cannot be migrated": table.error,
        "Strategy": table.strategy and f"{table.strategy}, because {table.reason}",
        "Not simple, because": "" if table.error else "; ".join(table.because),
        "Data": f"{format_size(table.bytes)} in {counted(table.files, 'file')}{rows}",
        "Format": ", ".join(table.formats),
        "Partitions": table.partition_by and f"{table.partitions:,}, by {', '.join(table.partition_by)}",
        "Skew": table.partitions > 1 and f"the largest partition is {table.skew:,.1f} times the median",
        "To rewrite": table.strategy and f"{about}{format_size(table.rewrite_bytes)}, which is the extra storage",
        "Core hours": table.strategy and f"{estate.hours(table.core_hours)}, an estimate",
        "Location": ", ".join(table.folders),
        "Shared with": ", ".join(table.shares_location_with),
        "Views": ", ".join(table.views),
        "Managed migration": estate.is_in_glue(table) and estate.managed_verdict(table),
    }
    return ((label, str(value)) for label, value in facts.items() if value)


def _estate(outcomes: Sequence[TableOutcome]) -> Iterator[Section]:
    def row(index: int, one: TableOutcome) -> Sequence[Cell | str]:
        wave, source, target, status, *rest = estate.outcome_row(one)
        anchor = f"outcome-{index}" if one.detail or one.findings else None
        return wave, Cell(source, anchor=anchor), target, badge(status), *rest, Cell(f"{one.seconds:,.1f}", one.seconds)

    chart = tally_chart("Tables by status", ((one.status, one.status) for one in outcomes))
    yield Section(
        "", [chart, grid("Tables", (*estate.OUTCOME_HEAD, "seconds"), (row(*pair) for pair in enumerate(outcomes)))]
    )
    for index, one in enumerate(outcomes):
        blocks: list[Block] = [Facts([("Why", one.detail)] if one.detail else []), findings_grid(one.findings)]
        yield Section(one.source, blocks, badge(one.status), f"outcome-{index}")


def _health(tables: Sequence[TableHealth]) -> Iterator[Section]:
    def row(index: int, table: TableHealth) -> Sequence[Cell | str]:
        m, first = table.measures, table.problems[0].check if table.problems else ""
        figures = (
            [number(m.data_files), size(m.bytes), size(m.median_size), number(m.snapshots)] if m else [number(None)] * 4
        )
        return Cell(table.table, anchor=f"health-{index}"), badge(table.grade), first, *figures

    if len(tables) > 1:
        head = ("table", "grade", "mend first", "files", "size", "median file", "snapshots")
        checks = tally_chart("Tables by problem", ((p.check, p.grade) for table in tables for p in table.problems))
        sizes = sizes_chart(table.measures.size_histogram for table in tables if table.measures)
        yield Section("", [sizes, checks, grid("Health", head, (row(*pair) for pair in enumerate(tables)))])
    for index, table in enumerate(tables):
        problems = ((badge(p.grade), p.check, p.message, Cell(p.command or "", tone="code")) for p in table.problems)
        blocks: list[Block] = [grid("To mend, in this order", ("grade", "check", "problem", "command"), problems)]
        if table.measures:
            blocks[:0] = [Facts(maintenance.measure_rows(table.measures)), sizes_chart([table.measures.size_histogram])]
        yield Section(table.table, blocks, badge(table.grade), f"health-{index}" if len(tables) > 1 else None)


def _steps(results: Sequence[StepResult]) -> Block:
    rows = (
        (r.table, r.step, badge(r.outcome), Cell(f"{r.seconds:,.1f}", r.seconds), r.detail, maintenance.change_of(r))
        for r in results
    )
    return grid("Maintenance", ("table", "step", "outcome", "seconds", "detail", "change"), rows)


def _advice(advice: Advice) -> Iterator[Block]:
    trials = [*((str(number), trial) for number, trial in enumerate(advice.trials, 1)), ("now", advice.current)]
    yield Chart("Bytes scanned", [(label, size(trial.scanned.bytes)) for label, trial in trials])
    yield grid("Layouts, the best first", maintenance.LAYOUT_HEAD, (maintenance.layout_row(*pair) for pair in trials))
    yield grid("To apply it", ("command",), ([Cell(command, tone="code")] for command in advice.commands))
