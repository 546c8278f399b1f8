"""An impact as rows, for the terminal and for HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.impact import (
    ColumnChange,
    Effect,
    Impact,
    JobImpact,
    TableImpact,
    Unread,
    Verdict,
    WorkloadSummary,
)
from icelift.core.units import counted
from icelift.render.columns import aligned

TABLES_HEAD = ("wave", "source", "verdict", "jobs", "views", "first to look at")
COLUMNS_HEAD = ("column", "Spark", "Trino and Athena", "effect")
_SHOWN = 20
_HOW = {"spark": "Spark, with Iceberg's runtime jar", "trino": "Trino's hive catalog", "athena": "Athena"}


def sections(report: Report) -> Iterator[tuple[str, list[str]]]:
    if report.impact is None:
        return
    tables, workload = report.impact.tables, report.impact.workload
    if report.command == "assess" and not workload:
        if count := sum(bool(table.dangers) for table in tables):
            yield "Jobs", [f"A job of {counted(count, 'table')} could change its meaning. --workload shows which do."]
        return
    if tables[1:] or tables[0].error:
        yield "Impact, the readiest first", list(aligned([TABLES_HEAD, *map(table_row, tables)]))
    for table in tables:
        if not tables[1:] and (report.command == "impact" or report.dry_run):
            yield from _about_table(table)
        jobs = [job for job in table.jobs or () if not tables[1:] or job.verdict.rank >= Verdict.FAILS.rank]
        if jobs:
            lines = [line for job in jobs[:_SHOWN] for line in _job_lines(job)]
            yield f"Jobs of {table.source}", [*lines, *_rest(jobs)]
    if unread := all_unread(report.impact):
        yield "Not read", [*(f"{one.place}: {one.why}" for one in unread[:_SHOWN]), *_rest(unread)]
    if workload:
        yield "Workload", [workload_line(workload)]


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


def table_row(table: TableImpact) -> tuple[str, ...]:
    jobs = table.jobs or ()
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in Counter(job.verdict for job in jobs).items())
    first = table.error or next((job.name for job in jobs if job.verdict.rank >= Verdict.FAILS.rank), None)
    first = first or (
        table.unread[0].place if table.unread else table.dangers[0] if table.dangers and table.jobs is None else ""
    )
    return str(table.wave), table.source, table.verdict.value, tally, f"{len(table.views):,}", first


def column_row(column: ColumnChange) -> tuple[str, ...]:
    def types(engine: str) -> str:
        old, new = column.before.get(engine, "none"), column.after.get(engine, "none")
        return old if old == new else f"{old} -> {new}"

    return column.name, types("spark"), types("trino"), column.effect or ""


def setting_rows(table: TableImpact) -> Iterator[tuple[str, str]]:
    for engine, settings in (table.settings or {}).items():
        yield from ((_HOW[engine], setting) for setting in settings or ("none",))


def use_of(job: JobImpact) -> str:
    use = " and ".join(word for word, does in (("reads", job.reads), ("writes", job.writes)) if does)
    return f"{use} through {', '.join(job.through)}" if job.through else use


def all_unread(impact: Impact) -> list[Unread]:
    own = (one for table in impact.tables for one in table.unread)
    return list(dict.fromkeys((*own, *(impact.workload.unread if impact.workload else ()))))


def workload_line(workload: WorkloadSummary) -> str:
    return (
        f"{counted(workload.files, 'file')}, with {counted(workload.statements, 'statement')} of "
        f"{counted(workload.jobs, 'job')}; {counted(len(workload.unread), 'part')} not read"
    )


def _about_table(table: TableImpact) -> Iterator[tuple[str, list[str]]]:
    if table.columns:
        yield "Columns", list(aligned([COLUMNS_HEAD, *map(column_row, table.columns)]))
    if table.jobs is None and table.statements:
        yield "What changes for any job", [line for effect in table.statements for line in _effect_lines(effect)]
    if table.views:
        yield "Views", list(aligned([(v.name, v.dialect, f"depth {v.depth}", v.verdict, v.why) for v in table.views]))
    if table.settings:
        yield "Settings", list(aligned(list(setting_rows(table))))


def _job_lines(job: JobImpact) -> Iterator[str]:
    facts = (job.engine, job.owner, job.last_run and f"last run {job.last_run}", use_of(job))
    yield f"{job.verdict}: {job.name} ({', '.join(filter(None, facts))})"
    yield from (f"    {line}" for effect in job.effects for line in _effect_lines(effect, verdict=len(job.effects) > 1))


def _effect_lines(effect: Effect, *, verdict: bool = True) -> Iterator[str]:
    yield f"{effect.verdict}: {effect.why}" if verdict else effect.why
    if effect.statement and effect.verdict is not Verdict.NEEDS_SETTING:
        yield f"    in:      {effect.statement}"
    if effect.instead:
        yield f"    instead: {effect.instead}"
    yield from (f"    {'or set: ' if effect.instead else 'set:    '} {setting}" for setting in effect.settings)


def _rest(items: Sequence[object]) -> list[str]:
    return [f"and {len(items) - _SHOWN:,} more, which --report FILE lists"] if items[_SHOWN:] else []
