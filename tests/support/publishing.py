"""Publishes a few rows through a Target as the pipeline does, but with no Spark."""

import time
import uuid
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.table.name_mapping import create_mapping_from_schema
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField, StringType, StructType, TimestamptzType

from icelift.catalogs.creation import begin_table
from icelift.catalogs.placeholder import PENDING
from icelift.storage import Stores

ROWS = [{"id": 1, "region": "eu"}, {"id": 2, "region": "eu"}]


def shape(ids=(9, 4, 2, 7, 3), doc=None):
    """By default the ids are sparse, and not in the order in which a catalog would give them."""
    schema = Schema(
        NestedField(ids[0], "id", LongType(), doc=doc),
        NestedField(ids[1], "place", StructType(NestedField(ids[4], "city", StringType()))),
        NestedField(ids[2], "at", TimestamptzType()),
        NestedField(ids[3], "region", StringType()),
    )
    spec = PartitionSpec(PartitionField(ids[3], 1000, IdentityTransform(), "region"))
    return schema, spec, SortOrder(SortField(ids[0], IdentityTransform()))


@dataclass
class Commit:
    metadata: object
    requirements: tuple
    updates: tuple

    def to(self, target):
        return target.commit(self.metadata, self.requirements, self.updates)


def first_commit(start, shape, properties=()):
    schema, spec, order = shape
    mapping = {"schema.name-mapping.default": create_mapping_from_schema(schema).model_dump_json()}
    setting = update.SetPropertiesUpdate(updates=mapping | dict(properties))
    if start.table:
        return append(start.table.metadata, start.grants, setting, update.RemovePropertiesUpdate(removals=[PENDING]))
    creation = (
        update.AssignUUIDUpdate(uuid=start.table_uuid or uuid.uuid4()),
        update.UpgradeFormatVersionUpdate(format_version=2),
        update.AddSchemaUpdate(schema_=schema),
        update.SetCurrentSchemaUpdate(),
        update.AddPartitionSpecUpdate(spec=spec),
        update.SetDefaultSpecUpdate(),
        update.AddSortOrderUpdate(sort_order=order),
        update.SetDefaultSortOrderUpdate(),
        update.SetLocationUpdate(location=start.location),
        setting,
    )
    empty = update.update_table_metadata(MetastoreCatalog._empty_table_metadata(), creation, enforce_validation=True)
    commit = append(empty, start.grants)
    return Commit(commit.metadata, (update.AssertCreate(),), creation + commit.updates)


def append(base, grants, *changes):
    io, snapshot_id, parent = Stores.of(grants).file_io(), base.new_snapshot_id(), base.current_snapshot()
    sink, path = pa.BufferOutputStream(), f"{base.location}/data/{uuid.uuid4()}.parquet"
    pq.write_table(pa.Table.from_pylist(ROWS), sink)
    with io.new_output(path).create() as output:
        size = output.write(sink.getvalue().to_pybytes())
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record("eu"),
        record_count=len(ROWS),
        file_size_in_bytes=size,
    )
    output = io.new_output(f"{base.location}/metadata/{uuid.uuid4()}-m0.avro")
    with write_manifest(2, base.spec(), base.schema(), output, snapshot_id, "deflate") as manifest:
        entry = ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot_id, data_file=file)
        manifest.add_entry(entry)
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=base.current_snapshot_id,
        sequence_number=base.next_sequence_number(),
        timestamp_ms=time.time_ns() // 1_000_000,
        manifest_list=f"{base.location}/metadata/snap-{snapshot_id}-0-{uuid.uuid4()}.avro",
        summary=Summary(Operation.APPEND),
        schema_id=base.current_schema_id,
    )
    output = io.new_output(snapshot.manifest_list)
    with write_manifest_list(2, output, snapshot_id, base.current_snapshot_id, snapshot.sequence_number, "null") as out:
        out.add_manifests([manifest.to_manifest_file(), *(parent.manifests(io) if parent else ())])
    move = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
    updates = (*changes, update.AddSnapshotUpdate(snapshot=snapshot), move)
    requirements = (
        update.AssertTableUUID(uuid=base.table_uuid),
        update.AssertRefSnapshotId(ref="main", snapshot_id=base.current_snapshot_id),
        update.AssertCurrentSchemaId(current_schema_id=base.current_schema_id),
    )
    return Commit(update.update_table_metadata(base, updates), requirements, updates)


def publish(target, wanted=None, properties=()):
    wanted = wanted or shape()
    first_commit(begin_table(target, *wanted), wanted, properties).to(target)
    return target.require()


def next_commit(target, *changes):
    table = target.require()
    return append(table.metadata, target.grants(table), *changes)


def rows_of(table):
    """Under a filter, so that a manifest with the wrong spec would show."""
    return table.scan("region == 'eu'", ("id", "region")).to_arrow().to_pylist()
