"""What a reconciliation, a profile and a suite of expectations find, as the report shows it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Cells = dict[str, str | None]  # a row's values as text, by column


@dataclass(frozen=True)
class Figures:
    """One column on one side. Values are text, and None where there is none or samples are off."""

    nulls: int
    minimum: str | None = None
    maximum: str | None = None
    sum: str | None = None
    distinct: int | None = None  # for keys


@dataclass(frozen=True)
class ColumnProfile:
    """A column, with its figures."""

    name: str  # dotted, for a struct's field
    type: str
    nested: bool  # it is a struct's field
    figures: Figures


@dataclass(frozen=True)
class Profile:
    """The figures of a source's columns."""

    rows: int
    columns: tuple[ColumnProfile, ...]
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class ColumnComparison:
    """A column's figures on both sides."""

    name: str
    source: Figures
    table: Figures


@dataclass(frozen=True)
class SchemaDifference:
    """A column that the two sides declare differently."""

    column: str
    aspect: Literal["name", "type", "nullability"]
    source: str | None  # None where that side lacks the column
    table: str | None


@dataclass(frozen=True)
class Counts:
    """Rows that differ, by kind."""

    missing: int = 0  # from the table
    extra: int = 0
    changed: int = 0
    tolerated: int = 0  # unequal only in floats, within the tolerance

    @property
    def differing(self) -> int:
        return self.missing + self.extra + self.changed


@dataclass(frozen=True)
class PartitionDifference:
    """A partition whose rows differ."""

    partition: str
    source_rows: int
    table_rows: int
    rows: Counts
    columns: tuple[str, ...]


@dataclass(frozen=True)
class ColumnDifference:
    """In how many rows a column differs."""

    name: str
    changed: int
    tolerated: int = 0
    largest_difference: str | None = None  # of a float


@dataclass(frozen=True)
class Sample:
    """One row that differs."""

    kind: Literal["missing", "extra", "changed"]
    partition: str
    source: Cells | None
    table: Cells | None
    columns: tuple[str, ...] = ()  # those that changed
    key: Cells | None = None


@dataclass(frozen=True)
class QueryComparison:
    """A query's answers on both sides."""

    sql: str
    equal: bool
    source_rows: int
    table_rows: int
    source_seconds: float
    table_seconds: float
    rows: Counts = Counts()
    samples: tuple[Sample, ...] = ()


@dataclass(frozen=True)
class Reconciliation:
    """How a table differs from its source."""

    source_rows: int | None = None  # None where rows were not compared
    table_rows: int | None = None
    source_version: int | None = None
    filter: str | None = None
    schema: tuple[SchemaDifference, ...] = ()
    columns: tuple[ColumnComparison, ...] = ()
    rows: Counts = Counts()
    divergence: float = 0.0  # differing rows over source rows
    partitions: tuple[PartitionDifference, ...] = ()
    changed_columns: tuple[ColumnDifference, ...] = ()
    samples: tuple[Sample, ...] = ()
    in_flight: tuple[str, ...] = ()  # partitions that a batch was being written to
    queries: tuple[QueryComparison, ...] = ()


@dataclass(frozen=True)
class Expectation:
    """The outcome of one expectation of a suite, or of one `--check`."""

    kind: str
    passed: bool
    column: str | None = None
    severity: str = "critical"
    unexpected: int | None = None  # rows
    observed: str | None = None
    error: str | None = None  # why it could not be run
    samples: tuple[str, ...] = field(default=())
