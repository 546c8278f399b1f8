"""The commands that run a request file of S3 Tables, under either engine."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from icelift.commands.common import ConfirmGroup, DryRunGroup, JobOptions
from icelift.core.checks import SampleGroup
from icelift.core.option_model import OptionModel, option
from icelift.core.option_types import (
    TEXT,
    File,
    FileSize,
    Folder,
    Seconds,
    SortOrder,
    Source,
    TableName,
    Text,
    Words,
    filled,
)
from icelift.core.options import BatchGroup, Codec, MismatchGroup, NanosecondGroup
from icelift.core.results.aws import EngineName

REQUEST = "The JSON of a StartTableMigration request."
TABLE_BUCKET = "The table bucket to migrate into."
ROLE = "The IAM role that the service assumes."
REPORT_BUCKET = "Where the migration's reports go."
_GLUE_TABLE = "A Glue table: `catalog.db.table`."


class KmsGroup(OptionModel):
    """For a command that looks at how the table would be encrypted."""

    require_kms: bool = option(
        "Refuse a table that would not be encrypted with KMS.", "`require-kms` under the config's `aws` sets it too."
    )


class RequestStep(JobOptions):
    """The base of every step of a migration by request."""

    section = "Request"
    positional = ("request",)

    request: File = option(REQUEST, required=True)
    engine: EngineName = option("Who does the work: S3 Tables, or icelift's own pipeline.", default="managed")
    source: Source | None = option("For Spark: any source, in place of the request's Glue table.")
    target: TableName | None = option("For Spark: a table of any catalog, in place of the request's.")


class WaitGroup(OptionModel):
    """For a step that the managed service works on."""

    section = "Request"

    follow: bool | None = option(
        "Wait until the managed service is done, or needs a review.", otherwise="true, but false for status"
    )
    timeout: Seconds | None = option("Stop waiting after this long, with exit code 4. The migration goes on.")


class MigrationIdGroup(OptionModel):
    """For a step on a migration that has begun."""

    section = "Request"

    migration_id: Annotated[str, filled(replace(TEXT, metavar="ID"), "an id")] | None = option(
        "One of the table's migrations.", otherwise="the latest"
    )


class CopyGroup(WaitGroup, NanosecondGroup, BatchGroup):
    """For a step that migrates rows."""

    section = "Request"

    out: Folder | None = option("For Spark: a folder for the reports, in place of the request's bucket.")


class AwsMigrationGenerateOptions(MismatchGroup, ConfirmGroup, JobOptions):
    """Its options go into the request."""

    command = "aws migration generate"
    positional = ("source", "target")

    source: TableName = option(_GLUE_TABLE, required=True)
    target: Text | None = option("Its name in the table bucket.", otherwise="as in Glue", metavar="NAMESPACE.TABLE")
    table_bucket: Text = option(TABLE_BUCKET, required=True, metavar="ARN")
    role: Text = option(ROLE, required=True, metavar="ARN")
    report_bucket: Text = option(REPORT_BUCKET, required=True, metavar="s3://BUCKET/PREFIX")
    kms_key: Text | None = option("The KMS key that is to encrypt the table.", metavar="ARN")
    sort_by: SortOrder | None = option('The table\'s sort order: `"user_id, ts desc"`.')
    codec: Codec | None = option("The compression of the table's files.", otherwise="zstd")
    target_file_size: FileSize | None = option("The size of the table's files.", otherwise="512MB")
    out: File | None = option("Also write the request to this file.")


class AwsMigrationPreflightOptions(KmsGroup, JobOptions):
    """It takes a request, or else a table."""

    command = "aws migration preflight"
    positional = ("request", "source")

    request: File | None = option(REQUEST)
    source: TableName | None = option(f"{_GLUE_TABLE} It takes the place of `--request`.")
    table_bucket: Text | None = option(f"{TABLE_BUCKET} It goes with `--source`.", metavar="ARN")


class AwsMigrationStartOptions(KmsGroup, CopyGroup, DryRunGroup, RequestStep):
    """The first migration into the request's table."""

    command = "aws migration start"

    location: Folder | None = option("For Spark: the new table's own folder.")
    ignore_settings: Words | None = option(
        "For Spark: settings of the request to let go if the target cannot honour them, such as `tags`."
    )
    force: bool = option("Ask the managed service though the preflight says that it will refuse.")


class AwsMigrationSyncOptions(CopyGroup, RequestStep):
    """Each later migration into the request's table."""

    command = "aws migration sync"


class AwsMigrationStatusOptions(MigrationIdGroup, WaitGroup, RequestStep):
    """It waits only if it is told to."""

    command = "aws migration status"


class AwsMigrationApproveOptions(MigrationIdGroup, WaitGroup, BatchGroup, RequestStep):
    """The rows are migrated once it is given."""

    command = "aws migration approve"


class AwsMigrationCancelOptions(MigrationIdGroup, WaitGroup, RequestStep):
    """It waits until the migration has stopped."""

    command = "aws migration cancel"


class AwsMigrationCompleteOptions(NanosecondGroup, SampleGroup, ConfirmGroup, RequestStep):
    """It verifies under either engine."""

    command = "aws migration complete"
