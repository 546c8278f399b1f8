"""The options of Arrow's Parquet writer: from a table's properties, and which columns get a dictionary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind
from icelift.core.units import MB
from icelift.staging.path_tables import DICTIONARY
from icelift.staging.sort_order import DEFAULT_FILE_SIZE

_PARQUET = "write.parquet."
_KNOWN = (
    "compression-codec",
    "compression-level",
    "row-group-size-bytes",
    "page-size-bytes",
    "page-version",
    "dict-size-bytes",
)
_SPARK_ONLY = ("write.location-provider.", "write.py-location-provider.", "write.folder-storage.", "encryption.")
_CODECS = {"zstd": ("zstd", 3), "gzip": ("gzip", 6), "snappy": ("snappy", None), "uncompressed": ("none", None)}
_MAX_ROW_GROUP = 128 * MB  # Arrow holds a row group in memory, uncompressed
_SAMPLE_ROWS = 8192
_DISTINCT_TEXT, _DISTINCT_NUMBERS = 0.9, 0.35  # shares of the sample beyond which the codec alone does better


@dataclass(frozen=True)
class WriterSettings:
    """The sizes and options with which Arrow writes a table's files."""

    file_bytes: int
    row_group_bytes: int
    options: Mapping[str, Any]
    uses_dictionaries: bool = True


def settings_of(properties: Mapping[str, str]) -> WriterSettings | None:
    """None where the table asks for something that only Iceberg's writer does, such as a bloom filter."""
    own = {key.removeprefix(_PARQUET): value for key, value in properties.items() if key.startswith(_PARQUET)}
    codec = _CODECS.get(own.get("compression-codec", "gzip").lower())
    if codec is None or own.keys() - set(_KNOWN) or any(key.startswith(_SPARK_ONLY) for key in properties):
        return None
    try:
        options = {
            "compression": codec[0],
            "compression_level": codec[1] and int(own.get("compression-level", codec[1])),
            "data_page_size": int(own.get("page-size-bytes", MB)),
            "dictionary_pagesize_limit": int(own.get("dict-size-bytes", 2 * MB)),
            "data_page_version": "1.0",
            "store_decimal_as_integer": True,
            "store_schema": False,
            "write_page_checksum": True,
        }
        file_bytes = int(properties.get("write.target-file-size-bytes", DEFAULT_FILE_SIZE))
        row_group_bytes = min(_MAX_ROW_GROUP, int(own.get("row-group-size-bytes", _MAX_ROW_GROUP)))
    except ValueError:
        return None
    if min(file_bytes, row_group_bytes) <= 0:
        return None
    return WriterSettings(file_bytes, row_group_bytes, options, properties.get(DICTIONARY, "true").lower() == "true")


def worth_a_dictionary(column: Column, array: pa.ChunkedArray) -> bool:
    """Arrow would give every column one, at a cost in time and size."""
    sample = array.slice(0, _SAMPLE_ROWS).drop_null()
    if column.kind is Kind.BOOLEAN or not len(sample):
        return False
    share = _DISTINCT_TEXT if column.kind in (Kind.STRING, Kind.BINARY) else _DISTINCT_NUMBERS
    return bool(pc.count_distinct(sample).as_py() <= share * len(sample))
