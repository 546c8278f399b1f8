"""What a cutover would do to those who use the tables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from icelift.api import running
from icelift.api.arguments import ImpactArguments, Location
from icelift.api.assessing import source_names
from icelift.api.estates import chosen_members
from icelift.core.controls import parse_controls
from icelift.core.errors import UsageError
from icelift.core.options import MigrationOptions, Options, parse_options, whole_number
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.state.context import Context


def impact(
    source: Location | Sequence[Location] | None = None, target: str | None = None, **arguments: Unpack[ImpactArguments]
) -> Report:
    """Show which jobs, views and types a cutover would change, for a table, a database or an estate."""
    from icelift.estate.assessment import Scope
    from icelift.estate.impact import Candidate, impact_of
    from icelift.estate.target_names import target_for

    def of_estate(context: Context) -> list[Candidate]:
        found, members = [], chosen_members(context, arguments)[1]
        theirs = [parse_controls(member.settings) for member in members]
        context.controls = replace(
            context.controls,
            workload=context.controls.workload or tuple(dict.fromkeys(path for one in theirs for path in one.workload)),
            dialect=context.controls.dialect or next((one.dialect for one in theirs if one.dialect), None),
        )
        for member in members:
            own = member.arguments_for("run") | dict(arguments)
            given = {key: own[key] for key in MigrationOptions.__annotations__.keys() & own.keys() - {"schema"}}
            found += [] if member.why_excluded else [Candidate(member.source, parse_options(given), member.target)]
        return found

    def work(context: Context, _: None, options: Options) -> None:
        if (source is None) == (arguments.get("estate") is None) or (target and source is None):
            raise UsageError("impact needs --source, with a table, a database or a prefix, or else an --estate.")
        if source is None:
            context.report.source, candidates = os.fspath(arguments["estate"]), of_estate(context)
        elif arguments.get("wave") is not None or arguments.get("only") is not None:
            raise UsageError("--wave and --only choose among the tables of an --estate. Leave them out.")
        else:
            context.report.source = ", ".join(names := source_names(source))
            tables = Scope(context, names).tables
            candidates = [Candidate(name, options, target and target_for(name, target)) for name in tables]
        if not candidates:
            raise UsageError("Every table of the estate is skipped, so there is none to look at.")
        parallel = whole_number(arguments.get("parallel") or 4, "--parallel", 1, 64)
        context.report.impact = impact_of(context, candidates, parallel, is_alone=len(candidates) == 1)

    return running.run("impact", None, None, arguments, work, ImpactArguments)
