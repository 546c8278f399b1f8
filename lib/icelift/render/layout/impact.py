"""What a cutover does to the jobs and views of one table, or of many."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from icelift.core.report import Report
from icelift.core.results.impact import (
    ColumnChange,
    Effect,
    Impact,
    JobImpact,
    TableImpact,
    Verdict,
    ViewImpact,
    WorkloadSummary,
)
from icelift.core.units import counted
from icelift.render.document import Block, Cell, Facts, Limit, Row, Section, Table, Text, row
from icelift.render.layout.blocks import badge, code, number, tally_chart

_LIMIT = Limit(20)
_EFFECT_HEAD = ("verdict", "why", "instead", "settings")
_HOW = {"spark": "Spark, with Iceberg's runtime jar", "trino": "Trino's hive catalog", "athena": "Athena"}


def sections(report: Report) -> Iterator[Section]:
    if (impact := report.impact) is None:
        return
    is_many = len(impact.tables) > 1
    # Without a workload, an assessment only hints at all this in a terminal.
    is_aside = report.command == "assess" and not impact.workload
    is_the_topic = not is_many and (report.command == "impact" or report.dry_run)
    if is_aside and (count := sum(bool(table.dangers) for table in impact.tables)):
        hint = f"A job of {counted(count, 'table')} could change its meaning. --workload shows which do."
        yield Section([Text([hint], title="Jobs")])
    anchored = [(table, f"impact-{index}" if is_many else None) for index, table in enumerate(impact.tables)]
    listed = [_table_row(table, anchor) for table, anchor in anchored if is_many or table.error]
    verdicts = [job.verdict.value for table in impact.tables for job in table.jobs or ()]
    head = ("wave", "source", "verdict", "jobs", "views", "first to look at")
    overview = (
        tally_chart("Jobs by verdict", ((verdict, verdict) for verdict in verdicts)),
        Table(head, listed, title="Impact, the readiest first"),
    )
    yield Section(overview, detail=is_aside)
    for table, anchor in anchored:
        yield Section(
            [*_for_any_job(table, detail=not is_the_topic), *_jobs(table, is_one_of_many=is_many)],
            title=f"Impact on {table.source}",
            badge=badge(table.verdict),
            anchor=anchor,
            detail_title=True,
            detail=is_aside,
        )
    workload = Text([_workload_line(impact.workload)] if impact.workload else [], title="Workload")
    yield Section([_unread(impact), workload], detail=is_aside)


def outcome(report: Report) -> str | None:
    if report.command != "impact" or report.impact is None:
        return None
    tables = report.impact.tables
    if not (unsafe := sum(table.verdict.is_unsafe for table in tables)):
        return (
            "No job is seen to change its meaning." if report.impact.workload else "The tables' names hide no danger."
        )
    subject = f"{unsafe:,} of {counted(len(tables), 'table')}" if tables[1:] else tables[0].source
    advice = "Mend them before the cutover." if report.impact.workload else "--workload shows which."
    return f"Jobs of {subject} could change in meaning. {advice}"


def _is_harmed(job: JobImpact) -> bool:
    return job.verdict.rank >= Verdict.FAILS.rank


def _table_row(table: TableImpact, anchor: str | None) -> Row:
    counts = Counter(job.verdict for job in table.jobs or ())
    jobs = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    source = Cell(table.source, anchor=anchor)
    return row(str(table.wave), source, badge(table.verdict), jobs, number(len(table.views)), _first_concern(table))


def _first_concern(table: TableImpact) -> str:
    concerns = (
        table.error,
        *(job.name for job in table.jobs or () if _is_harmed(job)),
        *(one.place for one in table.unread),
        *(table.dangers if table.jobs is None else ()),
    )
    return next(filter(None, concerns), "")


def _for_any_job(table: TableImpact, *, detail: bool) -> Iterator[Block]:
    yield Facts([("Cannot be migrated", table.error)] if table.error else [], detail=True)
    head = ("column", "Spark", "Trino and Athena", "effect")
    yield Table(head, list(map(_column, table.columns)), title="Columns", detail=detail)
    effects = [row(*_effect(effect), lines=_effect_lines(effect)) for effect in table.statements]
    yield Table(_EFFECT_HEAD, effects, title="What changes for any job", detail=detail or table.jobs is not None)
    views = list(map(_view, table.views))
    yield Table(("view", "dialect", "depth", "verdict", "why"), views, title="Views", detail_head=True, detail=detail)
    by_engine = (table.settings or {}).items()
    settings = [row(_HOW[engine], code(one)) for engine, needed in by_engine for one in needed or ("none",)]
    yield Table(("engine", "setting"), settings, title="Settings", detail_head=True, detail=detail)


def _column(column: ColumnChange) -> Row:
    def types(engine: str) -> str:
        old, new = column.before.get(engine, "none"), column.after.get(engine, "none")
        return old if old == new else f"{old} -> {new}"

    return row(column.name, types("spark"), types("trino"), column.effect or "")


def _view(view: ViewImpact) -> Row:
    return row(view.name, view.dialect, Cell(f"depth {view.depth}", view.depth), badge(view.verdict), view.why)


def _jobs(table: TableImpact, *, is_one_of_many: bool) -> Iterator[Table]:
    jobs = table.jobs or ()
    rows = [_job(job, detail=is_one_of_many and not _is_harmed(job)) for job in jobs]
    head = ("job", "verdict", "engine", "owner", "last run", "use", "seen in")
    yield Table(head, rows, title=f"Jobs of {table.source}", limit=_LIMIT)
    to_mend = [row(job.name, effect.statement, *_effect(effect)) for job in jobs for effect in job.effects]
    yield Table(("job", "statement", *_EFFECT_HEAD), to_mend, title="To mend", detail=True)


def _job(job: JobImpact, *, detail: bool) -> Row:
    use = " and ".join(word for word, does in (("reads", job.reads), ("writes", job.writes)) if does)
    if job.through:
        use += f" through {', '.join(job.through)}"
    facts = job.engine, job.owner, job.last_run and f"last run {job.last_run}", use
    lines = [f"{job.verdict}: {job.name} ({', '.join(filter(None, facts))})"]
    for effect in job.effects:
        lines += [f"    {line}" for line in _effect_lines(effect, verdict=len(job.effects) > 1)]
    cells = job.name, badge(job.verdict), job.engine, job.owner or "", job.last_run or "", use, job.origin
    return row(*cells, lines=lines, detail=detail)


def _effect(effect: Effect) -> tuple[Cell | str, ...]:
    return badge(effect.verdict), effect.why, code(effect.instead), code(" ".join(effect.settings))


def _effect_lines(effect: Effect, *, verdict: bool = True) -> Iterator[str]:
    yield f"{effect.verdict}: {effect.why}" if verdict else effect.why
    if effect.statement and effect.verdict is not Verdict.NEEDS_SETTING:
        yield f"    in:      {effect.statement}"
    if effect.instead:
        yield f"    instead: {effect.instead}"
    yield from (f"    {'or set: ' if effect.instead else 'set:    '} {setting}" for setting in effect.settings)


def _unread(impact: Impact) -> Table:
    of_tables = (one for table in impact.tables for one in table.unread)
    unread = dict.fromkeys((*of_tables, *(impact.workload.unread if impact.workload else ())))
    rows = [row(one.place, one.why, lines=[f"{one.place}: {one.why}"]) for one in unread]
    return Table(("place", "why"), rows, title="Not read", limit=_LIMIT)


def _workload_line(workload: WorkloadSummary) -> str:
    return (
        f"{counted(workload.files, 'file')}, with {counted(workload.statements, 'statement')} of "
        f"{counted(workload.jobs, 'job')}; {counted(len(workload.unread), 'part')} not read"
    )
