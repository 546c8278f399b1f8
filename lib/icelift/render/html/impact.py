"""The sections of an impact."""

from __future__ import annotations

from collections.abc import Iterator

from icelift.core.results.impact import Effect, Impact, TableImpact
from icelift.render import impact as rows
from icelift.render.html.blocks import Block, Cell, Facts, Section, badge, grid, tally_chart


def impact_sections(impact: Impact) -> Iterator[Section]:
    tables, is_many = impact.tables, bool(impact.tables[1:])
    overview: list[Block] = [Facts([("Workload", rows.workload_line(impact.workload))] if impact.workload else [])]
    verdicts = (job.verdict.value for table in tables for job in table.jobs or ())
    overview.append(tally_chart("Jobs by verdict", ((verdict, verdict) for verdict in verdicts)))
    if is_many:
        listed: Iterator[list[Cell | str]] = (
            [wave, Cell(source, anchor=f"impact-{index}"), badge(verdict), *rest]
            for index, (wave, source, verdict, *rest) in enumerate(map(rows.table_row, tables))
        )
        overview.append(grid("Impact, the readiest first", rows.TABLES_HEAD, listed))
    overview.append(grid("Not read", ("place", "why"), ((one.place, one.why) for one in rows.all_unread(impact))))
    yield Section("", overview)
    for index, table in enumerate(tables):
        anchor = f"impact-{index}" if is_many else None
        yield Section(f"Impact on {table.source}", _blocks(table), badge(table.verdict.value), anchor)


def _blocks(table: TableImpact) -> list[Block]:
    jobs = table.jobs or ()
    listed = (
        (j.name, badge(j.verdict.value), j.engine, j.owner or "", j.last_run or "", rows.use_of(j), j.origin)
        for j in jobs
    )
    to_mend = ((job.name, effect.statement, *_effect(effect)) for job in jobs for effect in job.effects)
    views = ((v.name, badge(v.verdict.value), v.dialect, Cell(str(v.depth), v.depth), v.why) for v in table.views)
    head = ("verdict", "why", "instead", "settings")
    return [
        Facts([("Cannot be migrated", table.error)] if table.error else []),
        grid("Jobs", ("job", "verdict", "engine", "owner", "last run", "use", "seen in"), listed),
        grid("To mend", ("job", "statement", *head), to_mend),
        grid("Columns", rows.COLUMNS_HEAD, map(rows.column_row, table.columns)),
        grid("Views", ("view", "verdict", "dialect", "depth", "why"), views),
        grid(
            "Settings",
            ("engine", "setting"),
            ((how, Cell(text, tone="code")) for how, text in rows.setting_rows(table)),
        ),
        grid("What changes for any job", head, map(_effect, table.statements)),
    ]


def _effect(effect: Effect) -> tuple[Cell | str, ...]:
    instead, settings = (Cell(text, tone="code") for text in (effect.instead or "", " ".join(effect.settings)))
    return badge(effect.verdict.value), effect.why, instead, settings
