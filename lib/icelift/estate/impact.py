"""`impact` over any number of tables, which share one reading of the workload and of each catalog's views."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.impact import impact_on, summary_of
from icelift.consumers.table_change import TableChange
from icelift.consumers.views import Views, read_views
from icelift.core.errors import IceliftError, storage_failure
from icelift.core.options import Options
from icelift.core.results.impact import Impact, TableImpact, readiness
from icelift.estate.scheduler import side_by_side
from icelift.state.context import Context
from icelift.state.locate import find_table, named, staged_name
from icelift.state.source_identity import find_tracked
from icelift.switchover.consumer_check import change_of, remarks_on, workload_of


class PlannedCutover(NamedTuple):
    """A source whose cutover is to be judged."""

    source: str
    options: Options
    target: str | None = None  # by default, the name under which `migrate` would make it


def impact_of(
    context: Context, candidates: Sequence[PlannedCutover], parallel: int, *, is_alone: bool = False
) -> Impact:
    """Among many, a table that cannot be migrated is a result, and no failure."""
    workload, views_in = workload_of(context), _once_each()

    def judge(candidate: PlannedCutover) -> TableImpact:
        own = replace(context, reporter=context.reporter.aside(), read=candidate.options.read)
        try:
            change, spec = _change(own, candidate, reads_footers=is_alone)
        except (IceliftError, OSError) as error:
            if is_alone:
                raise
            failure = error if isinstance(error, IceliftError) else storage_failure(error)
            return TableImpact(candidate.source, error=str(failure))
        finally:
            context.reporter.absorb(own.reporter.report)
        return impact_on(change, views_in(spec) if spec else Views(), workload)

    with context.step("plan", "Looking at the tables and their views"):
        tables = sorted(side_by_side(candidates, judge, parallel), key=readiness)
    context.reporter.add(*(remarks_on(tables[0]) if is_alone else ()))
    return Impact(tuple(tables), summary_of(workload) if workload else None)


def _change(
    context: Context, candidate: PlannedCutover, *, reads_footers: bool
) -> tuple[TableChange, CatalogSpec | None]:
    """A table that has been made already says best what its types are."""
    source = context.require_source(candidate.source)
    name = candidate.target or (staged_name(source.name) if source.spec else None)
    target = named(context, name) if name else None
    found = find_table(context, target) if target else None
    tracked = find_tracked(found.state, source.name) if found else None
    if found and tracked:
        change = change_of(context, source, tracked.recorded, found.table.metadata)
    else:
        change = change_of(context, source, candidate.options, None, reads_footers=reads_footers)
    shares_catalog = bool(source.spec and target and target.spec and target.spec.name == source.spec.name)
    return replace(change, takes_name=shares_catalog), source.spec


def _once_each() -> Callable[[CatalogSpec], Views]:
    known, lock = dict[str, Views](), threading.Lock()

    def views_in(spec: CatalogSpec) -> Views:
        with lock:
            if spec.name not in known:
                known[spec.name] = read_views(spec)
            return known[spec.name]

    return views_in
