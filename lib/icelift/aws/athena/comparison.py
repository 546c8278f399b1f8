"""`verify --athena`: the same aggregates from both tables, by an engine that shares no code with ours.

Athena's answers come as text, in types that differ from Hive to Iceberg.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from icelift.aws.athena import sql
from icelift.aws.athena.client import Athena, QueryResult, Row, results_folder
from icelift.aws.athena.sql import AggregateQuery, AthenaTable
from icelift.aws.catalogs import glue_place
from icelift.aws.clients import client_for
from icelift.aws.spark.table_bucket import bucket_of
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target
from icelift.core.checks import Checks, Tolerance
from icelift.core.columns import Column, Kind, Path, dotted, fold
from icelift.core.errors import DataDiffersError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.results.aws import AthenaComparison, AthenaDifference
from icelift.core.results.migration import Lag
from icelift.core.units import counted
from icelift.metastore.glue import GlueMetastore
from icelift.state.context import Context
from icelift.state.locate import find_table

_DIFFERENCES_KEPT = 100

_EXACT = ("tinyint", "smallint", "integer", "bigint", "decimal")
_ROUNDING = 1e-9
_MILLISECOND = timedelta(milliseconds=1)  # to which Athena cuts or rounds a Hive table's timestamps


@dataclass(frozen=True)
class AthenaCheck:
    """Made before the long verification, so that a slip in the options shows at once."""

    context: Context
    athena: Athena
    sides: tuple[AthenaTable, AthenaTable]
    aggregate_queries: Sequence[AggregateQuery]
    left_out: tuple[str, ...]

    def run(self, lag: Lag | None) -> None:
        """`lag` is the source's, which would explain a difference."""
        result = self._compare()
        self.context.reporter.show(result)
        if result.equal:
            return
        first, shows_values = result.differences[0], self.context.checks.samples
        group = f" for {first.group}" if first.group else ""
        values = f": {first.source} in the source, {first.table} in the table" if shows_values else ""
        advice = "" if lag in (None, Lag()) else " The source has changed since the last sync, so sync first."
        message = (
            f"In Athena the two tables differ in {counted(result.differing, 'figure')}, "
            f"such as {first.aggregate}{group}{values}.{advice}"
        )
        raise DataDiffersError.because(fault(Code.ATHENA_DIFFERS, message, count=result.differing))

    def _compare(self) -> AthenaComparison:
        checks = self.context.checks
        found: list[AthenaDifference] = []
        groups = scanned = 0
        with self.context.step("verify", "Asking Athena"):
            for query in self.aggregate_queries:
                source, table = self.athena.ask(*map(query.sql_for, self.sides))
                found += differences(query, source, table, checks.tolerance)
                groups, scanned = len(source.rows), scanned + source.scanned_bytes + table.scanned_bytes
        found = list(dict.fromkeys(found))
        hidden: dict[str, Any] = {} if checks.samples else {"group": "", "source": None, "table": None}
        return AthenaComparison(
            workgroup=self.athena.workgroup,
            equal=not found,
            groups=groups,
            aggregates=sum(len(query.aggregates) for query in self.aggregate_queries),
            queries=tuple(query.sql_for(side) for query in self.aggregate_queries for side in self.sides),
            scanned_bytes=scanned,
            differing=len(found),
            differences=tuple(replace(one, **hidden) for one in found[:_DIFFERENCES_KEPT]),
            left_out=self.left_out,
        )


def prepare_check(
    context: Context, target: Target, source: str | None, options: Options, workgroup: str, output: str | None
) -> AthenaCheck:
    found, checks = find_table(context, target), context.checks
    _check_options(workgroup, checks)
    source = source or (found.state.source if found else None)
    place = glue_place(context.config, source) if source else None
    if source is None or place is None:
        raise UsageError("--athena needs a source that Athena can query. Give --source as a table of a Glue catalog.")
    target, table = (found.target, found.table) if found else (target, target.require())
    if str(target).lower() == source.lower():
        raise UsageError(
            f"Since the cutover {source} is the Iceberg table, so Athena has no source to compare it with."
        )
    region, name = GlueMetastore(place.spec).region, _name_in_athena(target)
    if (tracked := found and found.state.tracked_source(source)) and not options.shaping():
        options = tracked.recorded
    with context.step("list", f"Listing {source}"):
        inventory = context.list_source(source)
    columns = _match_columns(inventory, from_schema(table.schema()), options)
    sides = (
        AthenaTable(_in_catalog(*place), columns.source_sql),
        AthenaTable(name, {column: sql.quoted(column) for column in columns.source_sql}),
    )
    aggregate_queries = _aggregate_queries(checks, columns)
    athena = Athena(client_for("athena", context.config, region), workgroup, results_folder(output))
    return AthenaCheck(context, athena, sides, aggregate_queries, columns.left_out)


def _check_options(workgroup: str, checks: Checks) -> None:
    if not workgroup.strip():
        raise UsageError("--athena is empty. Give a workgroup, such as primary.")
    if checks.recent or checks.max_divergence:
        raise UsageError(
            "--athena compares exact figures, so it takes neither --recent nor --max-divergence. Use --where."
        )


@dataclass(frozen=True)
class _MatchedColumns:
    shared: dict[Path, Column]  # the table's columns and fields that the source has alike
    source_sql: dict[str, str]  # for each of those at the top level
    partition_keys: tuple[str, ...]
    left_out: tuple[str, ...]


def _match_columns(inventory: Inventory, columns: Sequence[Column], options: Options) -> _MatchedColumns:
    """`columns` are the table's."""
    assert inventory.declared
    renamed = {fold(path[0]): new for path, new in options.renames if len(path) == 1}
    computed = {fold(name) for name, _ in options.computed}
    values: dict[str, str] = {}
    twins: dict[str, Column] = {}
    for declared in inventory.declared.columns:
        name = renamed.get(fold(declared.name), declared.name)
        if (key := fold(name)) not in computed:
            values[key], twins[key] = sql.quoted(declared.name), replace(declared, name=name)
    keys = {fold(renamed.get(column.key, column.name)) for column in inventory.partition_columns}
    for column in columns:
        is_text_key = column.key in keys and column.key in twins and twins[column.key].kind is Kind.STRING
        if is_text_key and (cast := sql.as_type_of(values[column.key], column)):
            values[column.key], twins[column.key] = cast, column
    pairs = list(sql.comparable(columns, list(twins.values()), options))
    shared = {path: column for path, column in pairs if column}
    top_level = [path[0] for path in shared if len(path) == 1]
    return _MatchedColumns(
        shared=shared,
        source_sql={name: values[fold(name)] for name in top_level},
        partition_keys=tuple(name for name in top_level if fold(name) in keys),
        left_out=tuple(dotted(path) for path, column in pairs if not column),
    )


def _aggregate_queries(checks: Checks, columns: _MatchedColumns) -> list[AggregateQuery]:
    groups = sql.translated(checks.group_by, "--group-by") or [sql.quoted(key) for key in columns.partition_keys]
    aggregates = sql.translated(checks.aggregate, "--aggregate") or _usual_aggregates(columns.shared)
    condition = next(iter(sql.translated(checks.where and f"({checks.where}\n)", "--where")), None)
    if unknown := sql.unknown_columns(filter(None, (*groups, *aggregates, condition)), columns.source_sql):
        raise UsageError(f"--athena cannot use {unknown[0]!r}, which the two tables do not have alike. Use another.")
    return list(sql.in_pieces(groups, aggregates, condition))


def _usual_aggregates(columns: dict[tuple[str, ...], Column]) -> list[str]:
    return ["count(*)", *(one for path, column in columns.items() for one in sql.aggregates_of(path, column))]


def _name_in_athena(target: Target) -> tuple[str, ...]:
    if target.spec and target.spec.kind == "s3tables":
        return (f"s3tablescatalog/{bucket_of(target.spec).name}", *target.identifier)
    if target.spec and target.spec.kind == "glue":
        return _in_catalog(target.spec, *target.identifier)
    raise UsageError(f"--athena: Athena reads tables of Glue and of S3 Tables, and {target} is in neither.")


def _in_catalog(spec: CatalogSpec, database: str, table: str) -> tuple[str, ...]:
    return spec.properties.get("icelift.athena-catalog", "awsdatacatalog"), database, table


def differences(
    query: AggregateQuery, source: QueryResult, table: QueryResult, tolerance: Tolerance
) -> Iterator[AthenaDifference]:
    width = len(query.groups)
    theirs, ours = (_by_group(answer, width) for answer in (source, table))
    for key in theirs | ours:
        left, right = theirs.get(key), ours.get(key)
        group = ", ".join("null" if cell is None else cell for cell in (left or right or ())[:width])
        if left is None or right is None:
            yield AthenaDifference(group, "the group", "present" if left else None, "present" if right else None)
            continue
        for index, aggregate in enumerate(query.aggregates, width):
            if not _agree(
                _value(left[index], source.types[index]), _value(right[index], table.types[index]), tolerance
            ):
                yield AthenaDifference(group, aggregate, left[index], right[index])


def _by_group(answer: QueryResult, width: int) -> dict[tuple[object, ...], Row]:
    def key(text: str | None, kind: str) -> object:
        value = _value(text, kind)
        return repr(value) if isinstance(value, float) else value  # NaN is one group

    return {tuple(map(key, row[:width], answer.types)): row for row in answer.rows}


def _value(text: str | None, kind: str) -> object:
    if text is None:
        return None
    if kind.startswith(_EXACT):
        return Decimal(text)
    if kind in ("float", "real", "double"):
        return float(text)
    return _moment(text) if kind.startswith("timestamp") else text


def _moment(text: str) -> datetime | str:
    day, time, zone = [*text.split(" "), "", ""][:3]
    try:
        moment = datetime.fromisoformat(f"{day}T{time}{zone if zone[:1] in '+-' else ''}")
        return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone) if zone else UTC)
    except (ValueError, KeyError):  # a year that Python lacks
        return text.removesuffix(" UTC").rstrip("0")


def _agree(left: object, right: object, tolerance: Tolerance) -> bool:
    if isinstance(left, datetime) and isinstance(right, datetime):
        return abs(left - right) < _MILLISECOND
    if isinstance(left, float) and isinstance(right, float):
        close = math.isclose(left, right, rel_tol=max(tolerance.relative, _ROUNDING), abs_tol=tolerance.absolute)
        return close or (math.isnan(left) and math.isnan(right))
    return left == right
