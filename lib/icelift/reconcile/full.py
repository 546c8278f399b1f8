"""The `full` level: a checksum of every row by partition, with the bounds audited in the same scan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.units import counted
from icelift.core.values import show_value
from icelift.engine import failures
from icelift.reconcile.bounds import BoundsAudit
from icelift.reconcile.checksum import SUMS, row_hash
from icelift.reconcile.probes import Probe, extremes_probe, portable, probed_columns, run_probes
from icelift.reconcile.table_view import TableView
from icelift.rows.source_rows import SourceRows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_NAMED = 20
Partition = tuple[str | None, ...]
Checksums = dict[Partition, tuple[int, ...]]


class SourceScan(NamedTuple):
    checksums: Checksums
    readers: set[str]
    notes: list[Finding]


class TableScan(NamedTuple):
    checksums: Checksums
    probes: int
    findings: list[Finding]


def _aggregate(frame: DataFrame, keys: Sequence[str], aggregates: Sequence[str]) -> DataFrame:
    from pyspark.sql.functions import expr

    return frame.groupBy(*keys).agg(*map(expr, aggregates))


def source_checksums(view: TableView, sources: Sequence[SourceRows]) -> SourceScan:
    scan = SourceScan({}, set(), [])
    for source in sources:
        found = _through_delta(view, source, scan.notes)
        scan.readers.update(source.readers if found is None else ["delta"])
        if found is None:
            with source.explaining_failures():
                found = checksums(view, source.frame())
        for partition, sums in found.items():
            before = scan.checksums.get(partition, (0,) * len(sums))
            scan.checksums[partition] = tuple(map(sum, zip(before, sums, strict=True)))
    return scan


def checksums(view: TableView, rows: DataFrame) -> Checksums:
    hashed = rows.selectExpr(f"{view.arrangement.partition_values} as partition", row_hash(view.columns))
    totals = _aggregate(hashed, ["partition"], list(SUMS.values())).collect()
    return {tuple(partition): tuple(sums) for partition, *sums in totals}


def _through_delta(view: TableView, source: SourceRows, notes: list[Finding]) -> Checksums | None:
    # Delta's reader hides which values were INT96 or a partition's text, and only those are in the source's zone.
    if source.delta is None or source.shape.source_timezone != "UTC":
        return None
    try:
        with view.engine.on_delta():
            return checksums(view, source.delta_frame())
    except Exception as error:
        if not failures.is_spark_failure(error):
            raise
        message = f"Delta's own reader failed ({failures.root_cause(error)}), so the files were read directly."
        notes.append(warning(Code.ENGINE_CHECK_SKIPPED, message))
        return None


def scan_table(view: TableView) -> TableScan:
    audit = BoundsAudit(view)
    probed = probed_columns(view, audit.columns)
    with view.explaining_failures():
        rows = view.rows().selectExpr(
            "*",
            "input_file_name() as __icelift_file",
            f"{view.arrangement.partition_values} as __icelift_partition",
            row_hash(view.columns),
        )
        sums = [f"{aggregate} as {name}" for name, aggregate in SUMS.items()]
        observed = _aggregate(rows, ["__icelift_file", "__icelift_partition"], [*sums, *audit.observations()])
        observed = observed.withColumnsRenamed({"__icelift_file": "file", "__icelift_partition": "partition"})
        # The filter keeps the optimizer from dropping the aggregate that nothing else uses.
        observed = observed.where("size(unsorted) = 0") if "unsorted" in observed.columns else observed
        judged = observed.join(audit.claims(), "file", "left").selectExpr("*", f"{audit.first_fault()} as fault")
        totals = [
            *(f"sum({name}) as {name}" for name in SUMS),
            "min(if(fault is null, null, struct(fault, file))) as fault",
        ]
        extremes = [f"{end}({side}{i}) as {side}{i}" for i in probed for end, side in (("min", "low"), ("max", "high"))]
        by_partition = _aggregate(judged, ["partition"], [*totals, *extremes])
        # One row comes back, so the table is scanned once and the extremes are compared in their own types.
        summary = by_partition.selectExpr(
            f"collect_list(struct(partition, {', '.join(SUMS)}, fault))",
            *(
                portable(f"{end}({side}{i})", audit.columns[i][1])
                for i in probed
                for end, side in (("min", "low"), ("max", "high"))
            ),
        )
        partitions, *ends = summary.collect()[0]
        faults = sorted({tuple(row["fault"]) for row in partitions if row["fault"]})
        probes = list(_probes(audit, probed, ends))
        findings = [audit.describe(*found) for found in faults[:_NAMED]] or list(run_probes(view, probes))
    return TableScan(
        {tuple(row["partition"]): tuple(row[name] for name in SUMS) for row in partitions}, len(probes), findings
    )


def _probes(audit: BoundsAudit, probed: Sequence[int], ends: Sequence[Any]) -> Iterator[Probe]:
    for index, low, high in zip(probed, ends[::2], ends[1::2], strict=True):
        if low is not None:
            yield extremes_probe(*audit.columns[index], low, high)


def compare_checksums(view: TableView, source: Checksums, table: Checksums) -> Iterator[Finding]:
    differing = sorted((key for key in source.keys() | table.keys() if source.get(key) != table.get(key)), key=str)
    for key in differing[:_NAMED]:
        expected, found = (side.get(key, (0,))[0] for side in (source, table))
        labels = (f"{b.term} = {show_value(v, b.result)}" for b, v in zip(view.arrangement.partition, key, strict=True))
        place = f"In the partition {', '.join(labels)}, the" if key else "The"
        difference = f"the table has {found:,}" if expected != found else "so has the table, but their values differ"
        yield fault(Code.ROWS_DIFFER, f"{place} source has {counted(expected, 'row')} and {difference}.")
    if (rest := len(differing) - _NAMED) > 0:
        yield fault(Code.ROWS_DIFFER, f"Rows also differ in {counted(rest, 'more partition')}.", count=rest)
