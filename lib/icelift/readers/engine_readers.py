"""Reading and counting the files that icelift does not parse. Migration and verification share these readers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import NUMBERS, Column, Kind
from icelift.core.errors import RefusedError
from icelift.core.file_tables import first_path, total, where
from icelift.core.findings import Code, fault
from icelift.core.hive_types import split_types
from icelift.core.inventory import Inventory, Reading
from icelift.core.units import MB
from icelift.formats import engine_formats
from icelift.formats.engine_formats import COLUMN_TYPES, COLUMNS, INPUT_FORMAT, MULTI_LINE, SERDE, SERDE_CLASS
from icelift.formats.footer import Footer, Layout
from icelift.readers.carrier_types import carrier
from icelift.readers.file_names import FILE, path_of, uri_of
from icelift.readers.read_failures import explain
from icelift.spark import failures, frames, serde_rows, sql
from icelift.spark.launch import has_class
from icelift.spark.session import Engine
from icelift.storage import Stores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_UNPARSED = "__icelift_unparsed"
_PARSED = r"(tiny|small|big)?int(eger)?|float|double|date|(decimal|varchar)(\s*\([^)]*\))?"
# Under its setting, only the SerDe knows how the type is spelled.
_PARSED_UNLESS = {Kind.BOOLEAN: "hive.lazysimple.extended_boolean_literal", Kind.TIMESTAMPTZ: "timestamp.formats"}
_HIVE_NAMES = {Kind.BOOLEAN: "boolean", Kind.TIMESTAMPTZ: "timestamp"}
_TASK_BYTES = 128 * MB
# These parse text, and give null for what they cannot.
_LENIENT = ("LazySimpleSerDe", "ColumnarSerDe", "RegexSerDe", "MultiDelimitSerDe")


def footers_by_engine(engine: Engine, stores: Stores, inventory: Inventory) -> dict[str, Footer]:
    """By path. They have no footer, so each is read to its end."""
    files = inventory.files.filter(pc.is_in(inventory.files["format"], pa.array(engine_formats.FORMATS)))
    footers = {}
    for kind in files.group_by(["format", "reading"]).aggregate([]).to_pylist():
        alike, reading = (
            where(where(files, "format", kind["format"]), "reading", kind["reading"]),
            inventory.readings[kind["reading"]],
        )
        if words := engine_formats.unsupported_setting(kind["format"], reading):
            message = f"{first_path(alike)} cannot be read with {words}. Take that option off the table."
            raise RefusedError.because(fault(Code.UNREADABLE_FILE, message, file=first_path(alike)))
        counted = _counted(engine, stores, inventory, alike, engine_formats.layout_of(kind["format"], reading))
        for path in alike["path"].to_pylist():
            rows, unparsed = counted.get(path, (0, False))
            footers[path] = engine_formats.footer_of(kind["format"], reading, rows, has_unparsed_lines=unparsed)
    return footers


def _counted(
    engine: Engine, stores: Stores, inventory: Inventory, files: pa.Table, layout: Layout
) -> dict[str, tuple[int, bool]]:
    with failures.explained_by(lambda error: explain(stores, files, error, computes=False, kind=inventory.kind)):
        totals = frames.aggregate(_rows(engine, files, layout, ()), [FILE], ["count(1)", f"bool_or({_UNPARSED})"])
        return {path_of(uri): (rows, unparsed) for uri, rows, unparsed in totals.collect()}


def read_by_engine(
    engine: Engine, files: pa.Table, layout: Layout, wanted: Sequence[Column]
) -> tuple[DataFrame, dict[str, str]]:
    """In carrier types, with each row's file. Gives each file's URI too."""
    rows = _rows(engine, files, layout, wanted).selectExpr(*(sql.name(column.name) for column in wanted), FILE)
    uris = map(uri_of, files["path"].to_pylist()) if layout.format == SERDE else frames.input_files(rows)
    return rows, {path_of(uri): uri for uri in uris}


def _rows(engine: Engine, files: pa.Table, layout: Layout, wanted: Sequence[Column]) -> DataFrame:
    assert layout.reading
    paths, spark = files["path"].to_pylist(), engine.spark
    if layout.format != SERDE:  # whose columns go by position, so all must be named
        options = {key: value for key, value in layout.reading.settings if key.lower() != "mode"} | {"mode": "FAILFAST"}
        rows = frames.read_files(
            spark, MULTI_LINE[layout.format], paths, sql.schema_of(map(carrier, layout.columns)), options
        )
        return rows.selectExpr("*", f"input_file_name() as {FILE}", f"false as {_UNPARSED}")
    settings = _serde_settings(layout.reading)
    for name in (serde_rows.HIVE, settings[SERDE_CLASS], settings[INPUT_FORMAT]):
        if not has_class(spark, name):
            message = (
                f"{first_path(files)} is read by the class {name}, which Spark lacks. Give its jar to spark-submit "
                "with --jars, or put it in icelift's --jars folder."
            )
            raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message, file=first_path(files)))
    own = dict(zip((column.name for column in layout.columns), settings[COLUMNS].split(","), strict=False))
    schema = sql.schema_of([*map(carrier, wanted), Column(FILE, Kind.STRING), Column(_UNPARSED, Kind.BOOLEAN)])
    tasks = min(len(paths), max(engine.parallelism, total(files, "size") // _TASK_BYTES))
    return serde_rows.read(
        spark, list(map(uri_of, paths)), settings, [own[column.name] for column in wanted], schema, tasks
    )


def _serde_settings(reading: Reading) -> dict[str, str]:
    """A lenient SerDe is asked for its values as text, so that a bad one is refused, and not nulled or bent."""
    settings = dict(reading.settings)
    names, types = settings[COLUMNS].split(","), split_types(settings[COLUMN_TYPES])
    is_lenient = settings[SERDE_CLASS].rpartition(".")[2] in _LENIENT
    kinds = dict(zip(names, (column.kind for column in reading.columns), strict=False))
    plain = [kind for kind, key in _PARSED_UNLESS.items() if key not in settings]
    parsed = re.compile(
        rf"\b({'|'.join([_PARSED, *map(_HIVE_NAMES.__getitem__, plain)])})(?=\s*([,>]|$))", re.IGNORECASE
    )
    unparsed = [name for name, kind in kinds.items() if is_lenient and kind in (*NUMBERS, Kind.DATE, *plain)]
    return settings | {
        COLUMN_TYPES: ":".join(parsed.sub("string", text) if is_lenient else text for text in types),
        "columns.comments": "\0" * (len(names) - 1),
        "icelift.unparsed": ",".join(unparsed),
        "icelift.calendar": "julian" if is_lenient else reading.calendar or "",  # text comes back as it was written
    }
