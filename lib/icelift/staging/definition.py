"""The table without its rows: schema, spec, order and properties, as the updates that a commit would carry."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import SortOrder

from icelift.core.iceberg_types import to_schema
from icelift.core.locations import join
from icelift.planning.placement import Action
from icelift.planning.plan import Plan

FORMAT_VERSION = 2
_NEW_TABLE_DEFAULTS = {"write.parquet.compression-codec": "zstd"}


@dataclass(frozen=True)
class Definition:
    base: TableMetadata | None
    updates: tuple[update.TableUpdate, ...]

    def then(self, *updates: update.TableUpdate) -> Definition:
        return Definition(self.base, (*self.updates, *updates))

    def metadata(self) -> TableMetadata:
        if self.base:
            return update.update_table_metadata(self.base, self.updates)
        return update.update_table_metadata(
            MetastoreCatalog._empty_table_metadata(), self.updates, enforce_validation=True
        )

    @property
    def requirements(self) -> tuple[update.TableRequirement, ...]:
        if self.base is None:
            return (update.AssertCreate(),)
        return (
            update.AssertTableUUID(uuid=self.base.table_uuid),
            update.AssertRefSnapshotId(ref="main", snapshot_id=self.base.current_snapshot_id),
            update.AssertCurrentSchemaId(current_schema_id=self.base.current_schema_id),
            update.AssertLastAssignedFieldId(last_assigned_field_id=self.base.last_column_id),
            update.AssertDefaultSpecId(default_spec_id=self.base.default_spec_id),
        )


def creation(
    location: str, schema: Schema, spec: PartitionSpec, order: SortOrder, properties: Mapping[str, str]
) -> Definition:
    updates = (
        update.AssignUUIDUpdate(uuid=uuid.uuid4()),
        update.UpgradeFormatVersionUpdate(format_version=FORMAT_VERSION),
        update.AddSchemaUpdate(schema_=schema),
        update.SetCurrentSchemaUpdate(schema_id=-1),
        update.AddPartitionSpecUpdate(spec=spec),
        update.SetDefaultSpecUpdate(spec_id=-1),
        update.AddSortOrderUpdate(sort_order=order),
        update.SetDefaultSortOrderUpdate(sort_order_id=-1),
        update.SetLocationUpdate(location=location),
        update.SetPropertiesUpdate(updates=dict(properties)),
    )
    return Definition(None, updates)


def define(plan: Plan, base: TableMetadata | None, location: str, properties: Mapping[str, str]) -> Definition:
    columns, properties = plan.source.shape.columns, {**properties, **_safety_properties(plan)}
    if base is None:
        spec, order = plan.arrangement.spec, plan.arrangement.order
        return creation(location, to_schema(columns), spec, order, _NEW_TABLE_DEFAULTS | properties)
    definition = Definition(base, (update.SetPropertiesUpdate(updates=properties),))
    current = base.schema()
    schema = to_schema(columns, max(s.schema_id for s in base.schemas) + 1, current.identifier_field_ids)
    if schema.fields == current.fields:
        return definition
    return definition.then(update.AddSchemaUpdate(schema_=schema), update.SetCurrentSchemaUpdate(schema_id=-1))


def _safety_properties(plan: Plan) -> dict[str, str]:
    properties = {}
    if plan.files_to(Action.REGISTER).num_rows:
        properties["gc.enabled"] = "false"  # expiry and orphan removal would delete the source's files
        properties["schema.name-mapping.default"] = plan.mapping.model_dump_json()
    if plan.keeps_int96:
        properties["read.parquet.vectorization.enabled"] = "false"
    return properties


def data_folder(metadata: TableMetadata) -> str:
    return metadata.properties.get("write.data.path") or join(metadata.location, "data")


def metadata_folder(metadata: TableMetadata) -> str:
    return metadata.properties.get("write.metadata.path") or join(metadata.location, "metadata")
