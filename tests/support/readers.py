"""Reading a table with Spark, DuckDB and PyIceberg: whole, and under an equality filter on each column."""

import math
import uuid
from collections import Counter
from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow as pa
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.table import StaticTable

from icelift.spark.frames import to_arrow


@cache
def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for extension in ("avro", "iceberg"):
        (binary,) = Path(str(files(f"duckdb_extension_{extension}"))).rglob("*.duckdb_extension")
        connection.load_extension(str(binary))
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def comparable(value):
    """Maps are lists of pairs, and keep their order."""
    if isinstance(value, dict):
        return tuple(sorted((name, comparable(item)) for name, item in value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    if isinstance(value, uuid.UUID):
        return str(value)
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def assert_rows(spark, metadata, expected, *, filters=True, duckdb=True):
    """DuckDB is left out for tables with ORC files, which it cannot read."""
    expected = expected if isinstance(expected, list) else pa.table(expected).to_pylist()
    wanted = Counter(map(comparable, expected))
    assert Counter(map(comparable, to_arrow(spark.read.format("iceberg").load(metadata)).to_pylist())) == wanted
    if duckdb:
        in_duckdb = duck().execute("FROM iceberg_scan(?)", [metadata]).to_arrow_table()
        assert Counter(map(comparable, in_duckdb.to_pylist())) == wanted

    # PyIceberg turns null lists and maps of structs into empty ones, so it judges the flat columns only.
    table = StaticTable.from_metadata(metadata)
    flat = [field.name for field in table.schema().fields if field.field_type.is_primitive]
    found = table.scan().to_arrow().select(flat).to_pylist()
    assert Counter(map(comparable, found)) == Counter(comparable({n: row[n] for n in flat}) for row in expected)

    for name in flat if filters else ():
        counts = Counter(row[name] for row in expected if comparable(row[name]) != "NaN")
        values = sorted(value for value in counts if value is not None)
        for value in {*values[:2], *values[-2:], None}:
            test, parameters = ("IS NULL", []) if value is None else ("= ?", [value])
            query = f'SELECT count(*) FROM iceberg_scan(?) WHERE "{name.replace(chr(34), chr(34) * 2)}" {test}'
            if duckdb:
                assert duck().execute(query, [metadata, *parameters]).fetchone()[0] == counts[value], (name, value)
            if "." not in name:  # PyIceberg takes a dot in a filter for nesting
                condition = IsNull(name) if value is None else EqualTo(name, value)
                assert table.scan(row_filter=condition).to_arrow().num_rows == counts[value], (name, value)
