"""What a reconciliation's figures mean, given what the user has chosen to accept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from icelift.core.checks import Checks
from icelift.core.findings import Code, Finding, Severity, fault, note, warning
from icelift.core.results.verification import Counts, PartitionDifference, Reconciliation
from icelift.core.units import counted, percent
from icelift.verification.full import NAMED, describe_counts


def judge(result: Reconciliation, checks: Checks) -> Iterator[Finding]:
    """Errors are the differences. What is accepted is a warning, with its true size."""
    rows, is_accepted = result.rows, bool(result.source_rows) and result.divergence <= checks.max_divergence
    differing = [p for p in result.partitions if p.rows.differing or p.source_rows != p.table_rows]
    findings = list(map(_of_partition, differing[:NAMED]))
    if (rest := len(differing) - NAMED) > 0:
        findings.append(fault(Code.ROWS_DIFFER, f"Rows also differ in {counted(rest, 'more partition')}.", count=rest))
    yield from (replace(finding, severity=Severity.WARNING) for finding in findings) if is_accepted else findings
    if rows.differing and checks.max_divergence:
        size = f"{counted(rows.differing, 'row')} of {result.source_rows:,} differ ({percent(result.divergence)})"
        message = f"{size}, {'within' if is_accepted else 'above'} --max-divergence {percent(checks.max_divergence)}."
        yield (warning if is_accepted else fault)(
            Code.WITHIN_TOLERANCE if is_accepted else Code.ROWS_DIFFER, message, count=rows.differing
        )
    for column in result.changed_columns:
        if column.tolerated:
            largest = f" Its largest difference is {column.largest_difference}." if column.largest_difference else ""
            message = f"Column {column.name!r} differs in {counted(column.tolerated, 'row')} within --float-tolerance."
            yield warning(Code.WITHIN_TOLERANCE, message + largest, column=column.name, count=column.tolerated)
    if result.in_flight:
        message = (
            f"A batch was in flight in {counted(len(result.in_flight), 'partition')}, such as "
            f"{result.in_flight[0] or 'the whole table'}. Its rows are left for the next run."
        )
        yield note(Code.IN_FLIGHT, message, count=len(result.in_flight))
    if result.filter and result.source_rows == result.table_rows == 0:
        yield warning(Code.NO_ROWS, "No row of either side passes the filter, so nothing was compared.")

    # Rows that are allowed to differ move the answers too.
    is_excused = (is_accepted and (rows.differing or rows.tolerated)) or result.in_flight
    for query in result.queries:
        if not query.equal:
            message = f"The two sides answer {' '.join(query.sql.split())[:200]!r} differently: {summed(query.rows)}."
            yield (warning if is_excused else fault)(Code.QUERY_DIFFERS, message, count=query.rows.differing)


def summed(rows: Counts) -> str:
    parts = ((rows.missing, "missing"), (rows.extra, "extra"), (rows.changed, "changed"))
    return ", ".join(f"{counted(count, 'row')} {kind}" for count, kind in parts if count)


def _of_partition(found: PartitionDifference) -> Finding:
    message = describe_counts(found.partition, found.source_rows, found.table_rows)
    if found.rows.differing:
        names = ", ".join(map(repr, found.columns[:NAMED]))
        message = f"{message[:-1]}: {summed(found.rows)}{f', in {names}' if names else ''}."
    return fault(Code.ROWS_DIFFER, message, column=next(iter(found.columns), None), count=found.rows.differing)
