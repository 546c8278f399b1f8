"""The user's own tests of a table's rows: a Great Expectations suite, and queries that must find nothing."""

from __future__ import annotations

from icelift.core.errors import DataDiffersError
from icelift.core.findings import Code, Finding, Severity, fault, warning
from icelift.core.results.verification import Expectation
from icelift.core.units import counted
from icelift.state.context import Context
from icelift.verification.expectations import run_suite
from icelift.verification.table_view import TableView
from icelift.verification.user_sql import run_rule


def has_gate(context: Context) -> bool:
    return bool(context.suite or context.checks.rules)


def pass_gate(context: Context, view: TableView, consequence: str = "") -> None:
    if not has_gate(context):
        return
    samples = context.checks.samples
    with context.step("verify", "Checking the expectations"), view.explaining_failures():
        results = [run_rule(view.rows(), rule, samples) for rule in context.checks.rules]
        results += run_suite(context.suite, view.rows(), samples=samples) if context.suite else ()
    context.reporter.show_all(Expectation, results)
    findings = [_describe(result) for result in results if not result.passed]
    context.reporter.add(*findings)
    if errors := [finding for finding in findings if finding.severity is Severity.ERROR]:
        raise DataDiffersError(f"{DataDiffersError.because(*errors)}{consequence}", errors)


def _describe(result: Expectation) -> Finding:
    subject = result.kind + (f" on column {result.column!r}" if result.column else "")
    if result.error:
        outcome = f"could not be run: {result.error.rstrip('.')}"
    elif result.unexpected:
        outcome = f"fails for {counted(result.unexpected, 'row')}"
        outcome += f", such as {result.samples[0]}" if result.samples else ""
    else:
        outcome = "fails" + (f": it found {result.observed}" if result.observed else "")
    kind = fault if result.error or result.severity == "critical" else warning
    return kind(Code.EXPECTATION, f"{subject} {outcome}.", column=result.column, count=result.unexpected)
