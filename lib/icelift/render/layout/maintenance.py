"""Health, maintenance, a policy, a change of layout and advice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.maintenance import (
    GRADES,
    Advice,
    Difference,
    Measures,
    Problem,
    StepResult,
    TableHealth,
    Trial,
)
from icelift.core.units import counted, format_size
from icelift.render.document import Block, Cell, Chart, Facts, Row, Section, Table, Text, row
from icelift.render.layout.blocks import badge, code, decimal, number, size, sizes_chart, tally, tally_chart

_SIGNS = {"add": "+", "drop": "-"}
_STEP_HEAD = ("step", "outcome", "seconds", "detail", "change")


def sections(report: Report) -> Iterator[Section]:
    differences = list(map(_difference, report.evolution or ()))
    yield Section([Table(("what", "before", "after"), differences, title="Difference")])
    yield from _health(report.health or ())
    yield from _steps(report.maintenance or ())
    settings = [row(setting.key, setting.value, setting.origin) for setting in report.policy or ()]
    yield Section([Table(("setting", "value", "from"), settings, title=f"Policy of {report.target}", detail_head=True)])
    if report.advice:
        yield from _advice(report.advice)


def outcome(report: Report) -> str | None:
    if report.health:
        counts = Counter(table.grade for table in report.health)
        return tally((f"graded {grade}", counts[grade]) for grade in reversed(GRADES))
    if advice := report.advice:
        if not advice.commands:
            return "Keep the present layout."
        gain = advice.current.scanned.bytes / max(1, advice.trials[0].scanned.bytes)
        return f"The queries would scan {gain:,.1f} times fewer bytes."
    if report.dry_run:
        return None
    if report.command == "evolve":
        return f"{report.target} has been changed." if report.committed else f"{report.target} is as wanted already."
    if report.command == "maintain":
        done = sum(result.outcome == "done" for result in report.maintenance or ())
        return f"Ran {counted(done, 'step')}." if done else "Nothing needed doing."
    return None


def _difference(change: Difference) -> Row:
    if change.what in _SIGNS:
        line = f"{_SIGNS[change.what]} {change.before or change.after}"
    else:
        line = f"~ {change.what}: {change.before or 'not set'}  ->  {change.after}"
    return row(change.what, change.before or "", change.after or "", lines=[line])


def _health(tables: Sequence[TableHealth]) -> Iterator[Section]:
    if len(tables) == 1:
        yield _table_health(tables[0], anchor=None)
        return
    anchored = [(table, f"health-{index}") for index, table in enumerate(tables)]
    head = ("table", "grade", "mend first", "files", "size", "median file", "snapshots")
    overview = (
        sizes_chart(table.measures.size_histogram for table in tables if table.measures),
        tally_chart("Tables by problem", ((one.check, one.grade) for table in tables for one in table.problems)),
        Table(head, [_health_row(table, anchor) for table, anchor in anchored], title="Health"),
    )
    yield Section(overview, detail=True)
    yield from (_table_health(table, anchor) for table, anchor in anchored)


def _health_row(table: TableHealth, anchor: str) -> Row:
    figures = [number(None)] * 4
    if m := table.measures:
        figures = [number(m.data_files), size(m.bytes), size(m.median_size), number(m.snapshots)]
    first = table.problems[0].check if table.problems else ""
    return row(Cell(table.table, anchor=anchor), badge(table.grade), first, *figures)


def _table_health(table: TableHealth, anchor: str | None) -> Section:
    blocks: list[Block] = []
    if table.measures:
        blocks.append(Facts(_measures(table.measures), most=1 if anchor else None))
        blocks.append(sizes_chart([table.measures.size_histogram]))
    problems = [_problem(order, problem) for order, problem in enumerate(table.problems, 1)]
    blocks.append(Table(("to mend", "grade", "check", "problem", "command"), problems))
    return Section(blocks, title=table.table, badge=badge(table.grade), anchor=anchor)


def _problem(order: int, problem: Problem) -> Row:
    lines = [f"{order}. {problem.grade}, {problem.check}: {problem.message}"]
    if problem.command:
        lines.append(f"   {problem.command}")
    return row(number(order), badge(problem.grade), problem.check, problem.message, code(problem.command), lines=lines)


def _measures(m: Measures) -> list[tuple[str, str]]:
    sizes = {"mean": m.mean_size, "median": m.median_size, "p95": m.p95_size}
    data = counted(m.data_files, "file"), format_size(m.bytes), counted(m.rows, "row")
    layout = {"small": m.small_files, "oversized": m.large_files, "of an old spec": m.old_spec_files}
    rows = [
        ("Data", ", ".join((*data, counted(m.partitions, "partition")))),
        ("File sizes", ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())),
        ("Layout", ", ".join(f"{n:,} {name}" for name, n in (layout | {"unsorted": m.unsorted_files}).items())),
        ("Borrowed", counted(m.borrowed_files, "file")),
        ("Delete files", f"{m.position_delete_files:,} by position, {m.equality_delete_files:,} by equality"),
        ("Snapshots", f"{m.snapshots:,}{f', since {m.oldest_snapshot}' if m.oldest_snapshot else ''}"),
        ("Manifests", f"{m.manifests:,}"),
        ("No bounds", counted(m.files_without_bounds, "file")),
        ("Statistics", "yes" if m.has_statistics else "none"),
    ]
    if m.orphan_files is not None:
        rows.append(("Orphans", f"{counted(m.orphan_files, 'file')}, {format_size(m.orphan_bytes or 0)}"))
    if m.missing_files is not None:
        rows.append(("Missing", counted(m.missing_files, "file")))
    return rows


def _steps(results: Sequence[StepResult]) -> Iterator[Section]:
    by_table: dict[str, list[Row]] = {}
    for result in results:
        by_table.setdefault(result.table, []).append(_step(result))
    anchors = {name: f"steps-{index}" for index, name in enumerate(by_table)} if len(by_table) > 1 else {}
    if anchors:
        rows = [row(Cell(name, anchor=anchors[name]), *step.cells) for name in by_table for step in by_table[name]]
        yield Section([Table(("table", *_STEP_HEAD), rows, title="Maintenance")], detail=True)
    for name, steps in by_table.items():
        yield Section([Table(_STEP_HEAD, steps)], title=name, anchor=anchors.get(name))


def _step(result: StepResult) -> Row:
    measured = [name for name in result.before if name in result.after and result.outcome == "done"]
    change = ", ".join(_figure(name, result.before[name], result.after[name]) for name in measured)
    told = "It failed." if result.outcome == "failed" else result.detail
    lines = [f"{result.step:<11}{result.seconds:6.1f} s  {told}"]
    if change:
        lines.append(" " * 21 + change)
    return row(result.step, badge(result.outcome), decimal(result.seconds), result.detail, change, lines=lines)


def _figure(name: str, before: int, after: int) -> str:
    shown = [format_size(value) if name == "bytes" else f"{value:,}" for value in (before, after)]
    return f"{name.replace('_', ' ')} {' -> '.join(shown)}"


def _advice(advice: Advice) -> Iterator[Section]:
    trials = [*((str(rank), trial) for rank, trial in enumerate(advice.trials, 1)), ("now", advice.current)]
    head = ("", "partitioning", "order", "files", "files scanned", "bytes scanned")
    method = (
        f"For {len(advice.queries):,} queries together, from a sample of {counted(advice.sample_rows, 'row')}, "
        f"with files of {format_size(advice.file_size)}."
    )
    blocks = (
        Chart([(label, size(trial.scanned.bytes)) for label, trial in trials], title="Bytes scanned"),
        Table(head, [_trial(label, trial) for label, trial in trials]),
        Text([method]),
    )
    yield Section(blocks, title="Layouts, the best first")
    yield Section([Text(advice.commands, title="To apply it", is_code=True)])


def _trial(label: str, trial: Trial) -> Row:
    order = f"zorder({', '.join(trial.z_order_by)})" if trial.z_order_by else ", ".join(trial.sort_by)
    figures = number(trial.files), number(trial.scanned.files), size(trial.scanned.bytes)
    return row(label, ", ".join(trial.partition_by) or "none", order or "none", *figures)
