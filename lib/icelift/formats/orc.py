"""What an ORC file's tail tells the planner. Statistics that are absent or in contradiction prove nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from google.protobuf.message import DecodeError

from icelift.core.columns import Column, Kind, Stored, walk
from icelift.core.findings import Code
from icelift.formats.footer import Footer, Hazard, Layout, LeafStatistics, Statistics, UnusableFileError, path_hazards
from icelift.formats.orc_schema import UNION, Node, tree_of
from icelift.formats.orc_tail import UNDECODABLE, Codec, ColumnStatistics, Tail, WriterId, read_tail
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


# Writers have got the other types' statistics wrong.
_BOUNDS_FIELDS = {Kind.INT: "integers", Kind.LONG: "integers", Kind.DATE: "dates", Kind.STRING: "strings"}
_INT_LIMIT = 2**31
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


def leaf_statistics(tail: Tail, root: Node) -> Iterator[Statistics]:
    return _below(tail, root, tail.rows, tail.rows) if root.children else iter(())


def _below(tail: Tail, node: Node, slots: int | None, parents: int | None) -> Iterator[Statistics]:
    """`slots` counts the column's values, nulls among them, and `parents` those whose structs are not null.

    Inside a list or map, neither is known.
    """
    found = ColumnStatistics.FromString(tail.statistics[node.number] if node.number < len(tail.statistics) else b"")
    present = _present(found, slots, parents)
    if node.children:
        inner = (slots, present) if node.column.kind is Kind.STRUCT else (None, None)
        for child in node.children:
            yield from _below(tail, child, *inner)
    elif slots is None:
        complete = found.values and found.HasField("has_null") and not found.has_null
        yield Statistics(0, found.values, 0 if complete else None, None, None, None)
    elif present is None:
        yield Statistics(0, slots, None, None, None, None)
    else:
        # The first writers merged the minimums and maximums of stripes wrongly.
        bounds = _bounds(found, node.column.kind) if present and tail.writer_version else None
        yield Statistics(0, slots, slots - present, None, *(bounds or (None, None)))


def _present(found: Any, slots: int | None, parents: int | None) -> int | None:
    """How many values are not null. A writer that builds no index counts none, and yet says that none is null."""
    if not found.HasField("values"):
        return None
    values: int = found.values
    if values == slots:
        return None if found.has_null else values
    if parents is not None and (values == parents or (values < parents and found.has_null)):
        return values
    return None


def _bounds(found: Any, kind: Kind) -> tuple[Any, Any] | None:
    if kind not in _BOUNDS_FIELDS:
        return None
    typed = getattr(found, _BOUNDS_FIELDS[kind])
    lower, upper = typed.minimum, typed.maximum
    if not (typed.HasField("minimum") and typed.HasField("maximum") and lower <= upper):
        return None
    if kind is Kind.STRING:
        # Java's writer puts that character for bytes that are not UTF-8, and it sorts elsewhere than they do.
        sound = not any(_REPLACEMENT in bound.decode(errors="replace") for bound in (lower, upper))
    else:
        sound = kind is Kind.LONG or -_INT_LIMIT <= lower <= upper < _INT_LIMIT
    return (lower, upper) if sound else None
