"""Trying layouts on a sample of a table, and recommending one. The table itself is only read."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

from icelift.core.clauses import Term
from icelift.core.columns import Path, fold, scalars
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import total
from icelift.core.findings import Code, fault, note
from icelift.core.iceberg_types import from_schema
from icelift.core.options import Options
from icelift.core.results.maintenance import Advice, Scanned, Trial
from icelift.core.units import KB, counted, format_size
from icelift.maintenance.actions import explaining_rewrite
from icelift.maintenance.advice.candidates import CandidateLayout, candidates, filtered_columns, terms_to_count
from icelift.maintenance.advice.queries import QueryReader, WorkloadQuery
from icelift.maintenance.advice.trials import TrialSample, planned_files, trial_of, try_layout
from icelift.maintenance.entries import data_files
from icelift.maintenance.scratch_table import ScratchTables, scratch_tables
from icelift.maintenance.table import MaintainedTable
from icelift.migration.ledger_comparison import view_of
from icelift.planning.partitioning import arrangement_of
from icelift.spark import frames, sql

_FEWEST_FILES = 64  # with fewer, no layout lets a query skip much
_SMALLEST_FILE = 4 * KB
_SAMPLED_FILES = 2000
_OPEN_COST = 1 / 128  # of a file of the target size, as Iceberg's 4 MB is of 512 MB
_WORTH_A_REWRITE = 0.8


def advise(subject: MaintainedTable, text: str, dialects: Sequence[str], sample_rows: int) -> None:
    context, metadata, files = subject.context, subject.metadata, data_files(subject.entries)
    queries = _queries(subject, text, dialects)
    scans = [scan for query in queries for scan in query.scans]
    if not (used := filtered_columns(scans)):
        raise UsageError(
            f"--queries: no query compares a column of {subject} with a constant, so no layout can help. "
            "Put values in place of parameters."
        )
    if not total(files, "rows"):
        raise RefusedError.because(fault(Code.NO_DATA, f"{subject} has no rows to try a layout on. Load some first."))
    present = arrangement_of(metadata, from_schema(metadata.schema()), Options())
    now = CandidateLayout(tuple(bound.term for bound in present.partition if bound.term.transform != "void"))
    with context.step("plan", "Planning the queries on the table as it is"):
        table = context.open_metadata(subject.table.metadata_location)
        planned = (planned_files(table, query) for query in queries)
        by_query = [Scanned(len(found), sum(file.file_size_in_bytes for file in found)) for found in planned]
    current, trials = trial_of(present, files.num_rows, by_query), []
    with scratch_tables(subject) as private, explaining_rewrite():
        with context.step("stage", "Taking a sample"):
            sample = _sample(subject, private, [*used, *(term.path for term in now.partition_by)], sample_rows)
            distinct = _distinct(sample, used)
        count = math.ceil(sample.table_bytes / sample.file_size)
        layouts = candidates(scans, dict(scalars(sample.columns)), distinct, count, now)
        for number, layout in enumerate(layouts, 1):
            with context.step("stage", f"Trying layout {number} of {len(layouts)}"):
                trials.append(try_layout(context, private.folder, sample, layout, queries))

    def cost(trial: Trial) -> float:
        return trial.scanned.bytes + trial.scanned.files * sample.file_size * _OPEN_COST

    trials.sort(key=cost)
    commands = _commands(subject, trials[0], sample) if cost(trials[0]) < _WORTH_A_REWRITE * cost(current) else ()
    texts = tuple(query.text for query in queries)
    context.reporter.show(Advice(texts, sample.count, sample.file_size, current, tuple(trials), commands))


def _queries(subject: MaintainedTable, text: str, dialects: Sequence[str]) -> list[WorkloadQuery]:
    """Queries from before a migration name its source."""
    names = [subject.target.identifier[-2:]]
    names += (
        tuple(tracked.source.split(".")[-2:])
        for tracked in (subject.state.sources if subject.state else ())
        if tracked.declared
    )
    reader = QueryReader(
        frozenset(fold(name[-1]) for name in names),
        frozenset(fold(name[0]) for name in names),
        from_schema(subject.metadata.schema()),
        dialects,
        datetime.now(UTC).replace(tzinfo=None),
    )
    queries, findings = reader.read(text)
    subject.context.reporter.add(*findings)
    if not queries:
        raise UsageError(
            f"--queries: no query reads {subject}. Name it {'.'.join(names[0])} or {{table}}, end each query with a "
            "semicolon, and check --dialect."
        )
    return queries


def _sample(subject: MaintainedTable, private: ScratchTables, paths: Sequence[Path], wanted: int) -> TrialSample:
    """Of the columns that matter, and in a large table from files that are spread evenly over its partitions."""
    files, context = (
        data_files(subject.entries).sort_by([("partition", "ascending"), ("path", "ascending")]),
        subject.context,
    )
    chosen = files.take(pa.array(range(0, files.num_rows, math.ceil(files.num_rows / _SAMPLED_FILES))))
    view = view_of(context, private.table_of(private.manifests_of(chosen)))
    columns = tuple(column for column in view.columns if column.name in {path[0] for path in paths})
    rows = view.rows().selectExpr(*(sql.name(column.name) for column in columns))
    rows = frames.kept(rows.sample(min(1.0, wanted / max(1, total(chosen, "rows"))), seed=0), context.engine.cleanup)
    size, target = total(files, "size"), subject.policy.target_file_size
    if size < _FEWEST_FILES * target and "target_file_size" not in subject.asked.settings:
        smaller = max(_SMALLEST_FILE, 1 << max(0, (size // _FEWEST_FILES).bit_length() - 1))
        message = (
            f"At {format_size(target)} a file, {subject} is {counted(math.ceil(size / target), 'file')}, and a query "
            f"can skip little. The trials assume {format_size(smaller)}. --target-file-size sets another."
        )
        context.reporter.add(note(Code.SMALL_TABLE, message))
        target = smaller
    return TrialSample(rows, max(1, rows.count()), columns, size, target)


def _distinct(sample: TrialSample, paths: Sequence[Path]) -> dict[Term, int]:
    columns = dict(scalars(sample.columns))
    terms = [term for path in paths for term in terms_to_count(path, columns[path])]
    counts = (f"approx_count_distinct({sql.transformed(term, columns[term.path])})" for term in terms)
    return dict(zip(terms, sample.rows.selectExpr(*counts).collect()[0], strict=True))


def _commands(subject: MaintainedTable, best: Trial, sample: TrialSample) -> tuple[str, ...]:
    flags = ["--partition-by", ", ".join(best.partition_by) or "none", "--sort-by", ", ".join(best.sort_by) or "none"]
    if sample.file_size != subject.policy.target_file_size or "target_file_size" in subject.asked.settings:
        flags += ["--target-file-size", str(sample.file_size)]
    ordering = ["--z-order-by", ", ".join(best.z_order_by)] if best.z_order_by else []
    if ordering:
        value = ordering[1] if re.fullmatch(r"[\w., ]+", ordering[1]) else json.dumps(ordering[1])
        message = f"Iceberg cannot store a z-order. To keep it, put `z-order-by: {value}` in the table's policy."
        subject.context.reporter.add(note(Code.NOT_CARRIED_OVER, message))
    return subject.command("evolve", *flags), subject.command("maintain", *ordering)
