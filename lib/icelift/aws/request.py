"""A request file: the JSON of StartTableMigration, checked, with the service's defaults."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icelift.aws.arns import Arn, parse_arn
from icelift.aws.model import conformed, start_shape
from icelift.catalogs.config_documents import parse_document
from icelift.core.clauses import SortTerm, Term
from icelift.core.columns import Column, scalars
from icelift.core.errors import UsageError
from icelift.core.limits import MAX_DOCUMENT_BYTES
from icelift.core.locations import join
from icelift.core.options import Options
from icelift.core.type_syntax import parse_schema
from icelift.planning.partitioning import arrange_new

REPORTS = ("tableCompatibilityReport", "objectCompatibilityReport", "objectMigrationReport")
_MAINTENANCE = "dataMigration.maintenanceSettings"
_POLICIES = "dataMigration.migrationPolicies"
FORMAT_VERSION = "destinationTable.properties.icebergFormatVersion"
CODEC = "destinationTable.properties.compressionCodec"
DICTIONARY = "destinationTable.properties.dictionaryEncoding"
ENCRYPTION = "destinationTable.encryptionConfiguration"
STORAGE_CLASS = "destinationTable.storageClassConfiguration"
TAGS = "destinationTable.tags"
SCHEMA = "destinationTable.schema"
SORT_ORDER = "destinationTable.icebergSortOrder"
FILE_SIZE = f"{_MAINTENANCE}.icebergCompaction.targetFileSizeMB"
COMPACTION = f"{_MAINTENANCE}.icebergCompaction.strategy"
MIN_SNAPSHOTS = f"{_MAINTENANCE}.icebergSnapshotManagement.minSnapshotsToKeep"
SNAPSHOT_HOURS = f"{_MAINTENANCE}.icebergSnapshotManagement.maxSnapshotAgeHours"
UNMATCHED = f"{_POLICIES}.unmatchedSourceFieldsPolicy"
INCOMPATIBLE = f"{_POLICIES}.incompatibleValuesPolicy"
REVIEW = "reviewMigrationPlan"
_DEFAULTS = {
    FORMAT_VERSION: 2,
    CODEC: "zstd",
    DICTIONARY: True,
    FILE_SIZE: 512,
    COMPACTION: "binpack",
    MIN_SNAPSHOTS: 3,
    SNAPSHOT_HOURS: 120,
    UNMATCHED: "fail",
    INCOMPATIBLE: "fail",
    REVIEW: False,
}
_TRANSFORM = re.compile(r"(identity|year|month|day|hour|void)|(bucket|truncate)\[([1-9][0-9]{0,8})\]")
_MAX_SORT_FIELDS = 5


@dataclass(frozen=True)
class MigrationRequest:
    """The input of StartTableMigration."""

    document: Mapping[str, Any]  # as the service takes it

    def get(self, setting: str) -> Any:
        """By its dotted name. None for one that is not given and has no default."""
        value: Any = self.document
        for key in setting.split("."):
            if (value := value.get(key)) is None:
                return _DEFAULTS.get(setting)
        return value

    @property
    def role(self) -> Arn:
        return parse_arn(self.document["roleARN"], "role", "roleARN")

    @property
    def table_bucket(self) -> Arn:
        return parse_arn(self.get("destinationTable.tableBucketARN"), "table bucket", "destinationTable.tableBucketARN")

    @property
    def namespace(self) -> str:
        return str(self.get("destinationTable.namespace"))

    @property
    def name(self) -> str:
        return str(self.get("destinationTable.name"))

    @property
    def target(self) -> str:
        return f"{self.table_bucket.name}.{self.namespace}.{self.name}"

    @property
    def destination(self) -> dict[str, str]:
        """As the calls of S3 Tables name a table."""
        return {"tableBucketARN": str(self.table_bucket), "namespace": self.namespace, "name": self.name}

    @property
    def catalog_id(self) -> str:
        return str(self.get("source.glueTable.catalogId"))

    @property
    def glue_table(self) -> tuple[str, str]:
        return self.get("source.glueTable.databaseName").lower(), self.get("source.glueTable.tableName").lower()

    @property
    def kms_key(self) -> str | None:
        return self.get(f"{ENCRYPTION}.kmsKeyArn") or None

    @property
    def report_bucket(self) -> str:
        return parse_arn(self.get("migrationOutput.bucket"), "general purpose bucket", "migrationOutput.bucket").name

    def report_prefix(self, report: str) -> str:
        return str(self.get(f"migrationOutput.prefixes.{report}") or "")

    def report_folder(self, report: str, root: str | None = None) -> str:
        """`root` takes the bucket's place."""
        names = [name for name in self.report_prefix(report).split("/") if name]
        if {".", ".."} & set(names):
            raise UsageError(f"migrationOutput.prefixes.{report} has . or .. as a folder. Name a plain prefix.")
        return join(root or f"s3://{self.report_bucket}", *names)

    @property
    def schema_text(self) -> str | None:
        """In Iceberg's JSON."""
        if (schema := self.get(SCHEMA)) is None:
            return None
        identifiers = {"identifier-field-ids": schema.get("identifierFieldIds", [])}
        return json.dumps({"type": "struct", "fields": schema["fields"], **identifiers})

    @property
    def columns(self) -> tuple[Column, ...]:
        return parse_schema(self.schema_text, SCHEMA) if self.schema_text else ()

    @property
    def sort_by(self) -> tuple[SortTerm, ...]:
        paths, terms = {column.field_id: path for path, column in scalars(self.columns)}, []
        for index, field in enumerate(self.get(f"{SORT_ORDER}.fields") or ()):
            where = f"{SORT_ORDER}.fields[{index}]"
            if field["sourceId"] not in paths:
                raise UsageError(
                    f"{where}: no column of the schema with one value a row has the id {field['sourceId']}."
                )
            if not (found := _TRANSFORM.fullmatch(field["transform"].replace(" ", "").lower())):
                raise UsageError(
                    f"{where}: use identity, year, month, day, hour, bucket[N] or truncate[N] as transform."
                )
            term = Term(paths[field["sourceId"]], found[1] or found[2], int(found[3]) if found[3] else None)
            terms.append(SortTerm(term, field["direction"] == "desc", field["nullOrder"] == "nulls-first"))
        return tuple(terms)

    @property
    def takes_all(self) -> bool:
        """Files that no registered partition holds must not be left behind."""
        return bool(self.get(UNMATCHED) == "fail")

    @property
    def leniency(self) -> dict[str, str]:
        """The two policies, as options."""
        nulls = self.get(INCOMPATIBLE) == "setNull"
        return {"unmatched_fields": self.get(UNMATCHED), "incompatible_values": "set-null" if nulls else "fail"}


def parse_request(text: str, path: str) -> MigrationRequest:
    return request_of(_document(text, path), path)


def request_of(document: Any, where: str) -> MigrationRequest:
    request = MigrationRequest(conformed(document, start_shape(), f"{where}:"))
    try:
        _check_beyond_the_model(request)
    except UsageError as error:
        raise UsageError(f"{where}: {str(error).replace('--sort-by', SORT_ORDER)}") from None
    return request


def _document(text: str, path: str) -> Any:
    """JSON first: YAML would misread an escaped emoji, and a tab in a text."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise UsageError(f"{path}: the key {repeated[0]!r} is given twice. Keep one.")
        return dict(pairs)

    if not text.strip():
        raise UsageError(f"{path} is empty. icelift aws migration generate writes a request.")
    if len(text) <= MAX_DOCUMENT_BYTES:
        try:
            return json.loads(text, object_pairs_hook=without_repeats, parse_int=str)
        except (ValueError, RecursionError):
            pass
    return parse_document(text, path)


def _check_beyond_the_model(request: MigrationRequest) -> None:
    """The rules that the model states only in prose."""
    _ = request.role, request.table_bucket, request.report_bucket
    if request.get(FORMAT_VERSION) not in (2, 3):
        raise UsageError(f"{FORMAT_VERSION} must be 2 or 3.")
    if request.get(COMPACTION) != "binpack":
        raise UsageError(f"{COMPACTION} must be binpack. To sort the rows, give {SORT_ORDER}.")
    if (request.get(f"{ENCRYPTION}.sseAlgorithm") == "aws:kms") != bool(request.kms_key):
        raise UsageError(f"{ENCRYPTION} needs kmsKeyArn with aws:kms, and takes none with AES256.")
    fields = request.get(f"{SORT_ORDER}.fields") or ()
    if fields and not request.get(SCHEMA):
        raise UsageError(f"{SORT_ORDER} names columns by their ids, so it needs {SCHEMA}.")
    if len(fields) > _MAX_SORT_FIELDS:
        raise UsageError(f"{SORT_ORDER} has {len(fields)} fields. Keep at most {_MAX_SORT_FIELDS}.")
    arrange_new(request.columns, (), Options(sort_by=request.sort_by))
