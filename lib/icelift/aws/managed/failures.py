"""What each failure code of a managed migration means, and the way on."""

from __future__ import annotations

from icelift.core.errors import IceliftError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.results.aws import Migration

_POLICY = "Compare the role with what icelift aws policy --request prints."
_MEANINGS: dict[str, tuple[type[IceliftError], str]] = {
    "rolePermissions": (UsageError, f"S3 Tables could not assume the role, or the role lacks a permission. {_POLICY}"),
    "sourcePermissions": (UsageError, f"The role may not read the Glue table, its objects or their key. {_POLICY}"),
    "destinationPermissions": (UsageError, f"The role may not write the table or the reports. {_POLICY}"),
    "resourceNotFound": (UsageError, "Something that the request names does not exist. Check the request."),
    "reportBucketNotSupported": (
        UsageError,
        "The report bucket must be a general purpose bucket in the table bucket's account and Region. Name another.",
    ),
    "sourceNotSupported": (RefusedError, "The service cannot take this table. --engine spark takes most such tables."),
    "tableCompatibilityReport": (
        RefusedError,
        "The table could not be created, or it was changed after the last migration. Check its name and its KMS key.",
    ),
    "objectCompatibilityReport": (
        RefusedError,
        "Some objects cannot be migrated, such as archived or overwritten ones. --engine spark follows overwrites.",
    ),
    "objectMigrationReport": (RefusedError, "Some objects failed to migrate. Mend or remove them."),
    "internalError": (RetryableError, "S3 Tables failed, or the plan waited for its review for over 30 days."),
}
_UNKNOWN = (RetryableError, "icelift does not know this code. See the S3 Tables documentation.")


def failure_of(migration: Migration) -> IceliftError:
    code = migration.failure_code or "no code"
    kind, meaning = _MEANINGS.get(code, _UNKNOWN)
    report = migration.reports.get("tableCompatibilityReport" if code == "sourceNotSupported" else code)
    detail = f": {migration.failure_detail}" if migration.failure_detail else ""
    findings = f" The findings are in {report}." if report else ""
    message = f"The migration {migration.id} failed ({code}{detail}). {meaning}{findings} {way_on(migration)}"
    return kind.because(fault(Code.MIGRATION_FAILED, message, file=report))


def way_on(ended: Migration) -> str:
    """After a failure or a cancellation, whose table and committed rows stay."""
    if ended.has_valid_plan or ended.type == "sync":
        return "aws migration sync takes the work up again."
    if ended.table_arn:
        return f"It had no valid plan, so delete the table {ended.table_arn} before you start again."
    return "aws migration start begins anew."
