"""The policies of a managed migration: for the role that the service assumes, and for whoever runs icelift."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from icelift.aws.iam.document import Account, Allow, Document, actions, literal, policies, trust_policy
from icelift.aws.request import ENCRYPTION, REPORTS, STORAGE_CLASS, TAGS, MigrationRequest

SERVICE = "migration.s3tables.amazonaws.com"
_TABLE_WRITES = (
    "GetTable GetTableMetadataLocation UpdateTableMetadataLocation GetTableData PutTableData "
    "PutTableMaintenanceConfiguration"
)
_NAMES_A_STATEMENT = 20  # of up to 255 characters, so that it fits a policy
_AT_CREATION = {TAGS: "TagResource", ENCRYPTION: "PutTableEncryption", STORAGE_CLASS: "PutTableStorageClass"}


@dataclass(frozen=True)
class ManagedJob:
    """What one managed migration touches."""

    request: MigrationRequest
    folders: Sequence[str]  # the source's
    keys: Sequence[str] = ()  # KMS keys that buckets use by default
    inputs: Sequence[str] = ()  # objects that the caller reads, such as the request

    @property
    def reports(self) -> tuple[str, ...]:
        bucket = self.account.bucket(f"s3://{self.request.report_bucket}")
        return tuple(f"{bucket}/{literal(self.request.report_prefix(report))}*" for report in REPORTS)

    @property
    def account(self) -> Account:
        return Account.of(self.request.table_bucket)

    def on_the_table(self, sid: str, names: str) -> Allow:
        return on_table(sid, names, str(self.request.table_bucket), self.request.namespace, self.request.name)


def on_table(sid: str, names: str, bucket: str, namespace: str, name: str) -> Allow:
    """A table's ARN holds an id that it has yet to get, so its name is a condition."""
    named = {"StringEquals": {"s3tables:namespace": namespace, "s3tables:tableName": name}}
    return Allow(sid, actions("s3tables", names), (f"{bucket}/table/*",), named)


def by_namespace(allowed: Iterable[Allow]) -> Iterator[Allow]:
    """Joins the statements of `on_table`, of which an estate has too many for a role."""
    tables: defaultdict[tuple[str, tuple[str, ...], tuple[str, ...], str], list[str]] = defaultdict(list)
    for one in allowed:
        if name := (named := one.condition.get("StringEquals", {})).get("s3tables:tableName"):
            tables[one.sid, one.actions, one.resources, named["s3tables:namespace"]].append(name)
        else:
            yield one
    for (sid, calls, resources, namespace), names in tables.items():
        for start in range(0, len(names), _NAMES_A_STATEMENT):
            named = {"s3tables:namespace": namespace, "s3tables:tableName": names[start : start + _NAMES_A_STATEMENT]}
            yield Allow(sid, calls, resources, {"StringEquals": named})


def creation(request: MigrationRequest | None, bucket: str) -> Iterator[Allow]:
    yield Allow("CreateTable", ("s3tables:CreateTable",), (bucket,))
    if extras := " ".join(action for setting, action in _AT_CREATION.items() if request and request.get(setting)):
        yield Allow("SetUpTable", actions("s3tables", extras), (bucket, f"{bucket}/table/*"))


def managed_policies(jobs: Sequence[ManagedJob]) -> dict[str, Document]:
    def one_or_many(values: set[str]) -> str | list[str]:
        return values.pop() if len(values) == 1 else sorted(values)

    sources = {
        "StringEquals": {"aws:SourceAccount": one_or_many({job.account.id for job in jobs})},
        "ArnEquals": {"aws:SourceArn": one_or_many({str(job.request.table_bucket) for job in jobs})},
    }
    return {
        **policies("role-policy", by_namespace(allow for job in jobs for allow in _for_the_role(job))),
        "trust-policy": trust_policy(SERVICE, sources),
        **policies("caller-policy", by_namespace(allow for job in jobs for allow in _for_the_caller(job))),
    }


def _reading(job: ManagedJob, in_glue: str, in_s3: str) -> Iterator[Allow]:
    account = job.account
    yield Allow("ReadSourceTable", actions("glue", in_glue), account.glue(*job.request.glue_table))
    yield Allow("ListBuckets", ("s3:ListBucket",), tuple(map(account.bucket, job.folders)))
    yield Allow("ReadSource", actions("s3", in_s3), tuple(map(account.objects, job.folders)))


def _for_the_role(job: ManagedJob) -> Iterator[Allow]:
    request = job.request
    yield from _reading(job, "GetTable GetPartitions GetColumnStatisticsForPartition", "GetObject GetObjectVersion")
    yield Allow("WriteReports", ("s3:PutObject",), job.reports)
    yield from creation(request, str(request.table_bucket))
    yield job.on_the_table("WriteTable", _TABLE_WRITES)
    yield Allow("UseKeys", actions("kms", "Decrypt DescribeKey GenerateDataKey"), _keys(job))


def _for_the_caller(job: ManagedJob) -> Iterator[Allow]:
    request, bucket = job.request, str(job.request.table_bucket)
    on_bucket = "StartTableMigration ListTableMigrations GetTableBucket GetTableBucketEncryption GetNamespace"
    yield Allow("StartMigration", actions("s3tables", on_bucket), (bucket,))
    # Until a migration has made its table, it belongs to the bucket.
    yield Allow(
        "SteerMigration", actions("s3tables", "GetTableMigration UpdateTableMigration"), (bucket, f"{bucket}/table/*")
    )
    yield job.on_the_table(
        "FinishMigration", "SyncTableMigration CompleteTableMigration GetTable GetTableData GetTableEncryption"
    )
    yield Allow("PassRole", ("iam:PassRole",), (str(request.role),), {"StringEquals": {"iam:PassedToService": SERVICE}})
    yield from _reading(job, "GetTable GetPartitions", "GetObject")
    yield Allow("ReadSource", ("s3:GetObject",), tuple(job.account.objects(folder, "") for folder in job.folders))
    yield Allow("ReadReports", ("s3:GetObject",), (*job.reports, *(job.account.objects(one, "") for one in job.inputs)))
    yield Allow("ListBuckets", ("s3:ListBucket",), (job.account.bucket(f"s3://{request.report_bucket}"),))
    yield Allow("UseKeys", actions("kms", "Decrypt DescribeKey GenerateDataKey"), _keys(job))


def _keys(job: ManagedJob) -> tuple[str, ...]:
    return tuple(filter(None, (job.request.kms_key, *job.keys)))
