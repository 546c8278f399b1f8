"""Comparing a table with source files at one of the three levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from icelift.core.file_tables import total
from icelift.core.findings import Code, Finding, Severity, fault
from icelift.core.options import Level
from icelift.core.report import Amount, Verification
from icelift.core.units import counted
from icelift.readers.source_rows import SourceRows
from icelift.verification.containment import find_missing_rows, sample_of
from icelift.verification.files import check_files
from icelift.verification.full import compare_checksums, scan_table, source_checksums
from icelift.verification.reconciler import Outcome, Reconciler, Request
from icelift.verification.scan import Checksums
from icelift.verification.table_view import TableView
from icelift.verification.tolerances import judge

_SURVEYED = pa.schema([("path", pa.string()), ("size", pa.int64()), ("rows", pa.int64())])


class Verdict(NamedTuple):
    verification: Verification
    differences: list[Finding]
    notes: Sequence[Finding] = ()
    outcome: Outcome | None = None


def verify_table(
    view: TableView,
    sources: Sequence[SourceRows],
    level: Level,
    *,
    expected_rows: int | None,
    exact: bool = True,
    request: Request | None = None,
) -> Verdict:
    """Unless `exact`, the table may hold rows beyond the sources'. `expected_rows` is the whole table's, if known.

    A `request` makes it a reconciliation, which also profiles the columns and explains what differs.
    """
    surveyed = pa.concat_tables(
        [_SURVEYED.empty_table(), *(source.files.select(_SURVEYED.names) for source in sources)]
    )
    files, rows, differences, has_orc = check_files(view, surveyed)
    result = Verification(level, passed=False, files_checked=files)
    if differences:
        return Verdict(result, differences)  # reading would only fail on the same files

    view, whole_sources = replace(view, size=Amount(files, rows=rows or 0), has_orc=has_orc), sources
    if level != "metadata":
        sources = [sample_of(source) for source in sources] if level == "sample" else sources
        readers = sorted({reader for source in sources for reader in source.readers})
        result = replace(
            result, source_readers=tuple(readers), rows_compared=sum(total(s.files, "rows") for s in sources)
        )
    notes: list[Finding] = []
    outcome = None
    if request and exact:
        outcome = Reconciler(view, whole_sources, request).run(compares_rows=level == "full")
        judged = [*judge(outcome.reconciliation, request.checks), *outcome.faults]
        differences = [finding for finding in judged if finding.severity is Severity.ERROR]
        notes = [*outcome.notes, *(finding for finding in judged if finding not in differences)]
    if outcome and level == "full":
        expected_rows = None  # the scans have counted them, and some may be left out or allowed to differ
        result = replace(
            result,
            source_readers=tuple(sorted(outcome.readers)),
            rows_compared=outcome.reconciliation.source_rows or 0,
            partitions_compared=len(outcome.sighting.source),
            probes=outcome.probes,
        )
    elif level == "full":
        expected: Checksums = {}
        if exact:
            expected, used, notes = source_checksums(view, sources)
            result = replace(result, source_readers=tuple(sorted(used)))
            if (read := sum(sums[0] for sums in expected.values())) != result.rows_compared:
                message = f"The source's footers count {result.rows_compared:,} rows, but {read:,} were read."
                differences.append(fault(Code.ROWS_DIFFER, message))
        scan = scan_table(view)
        differences += [*(compare_checksums(view, expected, scan.checksums) if exact else ()), *scan.findings]
        result = replace(result, partitions_compared=len(expected), probes=scan.probes)
    if level == "sample" or (level == "full" and not exact):
        differences += (finding for source in sources for finding in find_missing_rows(view, source))

    if expected_rows is not None and not differences:
        if rows is None:
            with view.explaining_failures():
                rows = view.rows().count()
        if rows != expected_rows:
            differences.append(
                fault(Code.ROWS_DIFFER, f"The source has {counted(expected_rows, 'row')} and the table has {rows:,}.")
            )
    return Verdict(replace(result, passed=not differences), differences, notes, outcome)
