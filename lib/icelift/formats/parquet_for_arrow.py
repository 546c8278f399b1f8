"""A Parquet footer as Arrow must see it to give the columns that our own reading of it has."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated, writeVarint
from thrift.transport.TTransport import TMemoryBuffer

from icelift.formats.footer import Layout
from icelift.formats.parquet import MAGIC, read_footer_bytes
from icelift.formats.parquet_schema import HINT_KEY, elements_of, filled_in
from icelift.formats.parquet_thrift import decode_footer, schema_end
from icelift.storage.base import Readable

_REQUIRED, _CONVERTED_LIST = 0, 3
_TRAILER = 8
_SCHEMA_START = 3  # after the version, and the header of the schema's field
_LIST_OF_STRUCTS = b"\xfc"  # whose length follows


def arrow_metadata(storage: Readable, path: str, size: int, layout: Layout) -> pq.FileMetaData:
    # With the stored Arrow schema out of sight, types follow from the Parquet schema alone, as they do in Spark.
    footer = read_footer_bytes(storage, path, size).replace(HINT_KEY, HINT_KEY.swapcase())
    if layout.mends_schema and (end := schema_end(footer)):
        schema = decode_footer(footer).schema
        _mend(iter(schema))
        footer = footer[:_SCHEMA_START] + _encoded(schema) + footer[end:]
    return pq.read_metadata(pa.BufferReader(MAGIC + footer + len(footer).to_bytes(4, "little") + MAGIC))


def without_hint(storage: Readable, path: str, size: int) -> bytes:
    """The whole of a small file, whose schema needs no mending."""
    content, footer = storage.read(path), read_footer_bytes(storage, path, size)
    if HINT_KEY not in footer:
        return content
    return content[: -len(footer) - _TRAILER] + footer.replace(HINT_KEY, HINT_KEY.swapcase()) + content[-_TRAILER:]


def _mend(elements: Iterator[Any]) -> tuple[Any, list[Any]]:
    """Mends the next element and those below it. Gives it with its children."""
    element = next(elements)
    below = [_mend(elements) for _ in range(element.children or 0)]
    for (child, _), name in zip(below, filled_in([child.name.decode() for child, _ in below]), strict=True):
        child.name = name.encode()
    (annotation,) = (one.annotation for one in elements_of([element]))
    if annotation in (("interval",), ("unknown",)):  # Arrow would give nulls for the one, and we cannot write the other
        element.logical = None
    elif annotation == ("map",) and len(below) == 1:
        entries, pair = below[0]
        if len(pair) == 2 and pair[0].repetition != _REQUIRED:  # Arrow rejects the map, and takes a list of pairs
            element.converted, element.logical = _CONVERTED_LIST, None
            entries.converted = entries.logical = None
    return element, [child for child, _ in below]


def _encoded(schema: list[Any]) -> bytes:
    buffer = TMemoryBuffer()
    buffer.write(_LIST_OF_STRUCTS)
    writeVarint(buffer, len(schema))
    for element in schema:
        element.write(TCompactProtocolAccelerated(buffer))
    return bytes(buffer.getvalue())
