"""A request for a Glue table, with the schema that icelift itself would give it."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from icelift.aws.arns import Arn
from icelift.aws.catalogs import glue_place
from icelift.aws.request import REPORTS, MigrationRequest, request_of
from icelift.catalogs.failures import explaining
from icelift.core.columns import Column, optional
from icelift.core.errors import RefusedError, UsageError
from icelift.core.iceberg_types import to_schema
from icelift.core.locations import canonical
from icelift.core.options import Options
from icelift.core.units import MB
from icelift.metastore.glue import GlueMetastore
from icelift.metastore.port import TableName
from icelift.planning.field_ids import assign_ids
from icelift.planning.names import lowered
from icelift.planning.partitioning import arrange_new
from icelift.planning.type_faults import type_faults
from icelift.sources.hive.schema import declared_avro_schema, table_schema
from icelift.sources.hive.serdes import is_avro
from icelift.sources.hive.table_types import check_migratable
from icelift.state.context import Context
from icelift.storage.s3_paths import S3Path

_REPORT_FOLDERS = dict(zip(REPORTS, ("table-compatibility", "object-compatibility", "object-migration"), strict=True))


@dataclass(frozen=True)
class RequestResources:
    """The resources on AWS that a new request is to name."""

    bucket: Arn
    role: Arn
    reports: S3Path
    destination: tuple[str, str] | None = None
    kms_key: Arn | None = None


def generate(context: Context, source: str, resources: RequestResources, options: Options) -> MigrationRequest:
    if (place := glue_place(context.config, source)) is None:
        raise UsageError(f"A request names a Glue table, and {source} is none. Give --source as catalog.db.table.")
    spec, database, name = place
    with explaining(spec):
        entry = GlueMetastore(spec).entry_or_link(TableName.of((database, name)))
    found = context.require_source(source)
    assert entry
    assert found.entry
    table = found.entry
    columns: tuple[Column, ...] = ()
    context.note_folders([canonical(found.folder)] * bool(table.location))
    if not found.kind.has_log:  # whose schema is in its log, where the Spark engine finds it
        check_migratable(table, source)
        avro = declared_avro_schema(table, found.reachable(context.stores), source) if is_avro(table) else None
        columns = assign_ids(lowered(tuple(map(optional, table_schema(table, avro, source).columns))), {}, 0)
    if faults := list(type_faults(columns, set())):
        raise RefusedError.because(*faults)
    glue_table = {
        "catalogId": entry.get("CatalogId") or resources.bucket.account,
        "databaseName": database,
        "tableName": name,
    }
    return request_of(_document(glue_table, columns, resources, options), "The request")


def _document(
    glue_table: dict[str, str], columns: Sequence[Column], resources: RequestResources, options: Options
) -> dict[str, Any]:
    namespace, name = resources.destination or (
        re.sub("[^0-9a-z_]", "_", glue_table[key]).lstrip("_") for key in ("databaseName", "tableName")
    )
    properties, folder = dict(options.properties), [*filter(None, resources.reports.key.split("/")), namespace, name]
    size = int(properties.get("write.target-file-size-bytes", 512 * MB)) // MB
    return {
        "roleARN": str(resources.role),
        "sourceType": "glueTable",
        "source": {"glueTable": glue_table},
        "destinationTable": {
            "tableBucketARN": str(resources.bucket),
            "namespace": namespace,
            "name": name,
            "encryptionConfiguration": resources.kms_key
            and {"sseAlgorithm": "aws:kms", "kmsKeyArn": str(resources.kms_key)},
            "properties": {"compressionCodec": properties.get("write.parquet.compression-codec", "zstd")},
            "schema": _schema(columns),
            "icebergSortOrder": _sort_order(columns, options),
        },
        "dataMigration": {
            "maintenanceSettings": {"icebergCompaction": {"targetFileSizeMB": size}},
            "migrationPolicies": {
                "unmatchedSourceFieldsPolicy": "drop" if options.drop_unmatched else "fail",
                "incompatibleValuesPolicy": "setNull" if options.null_incompatible else "fail",
            },
        },
        "reviewMigrationPlan": True,
        "migrationOutput": {
            "bucket": f"arn:{resources.bucket.partition}:s3:::{resources.reports.bucket}",
            "prefixes": {report: "/".join((*folder, own, "")) for report, own in _REPORT_FOLDERS.items()},
        },
    }


def _schema(columns: Sequence[Column]) -> dict[str, Any] | None:
    return {"type": "struct", "fields": json.loads(to_schema(columns).model_dump_json())["fields"]} if columns else None


def _sort_order(columns: Sequence[Column], options: Options) -> Any:
    order = arrange_new(columns, (), options).order
    return json.loads(order.model_dump_json()) if order.fields else None
