"""`compare`: the one way in which a table is held against what it should hold, at each of the three levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from icelift.core.file_tables import total
from icelift.core.findings import Code, Finding, Severity, fault
from icelift.core.options import Level
from icelift.core.results.migration import Amount, Verification
from icelift.core.units import counted
from icelift.readers.source_rows import SourceRows
from icelift.verification.containment import find_missing_rows, sample_of
from icelift.verification.files import check_files
from icelift.verification.full import checksums, compare_checksums, scan_table, source_checksums, unequal
from icelift.verification.labels import partition_label
from icelift.verification.reconciler import Reconciler, ReconcileRequest, ReconcileResult
from icelift.verification.scan import Checksums
from icelift.verification.table_view import TableView
from icelift.verification.tolerances import judge

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SURVEYED = pa.schema([("path", pa.string()), ("size", pa.int64()), ("rows", pa.int64())])


@dataclass(frozen=True)
class SourceFiles:
    """The table should hold the rows of these files. With none and no count, only the table itself is checked."""

    sources: Sequence[SourceRows] = ()
    row_count: int | None = None  # of the whole table, if known
    exact: bool = True  # or it may hold other rows too
    request: ReconcileRequest | None = (
        None  # makes it a reconciliation, which profiles the columns and explains what differs
    )


@dataclass(frozen=True)
class KnownRows:
    """The table's files were written from rows whose checksums can be had."""

    checksums: Callable[[], Checksums]  # called only at the level `full`, once the files have passed
    row_count: int | None = None
    found_in: DataFrame | None = None  # the rows that must have those checksums, unless they are all of the table's
    describe: Callable[[str], str] | None = None  # words a difference, given its partition's label


@dataclass(frozen=True)
class WrittenBack:
    """Files that were written from the table. Its own are not audited: wrong bounds must not bar the way back."""

    checksums: Checksums
    table_checksums: Checksums
    files: int


class Verdict(NamedTuple):
    """What a comparison found. The table has passed if there are no differences."""

    verification: Verification
    differences: list[Finding]
    notes: Sequence[Finding] = ()
    outcome: ReconcileResult | None = None

    def with_differences(self, *more: Finding) -> Verdict:
        differences = [*self.differences, *more]
        return self._replace(verification=replace(self.verification, passed=not differences), differences=differences)


def compare(view: TableView, expected: SourceFiles | KnownRows | WrittenBack, level: Level = "full") -> Verdict:
    """Every level checks the table's files. `full` adds the checksums, the audit of the bounds, and the probes."""
    if isinstance(expected, WrittenBack):
        return _compare_written_back(view, expected)
    sources = expected.sources if isinstance(expected, SourceFiles) else ()
    surveyed = [source.files.select(_SURVEYED.names) for source in sources]
    checked = check_files(view, pa.concat_tables([_SURVEYED.empty_table(), *surveyed]))
    verdict = Verdict(Verification(level, passed=True, files_checked=checked.files), [])
    if checked.findings:
        return verdict.with_differences(*checked.findings)  # reading would only fail on the same files

    view = replace(view, size=Amount(checked.files, rows=checked.rows or 0), has_orc=checked.has_orc)
    if isinstance(expected, KnownRows):
        verdict = _count_rows(view, verdict, checked.rows, expected.row_count)
        return _compare_known_rows(view, verdict, expected) if level == "full" and not verdict.differences else verdict
    verdict = _compare_sources(view, verdict, expected, level)
    if verdict.outcome and level == "full":
        return verdict  # its scans have counted the rows, and some may be left out or allowed to differ
    return _count_rows(view, verdict, checked.rows, expected.row_count)


def _compare_sources(view: TableView, verdict: Verdict, expected: SourceFiles, level: Level) -> Verdict:
    sources = [sample_of(source) for source in expected.sources] if level == "sample" else expected.sources
    if level != "metadata":
        readers = sorted({reader for source in sources for reader in source.readers})
        rows = sum(total(source.files, "rows") for source in sources)
        verdict = _with_figures(verdict, source_readers=tuple(readers), rows_compared=rows)

    if expected.request and expected.exact:
        verdict = _reconcile(view, verdict, expected.sources, expected.request, level)
    elif level == "full" and expected.exact:
        verdict = _compare_every_row(view, verdict, sources)
    elif level == "full":
        scan = scan_table(view)
        verdict = _with_figures(verdict, probes=scan.probes).with_differences(*scan.findings)

    if level == "sample" or (level == "full" and not expected.exact):
        for source in sources:
            verdict = verdict.with_differences(*find_missing_rows(view, source))
    return verdict


def _reconcile(
    view: TableView, verdict: Verdict, sources: Sequence[SourceRows], request: ReconcileRequest, level: Level
) -> Verdict:
    outcome = Reconciler(view, sources, request).run(compares_rows=level == "full")
    judged = [*judge(outcome.reconciliation, request.checks), *outcome.faults]
    errors = [finding for finding in judged if finding.severity is Severity.ERROR]
    notes = [*outcome.notes, *(finding for finding in judged if finding not in errors)]
    if level == "full":
        verdict = _with_figures(
            verdict,
            source_readers=tuple(sorted(outcome.readers)),
            rows_compared=outcome.reconciliation.source_rows or 0,
            partitions_compared=len(outcome.sighting.source),
            probes=outcome.probes,
        )
    return verdict._replace(notes=notes, outcome=outcome).with_differences(*errors)


def _compare_every_row(view: TableView, verdict: Verdict, sources: Sequence[SourceRows]) -> Verdict:
    expected, readers, notes = source_checksums(view, sources)
    listed, read = verdict.verification.rows_compared, _rows_in(expected)
    if read != listed:
        message = f"The source's footers count {listed:,} rows, but {read:,} were read."
        verdict = verdict.with_differences(fault(Code.ROWS_DIFFER, message))
    scan = scan_table(view)
    verdict = _with_figures(
        verdict, source_readers=tuple(sorted(readers)), partitions_compared=len(expected), probes=scan.probes
    )
    differences = compare_checksums(view, expected, scan.checksums)
    return verdict._replace(notes=notes).with_differences(*differences, *scan.findings)


def _compare_known_rows(view: TableView, verdict: Verdict, known: KnownRows) -> Verdict:
    with view.explaining_failures():
        expected, scan = known.checksums(), scan_table(view)
        found = scan.checksums if known.found_in is None else checksums(view, known.found_in)
    if known.describe:
        labels = (partition_label(view.arrangement, key) for key in unequal(expected, found))
        differences = [fault(Code.ROWS_DIFFER, known.describe(label)) for label in labels]
    else:
        differences = list(compare_checksums(view, expected, found))
    verdict = _with_figures(
        verdict, rows_compared=_rows_in(expected), partitions_compared=len(expected), probes=scan.probes
    )
    return verdict.with_differences(*differences, *scan.findings)


def _compare_written_back(view: TableView, written: WrittenBack) -> Verdict:
    expected = written.table_checksums
    verdict = Verdict(Verification("full", True, written.files, _rows_in(expected), len(expected)), [])
    return verdict.with_differences(*compare_checksums(view, written.checksums, expected))


def _count_rows(view: TableView, verdict: Verdict, in_manifests: int | None, expected: int | None) -> Verdict:
    """The manifests do not know how many rows a table with delete files has."""
    if expected is None or verdict.differences:
        return verdict
    with view.explaining_failures():
        rows = view.rows().count() if in_manifests is None else in_manifests
    if rows == expected:
        return verdict
    message = f"The source has {counted(expected, 'row')} and the table has {rows:,}."
    return verdict.with_differences(fault(Code.ROWS_DIFFER, message))


def _with_figures(verdict: Verdict, **figures: Any) -> Verdict:
    return verdict._replace(verification=replace(verdict.verification, **figures))


def _rows_in(sums: Checksums) -> int:
    return sum(rows for rows, *_ in sums.values())
