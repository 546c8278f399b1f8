"""A registered file's manifest entry, from the footer that planning read."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyiceberg.conversions import to_bytes
from pyiceberg.io.pyarrow import MetricModeTypes, MetricsMode, match_metrics_mode
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from icelift.core.columns import BYTES, Column, Kind, dotted, scalars
from icelift.core.iceberg_types import iceberg_type, id_of
from icelift.planning.decisions import Decided

_DEFAULT_MODE = "write.metadata.metrics.default"
_COLUMN_MODE = "write.metadata.metrics.column."
_INFERRED_LIMIT = "write.metadata.metrics.max-inferred-column-defaults"
_SURROGATES = range(0xD800, 0xE000)


@dataclass(frozen=True)
class ColumnMetrics:
    """What the table's properties say to record for one column."""

    column: Column
    bounds: bool
    length: int | None


def metrics_for(columns: Sequence[Column], properties: Mapping[str, str]) -> dict[int, ColumnMetrics]:
    limit = int(properties.get(_INFERRED_LIMIT, 100))
    wanted = {}
    for position, (path, column) in enumerate(scalars(columns)):
        default = properties.get(_DEFAULT_MODE, "truncate(16)" if position < limit else "none")
        mode: MetricsMode = match_metrics_mode(properties.get(_COLUMN_MODE + dotted(path), default))
        if mode.type is not MetricModeTypes.NONE:
            wanted[id_of(column)] = ColumnMetrics(column, mode.type is not MetricModeTypes.COUNTS, mode.length)
    return wanted


class DataFileMaker:
    def __init__(self, wanted: Mapping[int, ColumnMetrics]) -> None:
        self._wanted = wanted
        self._types = {field_id: iceberg_type(metrics.column) for field_id, metrics in wanted.items()}
        self._encoders = {field_id: to_bytes.dispatch(type(iceberg)) for field_id, iceberg in self._types.items()}

    def make(self, file: Decided) -> DataFile:
        sizes, values, nulls, nans = {}, {}, {}, {}
        lowers, uppers = {}, {}
        for leaf in file.fit.leaves:
            field_id = id_of(leaf.target)
            if (metrics := self._wanted.get(field_id)) is None:
                continue
            stats = file.footer.leaves[leaf.position]
            values[field_id] = stats.values
            if stats.size:
                sizes[field_id] = stats.size
            if stats.nulls is not None:
                nulls[field_id] = stats.nulls
            if stats.nans is not None:
                nans[field_id] = stats.nans
            if metrics.bounds and stats.lower is not None and stats.upper is not None:
                lower, upper = self._bounds(field_id, metrics, stats.lower, stats.upper)
                if lower is not None and upper is not None:
                    lowers[field_id], uppers[field_id] = lower, upper
        return DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=file.path,
            file_format=FileFormat(file.footer.layout.format.upper()),
            partition=Record(*file.placement.partition or ()),
            record_count=file.footer.rows,
            file_size_in_bytes=file.size,
            column_sizes=sizes,
            value_counts=values,
            null_value_counts=nulls,
            nan_value_counts=nans,
            lower_bounds=lowers,
            upper_bounds=uppers,
            split_offsets=list(file.footer.split_offsets) or None,
        )

    def _bounds(
        self, field_id: int, metrics: ColumnMetrics, lower: Any, upper: Any
    ) -> tuple[bytes | None, bytes | None]:
        if metrics.column.kind is Kind.STRING:
            return text_bounds(lower, upper, metrics.length)
        if metrics.column.kind in BYTES:
            return binary_bounds(lower, upper, metrics.length if metrics.column.kind is Kind.BINARY else None)
        encode, iceberg = self._encoders[field_id], self._types[field_id]
        return encode(iceberg, lower), encode(iceberg, upper)


def text_bounds(lower: bytes, upper: bytes, length: int | None) -> tuple[bytes | None, bytes | None]:
    """Cut to `length` characters. A cut upper bound is raised, so that it still lies above every value."""
    try:
        low, high = lower.decode(), upper.decode()
    except UnicodeDecodeError:
        return None, None
    if length is None or len(high) <= length:
        return low[:length].encode(), upper
    for position in reversed(range(length)):
        raised = ord(high[position]) + 1
        if raised <= sys.maxunicode:
            last = chr(_SURROGATES.stop if raised in _SURROGATES else raised)
            return low[:length].encode(), (high[:position] + last).encode()
    return low[:length].encode(), None


def binary_bounds(lower: bytes, upper: bytes, length: int | None) -> tuple[bytes, bytes | None]:
    if length is None or len(upper) <= length:
        return lower[:length], upper
    kept = upper[:length].rstrip(b"\xff")
    return lower[:length], kept[:-1] + bytes([kept[-1] + 1]) if kept else None
