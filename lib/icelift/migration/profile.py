"""The `profile` command: a source's figures as the migrated table would have them, and a suite made from those."""

from __future__ import annotations

from icelift.core.columns import dotted
from icelift.core.errors import inside_the_source
from icelift.core.locations import contains, resolve
from icelift.core.options import Options
from icelift.core.results.migration import PlanSummary
from icelift.core.results.verification import Profile
from icelift.migration.preparation import prepare
from icelift.planning.partitioning import UNARRANGED
from icelift.state.context import Context
from icelift.verification.expectations import suite_from_profile
from icelift.verification.profiler import Profiler
from icelift.verification.reconciler import key_paths
from icelift.verification.scan import scan


def profile(context: Context, source: str, options: Options, suite_path: str | None) -> None:
    with context.reporter.hiding(PlanSummary):  # a profile shows no plan
        prepared = prepare(context, "ctas", source, None, options)
    assert prepared
    path = suite_path and resolve(suite_path)
    rows = prepared.plan.source.read_with(context.engine, context.stores)
    if path and any(contains(root, path) for root in prepared.inventory.roots):
        raise inside_the_source("--write-suite", suite_path)
    if path and context.stores.at(path).stat(path):
        context.controls.confirm(f"{path} exists, and may have been edited by hand.")
    key = key_paths(rows.shape.columns, context.checks)
    profiler = Profiler(rows.shape.columns, key, context.checks.samples > 0)
    with context.step("verify", "Profiling the source"), rows.explaining_failures():
        found = scan(rows.frame(), rows.shape.columns, UNARRANGED, profiler)
    result = Profile(found.rows, found.profile, tuple(map(dotted, key)))
    context.reporter.show(result)
    if path:
        context.stores.at(path).write(path, suite_from_profile(result, source.rpartition("/")[2]).encode())
