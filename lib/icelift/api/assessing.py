"""Assessing many tables."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from icelift.api import running
from icelift.api.arguments import (
    AssessArguments,
    Location,
    Settings,
)
from icelift.core.errors import IceliftError, UsageError
from icelift.core.locations import contains, join, resolve
from icelift.core.options import is_on, whole_number
from icelift.core.report import Report
from icelift.core.results.estate import Assessment, TableAssessment

if TYPE_CHECKING:
    from icelift.state.context import Context


def assess(
    source: Location | Sequence[Location], target: str | None = None, **arguments: Unpack[AssessArguments]
) -> Report:
    """Class and price every table of a catalog, a database or a prefix, and write an estate file and an HTML report."""
    from icelift.aws.arns import Arn, parse_arn
    from icelift.estate import assessment
    from icelift.estate.draft import draft_estate
    from icelift.estate.inspection import inspect_table

    def table_bucket() -> Arn | None:
        given = arguments.get("table_bucket")
        return None if given is None else parse_arn(given, "table bucket", "--table-bucket")

    def inspect(name: str) -> TableAssessment:
        found: list[TableAssessment] = []

        def alone(own: Context, *_: object) -> None:
            found.append(inspect_table(own, name, table_bucket(), quick=is_on(arguments, "quick")))

        try:
            running.run("assess", None, None, _settings(arguments), alone)
        except IceliftError as error:
            return TableAssessment(name, "unknown", error=str(error))
        return found[0]

    def work(context: Context, *__: object) -> None:
        quick, _ = is_on(arguments, "quick"), table_bucket()
        names = source_names(source)
        folder, report = resolve(arguments.get("out") or "icelift-assessment"), context.report
        estate, html, storage = join(folder, "estate.yaml"), join(folder, "assessment.html"), context.stores.at(folder)
        if storage.stat(estate):
            context.controls.confirm(f"This replaces {estate}, which you may have edited. --out names another folder.")
        scope = assessment.Scope(context, names)
        _check_outside(folder, scope.tables)
        parallel = whole_number(arguments.get("parallel") or 4, "--parallel", 1, 64)
        with context.step("plan", "Assessing"):
            report.assessment = Assessment(assessment.assess(context, scope, target, inspect, parallel), quick)
        report.source = ", ".join(names)
        report.source_folders = [root for table in report.assessment.tables for root in table.folders]
        _check_outside(folder, report.source_folders)
        storage.write(estate, draft_estate(report.assessment.tables, target).encode())
        report.assessment = replace(report.assessment, estate_file=estate, html_file=html)
        storage.write(html, report.to_html().encode(errors="replace"))

    return running.run("assess", None, None, arguments, work, AssessArguments)


def source_names(source: Location | Sequence[Location]) -> list[str]:
    typed = [source] if isinstance(source, str | os.PathLike) else source
    return [part.strip() for one in typed for part in (one.split(",") if isinstance(one, str) else [os.fspath(one)])]


def _settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {key: arguments[key] for key in Settings.__annotations__.keys() & arguments.keys() - {"progress"}}


def _check_outside(folder: str, tables: Sequence[str]) -> None:
    if table := next((table for table in tables if contains(table, folder)), None):
        raise UsageError(f"--out {folder} is inside {table}, where icelift never writes. Choose another folder.")
