"""Parquet footers, ORC tails and Avro headers."""

import io
import json
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
from pyiceberg.avro.encoder import BinaryEncoder
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import MANIFEST_LIST_FILE_SCHEMAS
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyiceberg.types import DecimalType, NestedField, StringType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

from icelift.core.columns import leaves
from icelift.core.errors import RefusedError
from icelift.core.inventory import Reading
from icelift.formats import avro, orc, parquet
from icelift.formats.inspection import inspect_file
from icelift.formats.orc import PostScript
from icelift.sources.hive.schema import avro_columns
from icelift.storage.local import LocalStorage

_DATA_BYTES = 16 * 1024  # more than the pages of any seed
_ROWS = [
    {"n": 1, "x": 0.5, "s": "é", "b": True, "d": date(2024, 1, 2), "t": datetime(2024, 1, 2), "m": Decimal("1.50")},
    {"n": None, "x": float("nan"), "s": "a" * 80, "b": False, "d": None, "t": None, "m": Decimal("-9.99")},
]
_NESTED = {
    "l": pa.array([[{"a": 1, "b": b"\0"}], None]),
    "m": pa.array([[("k", [1.5])], []], pa.map_(pa.string(), pa.list_(pa.float32()))),
}


def _tables() -> list[pa.Table]:
    return [pa.table({"n": [1]}), pa.Table.from_pylist(_ROWS), pa.table(_NESTED)]


def _inspect(content: bytes, folder: Path, file_format: str) -> None:
    (path := folder / "part").write_bytes(content)
    footer = inspect_file(LocalStorage(), str(path), len(content), file_format, Reading())
    assert 0 <= footer.rows < 2**63
    assert len(footer.leaves.plain()) == len(list(leaves(footer.layout.columns)))
    for column in footer.layout.columns:
        f"{column.key} {column.type_name}".encode()  # a report can show it


def read_parquet(data: bytes, folder: Path) -> None:
    """A bare footer gets a file around it, so that it can change its length."""
    if not data.startswith(parquet.MAGIC):
        data = parquet.MAGIC + bytes(_DATA_BYTES) + data + len(data).to_bytes(4, "little") + parquet.MAGIC
    _inspect(data, folder, "parquet")


def parquet_seeds(folder: Path) -> Iterator[bytes]:
    path = folder / "seed.parquet"

    def written() -> list[bytes]:
        return [path.read_bytes(), parquet.read_footer_bytes(LocalStorage(), str(path), path.stat().st_size)]

    for table in _tables():
        for options in ({}, {"store_schema": False, "use_deprecated_int96_timestamps": True, "row_group_size": 1}):
            pq.write_table(table, path, **options)
            yield from written()
        duckdb.connect().from_arrow(table).write_parquet(str(path))
        yield from written()


def read_orc(data: bytes, folder: Path) -> None:
    """Here too a bare footer gets a file around it."""
    if not data.startswith(orc.MAGIC):
        script = PostScript(footer_length=len(data), writer_version=6).SerializeToString()
        data = orc.MAGIC + bytes(_DATA_BYTES) + data + script + bytes([len(script)])
    _inspect(data, folder, "orc")


def orc_seeds(_: Path) -> Iterator[bytes]:
    for table in _tables():
        for codec in ("uncompressed", "zlib", "snappy", "lz4", "zstd"):
            pyarrow.orc.write_table(table, sink := io.BytesIO(), compression=codec)
            yield (content := sink.getvalue())
            if codec == "uncompressed":
                end = -1 - content[-1]
                yield content[end - PostScript.FromString(content[end:-1]).footer_length : end]


def read_avro(data: bytes, folder: Path) -> None:
    _inspect(data, folder, "avro")


def avro_seeds(folder: Path) -> Iterator[bytes]:
    path = folder / "seed.avro"
    schema = Schema(NestedField(1, "s", StringType()), NestedField(2, "m", DecimalType(9, 2)))
    with AvroOutputFile[Record](PyArrowFileIO().new_output(str(path)), schema, "row") as writer:
        for row in _ROWS:
            writer.write_block([Record(row["s"], row["m"])])
    yield path.read_bytes()


def read_avro_schema(data: bytes, folder: Path) -> None:
    """As a table declares it, and then in a file's header."""
    try:
        for column in avro_columns(data.decode(errors="replace"), str(folder)):
            f"{column.key} {column.type_name} {column.doc}".encode()
    except RefusedError as error:
        if str(folder) not in str(error):
            raise
    encoder = BinaryEncoder(sink := io.BytesIO())
    encoder.write(avro.MAGIC)
    encoder.write_int(1)
    encoder.write_utf8("avro.schema")
    encoder.write_bytes(data)
    encoder.write(bytes(17))  # the header's end, and a sync marker
    read_avro(sink.getvalue(), folder)


def avro_schema_seeds(_: Path) -> Iterator[bytes]:
    types = [
        ["null", "int", "long"],
        ["string", "a.row"],
        {"type": "fixed", "name": "money", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 2},
        {"type": "map", "values": {"type": "array", "items": "money"}},
        {"type": "enum", "name": "b.suit", "symbols": ["A"]},
        {"type": "string", "logicalType": "char", "maxLength": 3},
        {"type": "long", "logicalType": "timestamp-millis"},
    ]
    fields = [{"name": f"f{number}", "type": one, "doc": "text"} for number, one in enumerate(types)]
    yield json.dumps({"type": "record", "name": "row", "namespace": "a", "fields": fields}).encode()
    yield json.dumps(AvroSchemaConversion().iceberg_to_avro(MANIFEST_LIST_FILE_SCHEMAS[2], "manifest")).encode()
