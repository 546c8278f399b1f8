"""The changes that `evolve` is asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from icelift.core.clauses import SortTerm, Term
from icelift.core.columns import Column, Path
from icelift.core.errors import UsageError
from icelift.core.option_model import OptionModel, option
from icelift.core.option_types import (
    COLUMN_TYPES,
    COLUMNS,
    PARTITIONING,
    RENAMES,
    SORT_ORDER,
    FileSize,
    by_column,
    filled,
    list_of,
)
from icelift.core.options import FormatVersion, Options, Properties
from icelift.core.syntax import Scanner
from icelift.core.type_syntax import read_type


class ColumnMove(NamedTuple):
    path: Path
    to: str  # first, last, before or after
    other: Path = ()


@dataclass(frozen=True)
class Wanted:
    """None keeps what the table has."""

    partition_by: tuple[Term, ...] | None = None
    sort_by: tuple[SortTerm, ...] | None = None
    adds: tuple[tuple[Path, Column], ...] = ()
    renames: tuple[tuple[Path, str], ...] = ()
    moves: tuple[ColumnMove, ...] = ()
    drops: tuple[Path, ...] = ()
    widenings: tuple[tuple[Path, Column], ...] = ()
    optionals: tuple[Path, ...] = ()
    properties: tuple[tuple[str, str], ...] = ()
    format_version: int | None = None


def _read_addition(scanner: Scanner) -> tuple[Path, Column]:
    path = scanner.path()
    scanner.accept(":")
    column = read_type(scanner, path[-1])
    if scanner.accept("not null"):
        raise UsageError(f"--add: the rows that are there have no {path[-1]!r}, so it cannot be `not null`.")
    if scanner.accept("comment"):
        doc = scanner.quoted("'\"")
        column = replace(column, doc=scanner.fail("a quoted comment") if doc is None else doc)
    return path, column


def _read_move(scanner: Scanner) -> ColumnMove:
    path, to = scanner.path(), scanner.expect("first", "last", "before", "after")
    return ColumnMove(path, to, scanner.path() if to in ("before", "after") else ())


_ADDITIONS = by_column(_read_addition, "COLUMNS", lambda column, kind: f"{column}: {kind}")


class ChangeGroup(OptionModel):
    """The changes of a table's definition."""

    partition_by: Annotated[tuple[Term, ...], filled(PARTITIONING)] | None = option(
        'The whole wanted partitioning: `"day(ts), bucket(16, id)"`, or `none`.', "It takes the terms of `ctas`."
    )
    sort_by: Annotated[tuple[SortTerm, ...], filled(SORT_ORDER)] | None = option(
        'The whole wanted order: `"user_id, ts desc"`, or `none`.'
    )
    add: Annotated[tuple[tuple[Path, Column], ...], filled(_ADDITIONS)] | None = option(
        "Add columns: `\"note string comment 'free text', address.zip int\"`.",
        "A new column is optional, and null in earlier rows.",
    )
    rename: Annotated[tuple[tuple[Path, str], ...], filled(RENAMES)] | None = option(
        'Rename columns: `"ts=created_at"`.'
    )
    move: Annotated[tuple[ColumnMove, ...], filled(list_of(_read_move, "MOVES"))] | None = option(
        'Reorder columns: `"id first, note after name"`.',
        "A column goes `first`, `last`, `before` or `after` another, within one struct.",
    )
    widen: Annotated[tuple[tuple[Path, Column], ...], filled(COLUMN_TYPES)] | None = option(
        'Widen types: `"id long, price decimal(18,2)"`.',
        "That is int to long, float to double, or a decimal's precision. For more, use `ctas --cast`.",
    )
    drop: Annotated[tuple[Path, ...], filled(COLUMNS)] | None = option(
        'Drop columns: `"tmp, address.fax"`. It needs `--yes`.'
    )
    drop_not_null: Annotated[tuple[Path, ...], filled(COLUMNS)] | None = option(
        'Let required columns hold nulls: `"id, address.zip"`.'
    )
    target_file_size: FileSize | None = option(
        "Set the table's `write.target-file-size-bytes`. A table with no such property or policy has the default.",
        otherwise="512MB",
    )
    format_version: FormatVersion | None = option(
        "Upgrade the table to this Iceberg format version. It needs `--yes`.",
        "There is no way down again, and Athena cannot read version 3.",
    )
    properties: Properties | None = option("Set table properties.")

    def wanted(self, options: Options) -> Wanted:
        """`options` are these same ones, with the file size among the properties."""
        is_unsorted = [term.term for term in options.sort_by] == [Term(("none",))]
        return Wanted(
            partition_by=self.partition_by,
            sort_by=() if is_unsorted else self.sort_by or None,
            adds=self.add or (),
            renames=self.rename or (),
            moves=self.move or (),
            drops=self.drop or (),
            widenings=self.widen or (),
            optionals=self.drop_not_null or (),
            properties=options.properties,
            format_version=options.format_version,
        )
