"""Writing a sample in a layout to a scratch table, and asking Iceberg's planner what each query would read."""

from __future__ import annotations

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import IdentityTransform

from icelift.catalogs.manifest_entries import files_matching
from icelift.core.columns import Column, Kind, walk
from icelift.core.iceberg_types import to_schema
from icelift.core.locations import join
from icelift.core.options import Options
from icelift.core.results.maintenance import Scanned, Trial
from icelift.maintenance.advice.candidates import CandidateLayout
from icelift.maintenance.advice.queries import WorkloadQuery
from icelift.planning.partitioning import Arrangement, arrange_new
from icelift.spark import sql
from icelift.spark.session import add_path_catalog
from icelift.staging import z_order
from icelift.staging.definition import creation
from icelift.staging.path_tables import latest_metadata, write_path_table
from icelift.staging.rewrite import WRITE_OPTIONS
from icelift.staging.sort_order import sorted_column
from icelift.state.context import Context

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PIECE = "icelift_piece"
_MAX_PIECES = 500  # beyond that, one file of a trial stands for several


@dataclass(frozen=True)
class TrialSample:
    """The rows on which each layout is tried, and the sizes that they stand for."""

    rows: DataFrame
    count: int
    columns: tuple[Column, ...]
    table_bytes: int
    file_size: int


def try_layout(
    context: Context, folder: str, sample: TrialSample, layout: CandidateLayout, queries: Sequence[WorkloadQuery]
) -> Trial:
    """Each file of the trial stands for the share of the table's bytes that it has of the sample's rows."""
    options = Options(layout.partition_by, layout.sort_by, layout.z_order_by)
    arrangement = arrange_new(sample.columns, (), options)
    table = _write(context, join(folder, f"trial_{uuid.uuid4().hex}"), sample, arrangement)

    def scaled(files: Sequence[DataFile]) -> Scanned:
        sizes = [file.record_count * sample.table_bytes / sample.count for file in files]
        return Scanned(sum(max(1, round(size / sample.file_size)) for size in sizes), round(sum(sizes)))

    by_query = [scaled(planned_files(table, query)) for query in queries]
    return trial_of(arrangement, scaled(files_matching(table)).files, by_query)


def planned_files(table: Table, query: WorkloadQuery) -> list[DataFile]:
    return [file for scan in query.scans for file in files_matching(table, scan.expression)]


def trial_of(arrangement: Arrangement, files: int, by_query: Sequence[Scanned]) -> Trial:
    return Trial(
        tuple(text for text in arrangement.partition_text if not text.startswith("void(")),
        tuple(str(term).removesuffix(" asc nulls first") for _, term in arrangement.sort),
        tuple(str(bound.term) for bound in arrangement.z_order),
        files,
        Scanned(sum(one.files for one in by_query), sum(one.bytes for one in by_query)),
        tuple(by_query),
    )


def _write(context: Context, folder: str, sample: TrialSample, arrangement: Arrangement) -> Table:
    """A further partition field cuts each partition into files, so that one small job writes them all."""
    piece = Column(_PIECE, Kind.INT, field_id=max(column.field_id or 0 for _, column in walk(sample.columns)) + 1)
    cut = PartitionField(piece.field_id or 0, arrangement.spec.last_assigned_field_id + 1, IdentityTransform(), _PIECE)
    spec = PartitionSpec(*arrangement.spec.fields, cut, spec_id=0)
    properties = {"write.parquet.compression-codec": "uncompressed", "write.metadata.metrics.default": "truncate(16)"}
    metadata = creation(folder, to_schema((*sample.columns, piece)), spec, UNSORTED_SORT_ORDER, properties).metadata()
    write_path_table(context.stores, metadata)
    catalog, (warehouse, _, name) = f"icelift_trial_{uuid.uuid4().hex}", folder.rpartition("/")
    add_path_catalog(context.engine.spark, catalog, warehouse)
    _in_pieces(sample, arrangement).writeTo(f"{catalog}.{sql.name(name)}").options(**WRITE_OPTIONS).append()
    return context.open_metadata(latest_metadata(context.stores, folder))


def _in_pieces(sample: TrialSample, arrangement: Arrangement) -> DataFrame:
    from pyspark.sql import Window
    from pyspark.sql.functions import ceil, count, expr, lit, row_number

    rows, place = sample.rows, "__icelift_place"
    order = [sorted_column(expr(bound.sql), term.descending, term.nulls_first) for bound, term in arrangement.sort]
    if arrangement.z_order:
        rows, order = z_order.with_z_key(rows, arrangement.z_order, sample.count), [expr(z_order.KEY)]
    rows = rows.selectExpr("*", f"{arrangement.partition_values} as {place}")
    per_piece = sample.count / min(_MAX_PIECES, math.ceil(sample.table_bytes / sample.file_size))
    partition = Window.partitionBy(place)
    size, rank = count(lit(1)).over(partition), row_number().over(partition.orderBy(*order or [lit(0)])) - 1
    rows = rows.withColumn(_PIECE, (rank.cast("long") * ceil(size / per_piece) / size).cast("int"))
    names = [sql.name(column.name) for column in sample.columns]
    return rows.repartition(place, _PIECE).sortWithinPartitions(place, _PIECE).selectExpr(*names, _PIECE)
