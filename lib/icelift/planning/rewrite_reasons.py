"""Why files are rewritten, in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from icelift.core.findings import Code, Finding, Severity
from icelift.core.units import counted
from icelift.formats.footer import Hazard

_OPENING = "Rewriting"
_REASONS = {
    Code.INT96: "{column} is stored as INT96, which Iceberg's readers misread and cannot prune by. See --int96 keep",
    Code.TIMESTAMP_UNIT: "{column} is stored in {detail}, which Spark would read as microseconds",
    Code.LEGACY_CALENDAR: "{column} may hold old dates in the Julian calendar, which would shift by days",
    Code.DECIMAL_SCALE: "{column} is {detail}, which would move the decimal point",
    Code.DECIMAL_STORAGE: "{column} is {detail} and stored as a smaller integer, on which Trino's filters fail",
    Code.REQUIRED_KEY: "{column} is required and only a partition's value, which PyIceberg cannot read",
    Code.TYPE_MISMATCH: "{column} is {detail}, which readers would not convert",
    Code.UNSIGNED_INTEGER: "{column} is unsigned, and Iceberg has only signed integers",
    Code.FLOAT16: "{column} is a 16-bit float, which Iceberg lacks",
    Code.NULL_TYPE: "{column} has Parquet's null type, which Iceberg lacks",
    Code.BINARY_AS_TEXT: "{column} is stored as binary, and the table reads it as text",
    Code.ANNOTATION: "{column} has {detail}, so not every reader would take it",
    Code.LEGACY_NESTING: "{column} has lists or maps in a legacy layout, which some readers get wrong",
    Code.FIELD_IDS: "field ids differ from the table's or cover only some fields, so columns would swap or be null",
    Code.CODEC: "some readers lack the {detail} codec",
    Code.ENCODING: "some readers fail on {detail}",
    Code.STATISTICS: "{column} has statistics that its values contradict, by which readers would skip rows",
    Code.PATH: "some readers cannot open a name with {detail}",
    Code.EXTRA_COLUMN: "{column} is left out of the table, and could come back if the file were registered",
    Code.MAYBE_NULL: "{column} is required, and the footer does not prove that it has no nulls",
    Code.PARTITION_CONFLICT: (
        "{column} is both a folder and a column, and the footer does not prove them equal. The folder's value is kept"
    ),
    Code.SPANS_PARTITIONS: "the footer does not show all rows to be in one partition of {detail}",
    Code.FOLDER_VALUE_NOT_KEPT: (
        "{column} is only in the folder's name, and the table is not partitioned by it. "
        "To register instead, add it to --partition-by or leave it out with --drop"
    ),
    Code.PATH_USED_BEFORE: "the table once held this path and removed it, so snapshot expiry would delete the file",
    Code.FILE_FORMAT: "an Iceberg table cannot borrow {detail}",
    Code.ORC_TIMESTAMP: "{column} is an ORC timestamp, which Iceberg's readers reject or shift",
    Code.POSITIONAL_COLUMNS: "columns count by position, so Iceberg's readers would find nulls or other values",
    Code.CHAR_PADDING: "{column} is a CHAR whose values may be padded otherwise than the table's, which readers keep",
    Code.DELETION_VECTOR: "rows that Delta has marked as deleted would come back",
    Code.RESTORED_COPY: "an archived object can be read only until its restored copy expires",
}


class Occurrence(NamedTuple):
    """How many files have a hazard, with one of them."""

    example: str
    files: int


def is_reason(finding: Finding) -> bool:
    return finding.code in _REASONS and finding.message.startswith(_OPENING)


def explain(occurrences: Mapping[Hazard, Occurrence]) -> Iterator[Finding]:
    for (code, column, detail), (example, files) in occurrences.items():
        reason = _REASONS[code].format(column=f"column {column!r}" if column else "the footer", detail=detail)
        severity = Severity.WARNING if code is Code.PARTITION_CONFLICT else Severity.INFO
        yield Finding(code, f"{_OPENING} {counted(files, 'file')}: {reason}.", severity, example, column, files)
