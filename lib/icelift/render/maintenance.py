"""Health, maintenance, a policy, a change of layout and advice as lines of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.maintenance import GRADES, Advice, Difference, Measures, StepResult, TableHealth, Trial
from icelift.core.units import counted, format_size
from icelift.render.columns import aligned

LAYOUT_HEAD = ("", "partitioning", "order", "files", "files scanned", "bytes scanned")
_SIGNS = {"add": "+", "drop": "-"}


def sections(report: Report) -> Iterator[tuple[str, list[str]]]:
    if report.evolution:
        yield "Difference", list(map(_difference, report.evolution))
    for table in report.health or ():
        yield f"{table.table}: {table.grade}", list(_health(table, in_full=len(report.health or ()) == 1))
    for name in dict.fromkeys(result.table for result in report.maintenance or ()):
        yield name, [line for result in report.maintenance or () if result.table == name for line in _step(result)]
    if report.policy:
        yield f"Policy of {report.target}", list(aligned([(s.key, s.value, s.origin) for s in report.policy]))
    if report.advice:
        yield "Layouts, the best first", list(_layouts(report.advice))
        yield from [("To apply it", list(report.advice.commands))] if report.advice.commands else []


def outcome(report: Report) -> str | None:
    if report.health:
        counts = Counter(table.grade for table in report.health)
        return ", ".join(f"{counts[grade]:,} graded {grade}" for grade in reversed(GRADES) if counts[grade]) + "."
    if advice := report.advice:
        gain = advice.current.scanned.bytes / max(1, advice.trials[0].scanned.bytes)
        return (
            f"The queries would scan {gain:,.1f} times fewer bytes." if advice.commands else "Keep the present layout."
        )
    if report.command in ("evolve", "maintain") and not report.dry_run:
        done = sum(result.outcome == "done" for result in report.maintenance or ())
        if report.command == "evolve":
            return (
                f"{report.target} has been changed." if report.committed else f"{report.target} is as wanted already."
            )
        return f"Ran {counted(done, 'step')}." if done else "Nothing needed doing."
    return None


def _difference(change: Difference) -> str:
    if change.what in _SIGNS:
        return f"{_SIGNS[change.what]} {change.before or change.after}"
    return f"~ {change.what}: {change.before or 'not set'}  ->  {change.after}"


def _health(table: TableHealth, *, in_full: bool) -> Iterator[str]:
    if table.measures:
        rows = measure_rows(table.measures)
        yield from aligned(rows if in_full else rows[:1])
    for number, problem in enumerate(table.problems, 1):
        yield f"{number}. {problem.grade}, {problem.check}: {problem.message}"
        yield from [f"   {problem.command}"] if problem.command else []


def measure_rows(m: Measures) -> list[tuple[str, str]]:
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


def _step(result: StepResult) -> Iterator[str]:
    yield f"{result.step:<11}{result.seconds:6.1f} s  {'It failed.' if result.outcome == 'failed' else result.detail}"
    if change := change_of(result):
        yield " " * 21 + change


def change_of(result: StepResult) -> str:
    names = (name for name in result.before if name in result.after and result.outcome == "done")
    return ", ".join(_figure(name, result.before[name], result.after[name]) for name in names)


def _figure(name: str, before: int, after: int) -> str:
    shown = [format_size(value) if name == "bytes" else f"{value:,}" for value in (before, after)]
    return f"{name.replace('_', ' ')} {' -> '.join(shown)}"


def layout_row(label: str, trial: Trial) -> Sequence[str]:
    order = f"zorder({', '.join(trial.z_order_by)})" if trial.z_order_by else ", ".join(trial.sort_by)
    scanned = f"{trial.scanned.files:,}", format_size(trial.scanned.bytes)
    return label, ", ".join(trial.partition_by) or "none", order or "none", f"{trial.files:,}", *scanned


def _layouts(advice: Advice) -> Iterator[str]:
    trials = (layout_row(str(number), trial) for number, trial in enumerate(advice.trials, 1))
    yield from aligned([LAYOUT_HEAD, *trials, layout_row("now", advice.current)])
    yield (
        f"For {len(advice.queries):,} queries together, from a sample of {counted(advice.sample_rows, 'row')}, "
        f"with files of {format_size(advice.file_size)}."
    )
