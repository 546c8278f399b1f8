"""Looking at a table, and at a request's buckets, as the managed service will. It writes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import ClientError

from icelift.aws import eligibility
from icelift.aws.arns import Arn
from icelift.aws.catalogs import glue_place
from icelift.aws.clients import calling, client_for, has_code, unless_missing
from icelift.aws.eligibility import RegionAndAccount
from icelift.aws.request import ENCRYPTION, REPORTS, UNMATCHED, MigrationRequest
from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import IceliftError, RefusedError, UsageError
from icelift.core.findings import Code, Finding, Severity, fault, warning
from icelift.core.inventory import Inventory
from icelift.core.locations import canonical, contains
from icelift.core.results.aws import Eligibility, Obstacle, Reason
from icelift.metastore.entries import table_of
from icelift.metastore.factory import fetch_partitions
from icelift.metastore.glue import GlueMetastore
from icelift.metastore.port import TableName
from icelift.metastore.spark_table import stated_location
from icelift.metastore.table import HiveTable
from icelift.state.context import Context
from icelift.storage.aws import aws_client
from icelift.storage.s3_errors import status_of
from icelift.storage.s3_paths import S3Path

_OF_THE_REQUEST = ("table-bucket", "report-bucket", "encryption", "schema")


@dataclass
class Preflight:
    """Gathers what would stop a managed migration, and what could not be checked."""

    context: Context
    bucket: Arn | None = None  # the table bucket
    request: MigrationRequest | None = None
    _obstacles: list[Obstacle] = field(default_factory=list)
    _unchecked: list[str] = field(default_factory=list)
    _source_folders: Sequence[str] = ()

    @property
    def result(self) -> Eligibility:
        return Eligibility(not self._obstacles, tuple(self._obstacles), tuple(self._unchecked))

    def check_all(self, source: str, *, requires_kms: bool) -> Eligibility:
        with self.context.step("preflight", "Checking the source and the buckets"):
            self.check_source(source)
            self.check_table_bucket(requires_kms=requires_kms)
            self.check_output()
        return self.result

    def check_source(self, source: str, inventory: Inventory | None = None) -> None:
        """`inventory` is its listing, where the caller has one."""
        if (place := glue_place(self.context.config, source)) is None:
            self._add("catalog", "It is not a table of the Glue Data Catalog.")
            return
        (spec, database, name), regions = place, eligibility.offered_regions(self.context.config)
        glue, stored_as = GlueMetastore(spec), TableName.of((database, name))
        where = RegionAndAccount(glue.region, self.request.catalog_id if self.request else None)
        entry = None
        with self._trying("the Glue table", only_if_denied=True), explaining(spec):
            if (entry := glue.entry_or_link(stored_as)) is None:
                self._add("catalog", f"Glue has no table {database}.{name} in {where.region}.")
        where = RegionAndAccount(where.region, where.account or (entry or {}).get("CatalogId"))
        self._obstacles += eligibility.in_region_and_account(where, self.bucket, regions)
        if entry is None:
            return
        table = table_of(glue.fields, *stored_as, entry)
        self._obstacles += (unfit := list(eligibility.in_entry(entry, table)))
        if not any(obstacle.reason not in ("lake-formation", "table-type") for obstacle in unfit):
            self._check_objects(source, spec, table, inventory, where)

    def check_assessed(self, source: str, inventory: Inventory | None, findings: Iterable[Finding]) -> None:
        """With what icelift itself has found in the files. It raises nothing."""
        try:
            self.check_source(source, inventory)
        except IceliftError as error:
            self._unchecked.append(f"Could not check the table: {error}")
        for finding in (one for one in findings if one.severity is Severity.ERROR and not self._obstacles):
            if finding.code in (Code.NOT_DATA, Code.DAMAGED_FILE):
                self._add("objects", f"It has objects that are not whole Parquet files, such as {finding.file}.")
            else:
                self._unchecked.append(f"The service may fail where icelift does: {finding.message}")

    def check_table_bucket(self, *, requires_kms: bool) -> None:
        if self.bucket is None:
            self._unchecked.append("The account, the buckets' Region and the encryption need --table-bucket.")
            return
        client, bucket = client_for("s3tables", self.context.config, self.bucket.region), str(self.bucket)

        def find(action: str, call: Any, **names: str) -> Any:
            return unless_missing(action, lambda: call(tableBucketARN=bucket, **names))

        with self._trying("the table bucket"):
            if find("GetTableBucket", client.get_table_bucket) is None:
                self._add("table-bucket", f"There is no table bucket {bucket}.")
                return
        if self.request:
            namespace, name = self.request.namespace, self.request.name
            with self._trying("the namespace and the name"):
                if find("GetNamespace", client.get_namespace, namespace=namespace) is None:
                    self._add("table-bucket", f"The table bucket has no namespace {namespace}. Create it first.")
                elif find("GetTable", client.get_table, namespace=namespace, name=name):
                    self._add("table-bucket", f"The table bucket has a table {namespace}.{name} already.")
        if requires_kms:  # a failure to look is no pass here
            encryption = self.request and self.request.get(ENCRYPTION)
            if not encryption:
                default = find("GetTableBucketEncryption", client.get_table_bucket_encryption)
                encryption = default["encryptionConfiguration"] if default else {}
            if encryption.get("sseAlgorithm") != "aws:kms":
                self._add("encryption", f"The table would not be encrypted with KMS. Name a key in {ENCRYPTION}.")

    def check_output(self) -> None:
        """The role, and the bucket for the reports."""
        if self.request is None or self.bucket is None:
            return
        if (owner := self.request.role.account) != self.bucket.account:
            self._add("account", f"The role is in the account {owner}, and the table bucket in {self.bucket.account}.")
        name, where = self.request.report_bucket, RegionAndAccount(self.bucket.region, self.bucket.account)
        self._check_bucket(name, where, "The report bucket", "report-bucket")
        for folder in dict.fromkeys(map(self.request.report_folder, REPORTS)):
            if any(contains(root, folder) for root in self._source_folders):
                self._add("report-bucket", f"Reports would go to {folder}, where they would be taken for table data.")

    def _check_objects(
        self, source: str, spec: CatalogSpec, table: HiveTable, inventory: Inventory | None, where: RegionAndAccount
    ) -> None:
        if table.keys and table.flag("projection.enabled"):
            with self._trying("the partitions"):
                if not fetch_partitions(spec, table):
                    self._add("partitions", "It has partition projection, and no registered partitions.")
        root = stated_location(table)
        wanted = RegionAndAccount(self.bucket.region, self.bucket.account) if self.bucket else where
        self._check_bucket(S3Path.of(root).bucket, wanted, "Its bucket", None, canonical(root))
        if any(obstacle.reason == "location" for obstacle in self._obstacles):
            return
        with self._trying("the source's objects"):
            inventory = inventory or self.context.list_source(source)
            self._source_folders = inventory.roots
            drops = bool(self.request and self.request.get(UNMATCHED) == "drop")
            self._obstacles += eligibility.in_listing(inventory, drops_unmatched=drops)
            self._add_all("schema", eligibility.in_schema(self.request, inventory) if self.request else ())

    def _check_bucket(
        self, name: str, wanted: RegionAndAccount, title: str, reason: Reason | None, folder: str = ""
    ) -> None:
        client = aws_client("s3", self.context.stores.properties_at(folder or f"s3://{name}"), "s3")
        with self._trying(f"the bucket {name}"), calling("s3", "ListBucket"):
            try:
                region = client.head_bucket(Bucket=name).get("BucketRegion")
            except ClientError as error:
                if status_of(error) != 404:
                    raise
                self._add(reason or "location", f"{title}, {name}, does not exist.")
                return
            if region and wanted.region not in (None, region):
                self._add(reason or "region", f"{title}, {name}, is in {region}, and not in {wanted.region}.")
            try:
                if wanted.account:  # S3 does not say who owns a bucket, but denies a call that expects another owner
                    client.head_bucket(Bucket=name, ExpectedBucketOwner=wanted.account)
            except ClientError as error:
                if status_of(error) != 403:
                    raise
                self._add(reason or "account", f"{title}, {name}, does not belong to the account {wanted.account}.")

    def _add(self, reason: Reason, message: str) -> None:
        self._obstacles.append(Obstacle(reason, message))

    def _add_all(self, reason: Reason, messages: Iterable[str]) -> None:
        self._obstacles += (Obstacle(reason, message) for message in messages)

    @contextmanager
    def _trying(self, what: str, *, only_if_denied: bool = False) -> Iterator[None]:
        """The service works under a role of its own, so what we may not read is no obstacle."""
        try:
            yield
        except (UsageError, RefusedError) as error:
            if only_if_denied and not has_code(error.__cause__ or error, "AccessDeniedException"):
                raise
            self._unchecked.append(f"Could not check {what}: {error}")


def accept(context: Context, result: Eligibility, *, forced: bool = False) -> None:
    """Raises unless the table is eligible. Nothing forces a way past a demand for KMS."""
    reporter = context.reporter
    reporter.show(result)
    reporter.add(*(warning(Code.UNCHECKED, message) for message in result.unchecked))
    blocking = [obstacle for obstacle in result.obstacles if not forced or obstacle.reason == "encryption"]
    for obstacle in result.obstacles:
        reporter.add((fault if obstacle in blocking else warning)(Code.MANAGED_REFUSAL, obstacle.message))
    if blocking:
        is_the_tables = any(obstacle.reason not in _OF_THE_REQUEST for obstacle in blocking)
        way_on = "Mend that, or try --engine spark, which takes most such tables." if is_the_tables else "Mend that."
        raise RefusedError(f"The managed migration is not possible for {context.source} ({result.reasons}). {way_on}")
