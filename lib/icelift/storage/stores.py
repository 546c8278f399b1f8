"""Choosing the storage for a location."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFileIO

from icelift.core.errors import UsageError
from icelift.core.locations import scheme_of
from icelift.storage.base import Storage
from icelift.storage.local import LocalStorage


@dataclass(frozen=True)
class Stores:
    """Access settings under PyIceberg's property names. Small, and safe to send to executors."""

    properties: tuple[tuple[str, str], ...] = ()

    def at(self, location: str) -> Storage:
        scheme = scheme_of(location)
        if scheme == "file":
            return LocalStorage()
        raise UsageError(f"{location}: icelift cannot reach {scheme}:// locations. Use a local path.")

    def file_io(self) -> FileIO:
        return PyArrowFileIO(dict(self.properties))

    def read_table(self, path: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.at(path).read(path)), page_checksum_verification=True).read()

    def write_table(self, path: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd", data_page_version="1.0", write_page_checksum=True)
        self.at(path).write(path, sink.getvalue().to_pybytes())
