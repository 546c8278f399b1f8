"""The readable form of a report. Names and values are printed as text, never as markup or control codes."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from icelift.core.findings import Code, Severity
from icelift.core.quoting import printable
from icelift.core.report import Amount, PlanSummary, Report, Step, TableStatus, Verification, WayBack
from icelift.core.results.shadow import ShadowStatus, Stage
from icelift.core.units import counted, format_size
from icelift.render import aws, estate, impact, maintenance, verification
from icelift.render.messages import PASTED, shortened

_STYLES = {Severity.INFO: "cyan", Severity.WARNING: "yellow", Severity.ERROR: "red"}
# What may be pasted: a flag with its value as a shell takes it, and a quoted name or value of SQL.
_WORD = re.compile(rf"(?:{PASTED}|\S)+")
_LABEL_WIDTH = 13
_MAX_FINDINGS = 40
_MAX_WIDTH = 120
_RUNS_SHOWN = 7

Row = tuple[str, str]


def print_summary(report: Report) -> None:
    document = aws.document_of(report)  # it alone goes to standard output, for a pipe
    console = Console(highlight=False, soft_wrap=True, stderr=document is not None)
    if document is not None:
        print(json.dumps(document, indent=2))
    if report.plan and report.command in ("plan", "demo"):
        _heading(console, "Schema")
        width = max(len(column.name) for column in report.plan.schema)
        for column in report.plan.schema:
            console.print(_text(f"  {column.name:{width}}  {column.type}{' not null' if column.required else ''}"))
    _print_findings(console, report)
    for title, lines in (
        section for part in (verification, maintenance, estate, impact, aws) for section in part.sections(report)
    ):
        _heading(console, title)
        for line in lines:
            console.print(_text(f"  {line}"))
    parts = (
        report.plan,
        report.verification,
        report.table,
        report.cutover,
        report.rollback,
        report.shadow,
        report.branch,
    )
    if any(parts) or (report.committed and (report.metadata_location or report.rollback)):
        _heading(console, "Plan" if report.command == "plan" or report.dry_run else "Result")
        for label, value in result_rows(report):
            console.print(_text(f"  {label:{_LABEL_WIDTH}}", "dim") + _text(value))
    if report.error:
        print_error(report.error)
    elif outcome := outcome_of(report):
        console.print(Text("\n") + _text(outcome, "bold green"))
    if report.command == "demo" and report.metadata_location:
        _heading(console, "Query it, with this Python")
        for line in _query_lines(report.metadata_location):
            console.print(_text(line))


def print_error(message: str) -> None:
    Console(stderr=True, highlight=False, soft_wrap=True).print(
        Text("\nerror: ", "bold red").append(_text(message, "not bold default"))
    )


def _text(content: str, style: str = "") -> Text:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return Text(printable(content).encode(encoding, "backslashreplace").decode(encoding), style)


def _heading(console: Console, title: str) -> None:
    console.print(Text("\n") + _text(title, "bold"))


def _print_findings(console: Console, report: Report) -> None:
    findings = [f for f in report.findings if not (report.error or "").startswith(printable(f.message))]
    findings.sort(key=lambda finding: -list(Severity).index(finding.severity))
    if findings:
        _heading(console, "Findings")
    for finding in findings[:_MAX_FINDINGS]:
        console.print(_text(f"  {finding.severity}: {finding.code}", _STYLES[finding.severity]))
        for line in _wrapped(shortened(finding.message, report.source), min(console.width, _MAX_WIDTH) - 4):
            console.print(_text(f"    {line}"))
    if (rest := len(findings) - _MAX_FINDINGS) > 0:
        console.print(f"  and {rest:,} more, which --report FILE lists")


def _wrapped(message: str, width: int) -> list[str]:
    """A break inside quotes would become part of the value."""
    lines: list[str] = []
    for word in _WORD.findall(printable(message)):
        if lines and len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def result_rows(report: Report) -> Iterator[Row]:
    for source in report.table.sources if report.table else filter(None, [report.source]):
        yield "Source", source
    if report.target:
        yield "Target", report.target
    if report.plan:
        yield from _plan_rows(report.plan, explain=report.command == "plan")
    if report.table:
        yield from _status_rows(report.table)
    if report.shadow:
        yield from _shadow_rows(report.shadow, in_full=report.command == "status")
    if report.branch:
        yield "Branch", f"{report.branch.name}, {report.branch.state}"
    if (switch := report.cutover) and not report.shadow:
        paused = "" if switch.pause_seconds is None else f"; writers paused for {switch.pause_seconds:.1f} s"
        yield "Cutover", f"to {switch.table}, by {switch.method}{f', at {switch.at}' if switch.at else ''}{paused}"
        if switch.consumers:
            yield "Consumers", switch.consumers
    if back := report.rollback:
        yield "Rollback", _way_back(back)
    if report.deleted:
        yield "Delete", f"{counted(report.deleted.files, 'file')}, {format_size(report.deleted.bytes)}"
    if athena := report.athena:
        yield "Athena", aws.athena_line(athena)
    if report.verification:
        yield "Verification", _verification(report.verification)
    if report.expectations:
        yield (
            "Expectations",
            f"{sum(result.passed for result in report.expectations):,} of {len(report.expectations):,} met",
        )
    if lag := report.lag:
        behind = lag.new_files or lag.changed_files or lag.removed_files
        yield "Lag", f"{lag} ({format_size(lag.new_bytes)} new)" if behind else "none"
    if report.metadata_location:
        yield "Metadata", report.metadata_location


def _plan_rows(plan: PlanSummary, *, explain: bool) -> Iterator[Row]:
    yield "Strategy", f"{plan.strategy}, because {plan.reason}" if explain else plan.strategy
    if plan.source_version is not None:
        yield "Version", str(plan.source_version)
    yield "Partitioning", ", ".join(plan.partition_by) or "none"
    if plan.sort_by:
        yield "Order", ", ".join(plan.sort_by)
    yield "Register", _amount(plan.register)
    yield "Rewrite", _amount(plan.rewrite)
    if plan.remove.files:
        yield "Remove", _amount(plan.remove)
    if plan.rebuilt_partitions:
        again = f"{counted(plan.reread.files, 'unchanged file')} ({format_size(plan.reread.bytes)})"
        yield "Rebuild", f"{counted(plan.rebuilt_partitions, 'partition')}, which reads {again} again"
    yield "Skip", counted(plan.skip.files, "file")


def _status_rows(table: TableStatus) -> Iterator[Row]:
    yield "Phase", f"{table.phase}, by {table.strategy}"
    if table.phase != "finalized":
        yield "Registered", _amount(table.registered)
        yield "Rewritten", _amount(table.rewritten)
    cover = "in full" if table.fully_verified else "in part: some runs used a level below full"
    cover = "not as it is now: rows have been written since" if table.changed_since_verified else cover
    last = table.last_verification
    yield "Verified", cover + (f"; last at {last.at} ({last.verification})" if last else "")
    for index, step in enumerate(table.history):
        yield "" if index else "History", f"{step.at}  {step.command} by {step.by}{_step_work(step)}"


def _shadow_rows(shadow: ShadowStatus, *, in_full: bool) -> Iterator[Row]:
    yield "Shadow", f"{shadow.phase} since {shadow.since}{'' if shadow.sync else ', with sync off'}"
    if shadow.view:
        yield "View", shadow.view
    if shadow.trino_view:
        yield "Trino view", shadow.trino_view
    for index, move in enumerate(shadow.moves if in_full else ()):
        forced = f", forced though {'; '.join(move.forced_past)}" if move.forced_past else ""
        yield "" if index else "Moves", f"{move.at}  to {move.to} by {move.by}{forced}"
    for index, run in enumerate(shadow.reconciliations[-(_RUNS_SHOWN if in_full else 1) :]):
        differing = f", {counted(run.differing_rows, 'row')} differing" if run.differing_rows else ""
        yield (
            "" if index else "Reconciled",
            f"{run.at}  {'clean' if run.clean else 'NOT CLEAN'}{'' if run.whole else ', in part'}{differing}",
        )
    if shadow.phase != Stage.RETIRED:
        for index, lack in enumerate(shadow.gate or ["open: shadow advance can take the next step"]):
            yield "" if index else "Gate", lack


def _step_work(step: Step) -> str:
    if step.verification is None:
        return ""
    removed = f", {step.removed_files:,} removed" if step.removed_files else ""
    return f": {counted(step.files, 'file')}, {counted(step.rows, 'row')}{removed}, verified ({step.verification})"


def _way_back(back: WayBack) -> str:
    rows = counted(back.rows, "row")
    return {
        "drop": "drop the table",
        "take-back": f"take out the {rows} that icelift added",
        "restore": "no changes to write back",
        "discard": "discard the changes since the cutover",
        "write-back": f"write {rows} in {counted(back.partitions, 'partition')} back to {back.location}",
    }.get(back.action, "done before" + (f", to {back.location}" if back.location else ""))


def _amount(amount: Amount) -> str:
    sizes = f", {format_size(amount.bytes)}, {counted(amount.rows, 'row')}" if amount.files else ""
    return counted(amount.files, "file") + sizes


def _verification(done: Verification) -> str:
    parts = [f"{counted(done.files_checked, 'file')} checked"]
    if done.rows_compared:
        partitions = f" in {counted(done.partitions_compared, 'partition')}" if done.partitions_compared > 1 else ""
        parts.append(f"{counted(done.rows_compared, 'row')} compared{partitions}")
    if done.probes:
        parts.append(counted(done.probes, "filtered probe"))
    return f"{done.level}, {'passed' if done.passed else 'FAILED'}: {', '.join(parts)}"


def outcome_of(report: Report) -> str | None:
    return (
        aws.outcome(report)
        or impact.outcome(report)
        or estate.outcome(report)
        or maintenance.outcome(report)
        or _outcome(report)
    )


def _outcome(report: Report) -> str | None:
    if report.command == "register":
        return f"{report.target} is now the table's only entry." if report.committed else "Nothing was moved."
    if report.command == "uniform":
        return (
            "UniForm is on, and Iceberg readers see the table's rows."
            if report.verification
            else "Nothing was changed."
        )
    if report.dry_run:
        return "This was a dry run. Nothing was changed."
    if report.branch:
        return f"The branch {'has passed' if report.command == 'wap check' else f'is {report.branch.state}'}."
    if report.command == "shadow repair":
        return "Repaired. Run shadow reconcile for the history." if report.committed else "Nothing needed a repair."
    if report.shadow and report.command not in ("shadow reconcile", "status"):
        return f"{report.target} is in the {report.shadow.phase} phase."
    if report.command in ("cutover", "migrate"):
        return f"{report.target} is the Iceberg table of record. rollback goes back, and finalize ends that."
    if report.command == "rollback":
        return "Rolled back."
    if report.command == "finalize":
        return f"{report.target} is final, and owns its files."
    if report.committed:
        return f"Published {report.target} in {sum(report.seconds.values()):.1f} s."
    if report.command == "plan":
        return "Nothing was written."
    if any(finding.code is Code.WITHIN_TOLERANCE for finding in report.findings):
        return f"{report.target} differs from its source by no more than you allow."
    if report.command == "shadow reconcile" and not report.reconciliation:
        return f"The files of {report.target} are sound."
    if report.command in ("verify", "shadow reconcile"):
        partial = any(finding.code is Code.CONTAINMENT_ONLY for finding in report.findings)
        return f"{report.target} {'holds the rows that could be compared' if partial else 'matches its source'}."
    return f"{report.target} is up to date. Nothing was committed." if report.plan else None


def _query_lines(metadata_location: str) -> Iterator[str]:
    yield "from pyiceberg.table import StaticTable"
    yield f"table = StaticTable.from_metadata({metadata_location!r})"
    yield "print(table.scan(row_filter=\"day = '2026-03-03'\").to_pandas())"
