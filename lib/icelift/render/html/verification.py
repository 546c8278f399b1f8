"""A comparison of two tables, a profile and expectations as blocks of a page."""

from __future__ import annotations

from collections.abc import Iterator

from icelift.core.report import Report
from icelift.core.results.verification import Reconciliation, Sample
from icelift.render.html.blocks import Block, Chart, Facts, badge, grid, number
from icelift.render.verification import FIGURES, figure_texts, row_lines, show_cells

_CHARTED = 15


def verification_blocks(report: Report) -> Iterator[Block]:
    if report.reconciliation:
        yield from _reconciliation(report.reconciliation)
    if profile := report.profile:
        yield grid(
            "Profile",
            ("column", "type", *FIGURES),
            ((c.name, c.type, *figure_texts(c.figures)) for c in profile.columns),
        )
    rows = (
        (badge("met" if one.passed else "not met"), one.kind, one.column or "", number(one.unexpected))
        for one in report.expectations or ()
    )
    yield grid("Expectations", ("result", "kind", "column", "unexpected rows"), rows)


def _reconciliation(result: Reconciliation) -> Iterator[Block]:
    yield Facts([("Rows", line) for line in row_lines(result)])
    worst = sorted(result.partitions, key=lambda one: -one.rows.differing)[:_CHARTED]
    yield Chart(
        "Rows that differ", [(one.partition or "all", number(one.rows.differing)._replace(tone="bad")) for one in worst]
    )
    yield grid(
        "Partitions that differ",
        ("partition", "source rows", "table rows", "missing", "extra", "changed", "columns"),
        (
            (
                p.partition,
                *map(number, (p.source_rows, p.table_rows, p.rows.missing, p.rows.extra, p.rows.changed)),
                ", ".join(p.columns),
            )
            for p in result.partitions
        ),
    )
    samples = (*result.samples, *(sample for query in result.queries for sample in query.samples))
    yield grid("Samples", ("kind", "partition", "columns", "in the source", "in the table"), map(_sample, samples))
    differences = ((one.column, one.aspect, str(one.source), str(one.table)) for one in result.schema)
    yield grid("Schema", ("column", "differs in", "source", "table"), differences)
    sides = (
        (c.name, side, *figure_texts(f))
        for c in result.columns
        for side, f in (("source", c.source), ("table", c.table))
    )
    yield grid("Columns", ("column", "side", *FIGURES), sides)
    yield grid(
        "Queries",
        ("result", "query", "source seconds", "table seconds"),
        (
            (badge("ok" if q.equal else "differs"), q.sql, f"{q.source_seconds:.2f}", f"{q.table_seconds:.2f}")
            for q in result.queries
        ),
    )


def _sample(sample: Sample) -> tuple[str, ...]:
    cells = (show_cells(side or {}) for side in (sample.source, sample.table))
    return sample.kind, sample.partition or "", ", ".join(sample.columns), *cells
