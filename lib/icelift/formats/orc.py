"""What an ORC file's tail tells the planner."""

from __future__ import annotations

from dataclasses import replace

from google.protobuf.message import DecodeError

from icelift.core.columns import Column, Kind, Stored, walk
from icelift.core.findings import Code
from icelift.formats.footer import Footer, Hazard, Layout, LeafStatistics, UnusableFileError
from icelift.formats.names import path_hazards
from icelift.formats.orc_schema import UNION, tree_of
from icelift.formats.orc_statistics import leaf_statistics
from icelift.formats.orc_tail import UNDECODABLE, Codec, Tail, WriterId, read_tail
from icelift.formats.writer_signs import Signs, habits_of
from icelift.storage.base import Readable

_PORTABLE_CODECS = (Codec.NONE, Codec.ZLIB, Codec.SNAPPY, Codec.ZSTD)
_WRITERS = {writer.value: f"{writer.name.lower()} orc" for writer in WriterId}
_ACID_COLUMNS = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]


def read_footer(storage: Readable, path: str, size: int) -> Footer:
    if (tail := read_tail(storage, path, size)) is None:
        return Footer(Layout("orc", ()), 0, LeafStatistics.of(()), ())
    try:
        return _interpret(tail, path)
    except (DecodeError, LookupError, ValueError) as error:
        raise UnusableFileError(Code.DAMAGED_FILE, UNDECODABLE) from error


def _interpret(tail: Tail, path: str) -> Footer:
    root = tree_of(tail.types)
    columns = root.column.children
    if root.column.kind is not Kind.STRUCT or (tail.rows and not columns):
        raise UnusableFileError(Code.UNSUPPORTED_TYPE, "has no named columns")
    if [column.name for column in columns] == _ACID_COLUMNS:
        raise UnusableFileError(Code.UNSUPPORTED_TABLE, "holds the row changes of a Hive ACID table")
    hazards = list(path_hazards(path))
    needs_arrow = bool(hazards) or any(map(_unknown_to_spark, (column for _, column in walk(columns))))
    columns = tuple(map(_as_arrow_reads, columns)) if needs_arrow else columns
    if tail.codec not in _PORTABLE_CODECS:
        hazards.append(Hazard(Code.CODEC, None, tail.codec.name))
    # Spark converts old dates by what each file says of its calendar. Iceberg's readers never do.
    by_position = habits_of(Signs(_WRITERS.get(tail.writer, ""))).reads_by_position == "orc"
    layout = Layout("orc", columns, tuple(hazards), needs_arrow, julian_dates=True, written_by_position=by_position)
    return Footer(layout, tail.rows, LeafStatistics.of(leaf_statistics(tail, root)), ())


def _unknown_to_spark(column: Column) -> bool:
    """Spark parses a file's whole schema, whichever columns it reads."""
    return column.stored is Stored.NANOS or column.doc == UNION


def _as_arrow_reads(column: Column) -> Column:
    if column.stored is Stored.WALL_CLOCK:
        return replace(column, kind=Kind.TIMESTAMP, stored=Stored.NANOS)
    return column.with_children(map(_as_arrow_reads, column.children))
