"""Holding what a footer claims about a file's values against the values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from icelift.core.columns import Column, Kind, Stored, leaves, walk
from icelift.formats import parquet
from icelift.formats.footer import Doubt, Footer, Layout
from icelift.formats.parquet_for_arrow import arrow_metadata
from icelift.readers.arrow_reader import innermost, read_stripes
from icelift.storage import Storage


def first_false_claim(storage: Storage, path: str, size: int, layout: Layout, doubts: Sequence[Doubt]) -> int | None:
    """The first leaf of a Parquet file whose values contradict one of these. Those in lists and maps skip no rows."""
    single, columns = _single_valued(layout.columns), list(leaves(layout.columns))
    if not (doubts := [doubt for doubt in doubts if doubt.leaf in single]):
        return None
    with storage.open(path) as file:
        reader = pq.ParquetFile(file, metadata=arrow_metadata(storage, path, size, layout)).reader
        for leaf, row_group, *claims in doubts:
            for chunk in reader.read_row_group(row_group, [leaf], use_threads=False).column(0).chunks:
                if _contradicts(
                    innermost(chunk), columns[leaf], reader.metadata.row_group(row_group).num_rows, *claims
                ):
                    return leaf
    return None


def has_false_claims(storage: Storage, path: str, size: int, footer: Footer) -> bool:
    """Reads the whole file, and trusts no writer."""
    if footer.layout.format == "parquet":
        doubted = parquet.read_footer(storage, path, size, doubts_all=True)
        return first_false_claim(storage, path, size, doubted.layout, doubted.doubts) is not None
    if footer.layout.format != "orc":
        return False
    single, columns = _single_valued(footer.layout.columns), list(leaves(footer.layout.columns))
    for _, arrays in read_stripes(storage, path, footer.layout, footer.layout.columns):
        for leaf, values in enumerate(one for array in arrays for one in _leaf_arrays(array)):
            _, _, nulls, _, lower, upper = footer.leaves[leaf]
            if leaf in single and _contradicts(values, columns[leaf], footer.rows, lower, upper, nulls):
                return True
    return False


def _single_valued(columns: Sequence[Column]) -> set[int]:
    plain = {path for path, _ in walk(columns, into_collections=False)}
    return {index for index, path in enumerate(p for p, c in walk(columns) if not c.children) if path in plain}


def _leaf_arrays(values: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(values.type):
        yield from (leaf for field in values.flatten() for leaf in _leaf_arrays(field))
    elif pa.types.is_list(values.type) or pa.types.is_map(values.type):
        yield from _leaf_arrays(values.values)
    else:
        yield values


def _contradicts(values: pa.Array, column: Column, rows: int, lower: Any, upper: Any, nulls: Any) -> bool:
    """`values` are some of the `rows` that the claims speak of. Readers skip by none or all being null."""
    if (nulls == 0 and values.null_count) or (nulls == rows and values.null_count < len(values)):
        return True
    if lower is None or upper is None:
        return False
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    if isinstance(lower, bytes):
        values = values.cast(pa.large_binary())
    elif pa.types.is_temporal(values.type):
        values = values.cast(pa.int32() if column.kind is Kind.DATE else pa.int64())
    low, high = pc.min_max(values).as_py().values()
    if low is not None and column.stored is Stored.MILLIS:  # bounds are in microseconds
        low, high = low * 1000, high * 1000
    return low is not None and (low < lower or high > upper)
