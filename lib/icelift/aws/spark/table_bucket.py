"""What S3 Tables takes only through its own API, and not through its Iceberg endpoint."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from icelift.aws import request as names
from icelift.aws.arns import Arn, parse_arn, partition_of
from icelift.aws.clients import calling, has_code, unless_missing
from icelift.aws.model import conformed
from icelift.aws.request import MigrationRequest
from icelift.catalogs.placeholder import Shape
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target
from icelift.storage.aws import aws_client


def bucket_of(spec: CatalogSpec) -> Arn:
    warehouse = spec.properties.get("warehouse", "")
    region = spec.properties.get("rest.signing-region") or spec.properties.get("client.region")
    if region and (through_glue := re.fullmatch(r"(\d{12}):s3tablescatalog/(.+)", warehouse)):
        return Arn(partition_of(region), "s3tables", region, through_glue[1], f"bucket/{through_glue[2]}")
    return parse_arn(warehouse, "table bucket", f"The warehouse of catalog {spec.name!r}")


@dataclass(frozen=True)
class TableBucket:
    """The table bucket that is to hold a request's table."""

    target: Target
    request: MigrationRequest

    @cached_property
    def _bucket(self) -> Arn:
        assert self.target.spec
        return bucket_of(self.target.spec)

    @cached_property
    def _client(self) -> Any:
        """With the catalog's own identity, as that is who will write the table."""
        assert self.target.spec
        own = {key: value for key, value in self.target.spec.properties.items() if key.startswith("client.")}
        return aws_client(
            "s3tables", own | self.target.config.aws | {"s3tables.region": self._bucket.region}, "s3tables"
        )

    @property
    def _names(self) -> dict[str, str]:
        namespace, name = self.target.identifier
        return {"tableBucketARN": str(self._bucket), "namespace": namespace, "name": name}

    @property
    def settings_at_creation(self) -> dict[str, Any]:
        """None of these can be changed afterwards."""
        given = {setting: self.request.get(setting) for setting in (names.ENCRYPTION, names.STORAGE_CLASS, names.TAGS)}
        return {setting.rpartition(".")[2]: value for setting, value in given.items() if value}

    def create(self, shape: Shape, properties: Mapping[str, str]) -> None:
        schema, spec, order = (json.loads(part.model_dump_json()) for part in shape)
        parts = {
            "schemaV2": schema,
            "partitionSpec": spec if spec["fields"] else None,
            "writeOrder": order if order["fields"] else None,
            "properties": dict(properties),
        }
        model = self._client.meta.service_model.operation_model("CreateTable").input_shape.members["metadata"]
        metadata = conformed({"iceberg": parts}, model, "The table's metadata")
        with calling("s3tables", "CreateTable"):
            try:
                self._client.create_table(
                    **self._names, format="ICEBERG", metadata=metadata, **self.settings_at_creation
                )
            except ClientError as error:
                if not has_code(error, "ConflictException"):  # the caller looks at whose table that is
                    raise

    def configure_maintenance(self) -> None:
        get = self.request.get
        settings = {
            "icebergCompaction": {"targetFileSizeMB": get(names.FILE_SIZE), "strategy": get(names.COMPACTION)},
            "icebergSnapshotManagement": {
                "minSnapshotsToKeep": get(names.MIN_SNAPSHOTS),
                "maxSnapshotAgeHours": get(names.SNAPSHOT_HOURS),
            },
        }
        for kind, values in settings.items():
            with calling("s3tables", "PutTableMaintenanceConfiguration"):
                value = {"status": "enabled", "settings": {kind: values}}
                self._client.put_table_maintenance_configuration(**self._names, type=kind, value=value)

    def has_kms_by_default(self) -> bool:
        found = unless_missing(
            "GetTableBucketEncryption",
            lambda: self._client.get_table_bucket_encryption(tableBucketARN=str(self._bucket)),
        )
        return bool(found and found.get("encryptionConfiguration", {}).get("sseAlgorithm") == "aws:kms")
