"""The impact of one table's cutover, from the table, its views and a workload."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

from icelift.consumers.sql_trees import Name
from icelift.consumers.table_change import ENGINES, TableChange, dangers_of
from icelift.consumers.usage import EVERY, Gap, Job, Operation, Statement, TableAccess, Workload, words_of
from icelift.consumers.verdicts import by_path, effects_of, for_any_job, settings_for
from icelift.consumers.views import Dependent, Views, dependents_of
from icelift.core.locations import canonical, scheme_of
from icelift.core.redaction import redact
from icelift.core.results.impact import Effect, JobImpact, TableImpact, Unread, Verdict, WorkloadSummary, gravest
from icelift.core.syntax import show_path

_WAVES = {Verdict.FINE: 1, Verdict.NEEDS_SETTING: 1, Verdict.FAILS: 2, Verdict.UNKNOWN: 3, Verdict.CHANGES: 3}


def impact_on(change: TableChange, views: Views, workload: Workload | None) -> TableImpact:
    dependents = dependents_of(change, views) if change.name else {}
    dangers, jobs = dangers_of(change) if change.takes_name else (), None
    gaps: Iterable[Gap] = views.gaps
    if workload is not None:
        names = {EVERY, *(name[1] for name in (change.name, *dependents) if name)}
        judged = filter(None, (_job(change, dependents, job) for job in workload.jobs if names & job.tables))
        jobs = tuple(sorted(judged, key=lambda job: (-job.verdict.rank, job.name, job.origin)))
        gaps = *workload.gaps, *(gap for gap in views.gaps if gap.view is None or _is_used(gap.view, workload))
    unread = tuple(gap.unread for gap in gaps if _may_hide(gap, change, dependents))
    if jobs is None:
        verdict = Verdict.UNKNOWN if dangers else Verdict.NEEDS_SETTING
    else:
        verdict = gravest([*(job.verdict for job in jobs), *([Verdict.UNKNOWN] if unread else [])])
    impacts = tuple(dependent.impact for dependent in dependents.values())
    wave = max(_WAVES[verdict], 2 if any(view.verdict is not Verdict.FINE for view in impacts) else 1)
    settings = {engine: settings_for(engine, change.catalog) for engine in ENGINES} if change.takes_name else None
    statements = tuple(for_any_job(change))
    return TableImpact(
        change.source, dangers, change.columns, statements, impacts, settings, jobs, unread, verdict, wave
    )


def summary_of(workload: Workload) -> WorkloadSummary:
    statements = sum(len(job.statements) for job in workload.jobs)
    unread = tuple(Unread(gap.unread.place, redact(gap.unread.why)) for gap in workload.gaps)
    return WorkloadSummary(workload.paths, workload.files, len(workload.jobs), statements, unread)


def _job(change: TableChange, dependents: Mapping[Name, Dependent], job: Job) -> JobImpact | None:
    effects: dict[tuple[str, str | None], Effect] = {}
    operations, through = set[Operation](), dict[str, None]()
    for statement in job.statements:
        for access, way, found in _uses(change, dependents, job, statement):
            operations.add(access.operation)
            through |= {way: None} if way else {}
            for effect in found:
                effects.setdefault((effect.why, effect.instead), replace(effect, statement=statement.text))
    if not operations:
        return None
    ordered = tuple(sorted(effects.values(), key=lambda effect: -effect.verdict.rank))
    writes, verdict = any(operation.writes for operation in operations), gravest(effect.verdict for effect in ordered)
    reads = Operation.READ in operations or not writes
    return JobImpact(
        job.name, job.engine, verdict, job.owner, job.last_run, job.origin, reads, writes, (*through,), ordered
    )


def _uses(
    change: TableChange, dependents: Mapping[Name, Dependent], job: Job, statement: Statement
) -> Iterator[tuple[TableAccess, str | None, list[Effect]]]:
    """Each access that reaches the table, with the view or the path that it goes by."""
    is_named = any(access.table and _matches(access.table, change.name) for access in statement.accesses)
    for access in statement.accesses:
        if access.path:
            if not (is_named and access.detail == "location") and any(_overlaps(access.path, r) for r in change.roots):
                yield access, redact(access.path), [by_path(change, access)]
        elif _matches(access.table, change.name):
            effects = list(effects_of(change, job.engine, access, statement.columns.resolved(), statement.session))
            if EVERY in access.table[1]:
                yield access, "a variable", list(map(_perhaps, effects))
            else:
                yield access, None, effects
        elif access.operation is Operation.READ:
            for name, view in dependents.items():
                if _matches(access.table, name):
                    columns = (statement.columns | view.columns).resolved()
                    effects = list(effects_of(change, job.engine, access, columns, statement.session))
                    if view.impact.verdict is Verdict.FAILS:
                        effects.append(Effect(Verdict.FAILS, f"The view {view.impact.name} fails. {view.impact.why}"))
                    yield access, show_path(name), effects


def _perhaps(effect: Effect) -> Effect:
    verdict = Verdict.UNKNOWN if effect.verdict is Verdict.CHANGES else effect.verdict
    return replace(effect, verdict=verdict, why=f"A variable names the table. If it is this one: {effect.why}")


def _matches(pattern: Name, name: Name) -> bool:
    return bool(name) and all(
        own == other or (EVERY in own and fnmatchcase(other, own)) for own, other in zip(pattern, name, strict=True)
    )


def _overlaps(pattern: str, root: str) -> bool:
    """Whether a path or a glob is the table's folder, lies in it, or holds it."""
    pattern, root = canonical(re.sub(r"\{[^{}]*\}", EVERY, pattern)).rstrip("/"), canonical(root)
    if scheme_of(root) != "file" and pattern.startswith(("/", "hdfs:///")):  # on the cluster's default file system
        pattern, root = pattern.removeprefix("hdfs://"), "/" + root.partition("://")[2].partition("/")[2]
    parts, own = (re.sub(r"^(hdfs://[^/:]*):\d+", r"\1", text).split("/") for text in (pattern, root))
    if EVERY in parts[0]:  # a variable, which may hold any number of folders
        return any(fnmatchcase(root, "/".join(parts[:count])) for count in range(min(2, len(parts)), len(parts) + 1))
    return bool(pattern) and all(
        mine in (part, unquote(part)) or fnmatchcase(mine, part) for part, mine in zip(parts, own, strict=False)
    )


def _is_used(view: Name, workload: Workload) -> bool:
    accesses = (access for job in workload.jobs for statement in job.statements for access in statement.accesses)
    return any(access.table and _matches(access.table, view) for access in accesses)


def _may_hide(gap: Gap, change: TableChange, dependents: Mapping[Name, Dependent]) -> bool:
    names = [name[1] for name in (change.name, *dependents) if name] + [r.rpartition("/")[2] for r in change.roots]
    return gap.words is None or any(words_of(name) <= gap.words for name in names)
