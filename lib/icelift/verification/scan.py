"""One pass over one side: the checksum of each partition, and whatever else is to be learned on the way."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import BYTES, Column, Kind, scalars
from icelift.core.results.verification import ColumnProfile
from icelift.planning.partitioning import Arrangement
from icelift.readers.file_readers import FILE, FILE_KEY
from icelift.spark import frames
from icelift.verification.bounds import ENDS, BoundsAudit
from icelift.verification.checksum import SUMS, row_hash
from icelift.verification.probes import portable
from icelift.verification.profiler import Profiler

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PARTITION = "__icelift_partition"
NO_PARTITION = "cast(array() as array<string>)"
Partition = tuple[str | None, ...]
Checksums = dict[Partition, tuple[int, ...]]


class Rider(Protocol):
    """Aggregates that ride on a scan: over each file, then over each partition, then over the side."""

    def observations(self) -> list[str]: ...

    def merges(self) -> list[str]: ...

    def results(self) -> list[str]: ...


@dataclass(frozen=True)
class Scan:
    checksums: Checksums
    profile: tuple[ColumnProfile, ...]
    faults: list[tuple[int, str]]  # for the audit to describe
    extremes: list[str | None]  # of each probed column, its lowest and its highest value
    _files: pa.Array | None  # a list for each partition, in the order of `checksums`
    results: Mapping[str, Any] = field(default_factory=dict)  # by the names that were asked for

    @property
    def rows(self) -> int:
        return sum(sums[0] for sums in self.checksums.values())

    def files_in(self, partitions: Collection[Partition]) -> list[str]:
        """As URIs. Only a scan without an audit knows them."""
        assert self._files is not None
        wanted = self._files.filter(pa.array([partition in partitions for partition in self.checksums], pa.bool_()))
        uris: list[str] = pc.unique(wanted.flatten()).to_pylist()
        return uris


class Totals(NamedTuple):
    sums: tuple[int, ...]  # as those of a partition
    profile: tuple[ColumnProfile, ...]


def totals(rows: DataFrame, columns: Sequence[Column], profiler: Profiler) -> Totals:
    """Without groups, whose hash map would store each decimal sum as bytes again for every row."""
    sums = [f"{total} as {name}" for name, total in SUMS.items()]
    observed = profiler.observe(rows.selectExpr("*", row_hash(columns)), [], sums)
    merged = observed.selectExpr(*(f"coalesce(sum({name}), 0) as {name}" for name in SUMS), *profiler.results())
    [figures] = frames.to_arrow(merged).to_pylist()
    return Totals(tuple(figures[name] for name in SUMS), profiler.read(figures, figures["rows"]))


def scan(
    rows: DataFrame,
    columns: Sequence[Column],
    arrangement: Arrangement,
    profiler: Profiler | None = None,
    audit: BoundsAudit | None = None,
    probed: Sequence[int] = (),
    riders: Sequence[Rider] = (),
) -> Scan:
    """`rows` have their file's URI. Only an audited scan takes `riders`."""
    rows, keys = audit.prepared(rows) if audit else rows, arrangement.partition_keys
    rows = rows.selectExpr("*", *(f"{value} as {name}" for name, value in keys.items()), row_hash(columns))
    aggregates = [*(f"{total} as {name}" for name, total in SUMS.items()), *(audit.observations() if audit else ())]
    aggregates += (one for rider in riders for one in rider.observations())
    # The minimum of text makes Spark sort every row, unless an aggregate like this one sends it to a hash map.
    has_text = any(column.kind in (Kind.STRING, *BYTES) for _, column in scalars(columns))
    if unsorted := has_text and bool((audit and not audit.compared) or (profiler and profiler.shows_values)):
        aggregates.append("collect_list(cast(null as int)) as unsorted")
    file = FILE_KEY if audit else FILE
    observed = (profiler.observe if profiler else frames.aggregate)(rows, [file, *keys], aggregates)
    observed = observed.selectExpr("*", f"if({file} is null, null, {arrangement.values_of_keys}) as partition")
    if unsorted:  # the filter keeps the optimizer from dropping the aggregate that nothing else uses
        observed = observed.where("size(unsorted) = 0")

    merges = [*(f"sum({name}) as {name}" for name in SUMS), *(profiler.merges() if profiler else ())]
    results = profiler.results() if profiler else []
    if audit:
        observed = audit.judged(observed)
        merges += [
            "min(if(fault is null, null, struct(fault, file))) as detail",
            *(m for r in riders for m in r.merges()),
        ]
        results += (one for rider in riders for one in rider.results())
        for index in probed:
            merges += [f"{end}({side}{index}) as {side}{index}" for end, side in ENDS]
            column = audit.columns[index][1]
            results += [f"{portable(f'{end}({side}{index})', column)} as {side}{index}" for end, side in ENDS]
    else:
        merges.append(f"collect_list({FILE}) as detail")
    # One row comes back, so the side is scanned once and its extremes are compared in their own types.
    listed = f"collect_list(if(partition is null, null, struct(partition, {', '.join(SUMS)}, detail))) as partitions"
    summary = frames.to_arrow(frames.aggregate(observed, ["partition"], merges).selectExpr(listed, *results))

    partitions, values = summary["partitions"].combine_chunks().flatten(), summary.drop_columns("partitions")
    keys, *sums = (partitions.field(name).to_pylist() for name in ("partition", *SUMS))
    figures = values.to_pylist()[0] if results else {}
    faults = {(f["fault"], f["file"]) for f in partitions.field("detail").drop_null().to_pylist()} if audit else set()
    return Scan(
        {tuple(key): tuple(totals) for key, *totals in zip(keys, *sums, strict=True)},
        profiler.read(figures, sum(sums[0])) if profiler else (),
        sorted(faults),
        [figures[f"{side}{index}"] for index in probed for _, side in ENDS],
        None if audit else partitions.field("detail"),
        figures,
    )
