"""Many Parquet files of a few rows each, read by Arrow. Spark takes three times as long to open one."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from icelift.core.columns import AS_ICEBERG, Column, by_key
from icelift.core.units import MB
from icelift.formats.footer import Layout
from icelift.formats.parquet_for_arrow import without_hint
from icelift.readers.arrow_reader import arrow_type, type_if_plain
from icelift.readers.carrier_types import carrier
from icelift.storage.base import Readable

MANY_FILES = 1000
FEW_ROWS = 256  # with more, sending them to Spark costs what was saved
_SMALL = MB
_BATCH_ROWS, _BATCH_BYTES = 8192, 16 * MB


def is_plain(layout: Layout) -> bool:
    """Whether Arrow and Spark read it alike, with nothing to convert."""
    alike = all(column.stored in AS_ICEBERG and type_if_plain(column, layout) for column in layout.columns)
    return layout.format == "parquet" and alike and not layout.mends_schema


class Gatherer:
    """Joins the rows of files of one plain layout, so that the cost of a batch is paid once for many."""

    def __init__(self, layout: Layout, wanted: Sequence[Column]) -> None:
        keys = by_key(wanted)
        self._wanted = wanted
        self._stored = {index: column for index, column in enumerate(layout.columns) if column.key in keys}
        self._held: list[pa.Table] = []
        self._names: list[str] = []
        self._size = 0

    def take(self, storage: Readable, path: str, size: int, name: str) -> bool:
        """False for a file that is not so small. Its rows will bear `name`."""
        if size > _SMALL or not self._stored:
            return False
        reader = pq.ParquetReader()
        reader.open(
            pa.BufferReader(without_hint(storage, path, size)), pre_buffer=False, page_checksum_verification=True
        )
        if reader.metadata.num_rows > FEW_ROWS:
            return False
        rows = reader.read_all(list(self._stored), use_threads=False)
        self._held.append(rows)
        self._names += [name] * rows.num_rows
        self._size += rows.get_total_buffer_size()
        return True

    @property
    def is_full(self) -> bool:
        return len(self._names) >= _BATCH_ROWS or self._size >= _BATCH_BYTES

    def emptied(self, names: Sequence[str]) -> list[pa.RecordBatch]:
        """The wanted columns in their carrier types, and then the file's name."""
        held, files = self._held, pa.array(self._names, pa.string())
        self._held, self._names, self._size = [], [], 0
        if not len(files):
            return []
        rows = pa.concat_tables(held, promote_options="permissive").combine_chunks()
        found = {column.key: values for column, values in zip(self._stored.values(), rows.columns, strict=True)}
        types = {column.key: arrow_type(carrier(column)) for column in self._wanted}
        arrays = [found[key].cast(kind) if key in found else pa.nulls(len(files), kind) for key, kind in types.items()]
        return list(pa.table([*arrays, files], names).to_batches())
