"""The command that prints IAM policies."""

from __future__ import annotations

import re
from typing import Annotated, Literal

from icelift.commands.aws_migration import REPORT_BUCKET, REQUEST, ROLE, TABLE_BUCKET
from icelift.commands.common import SOURCE, TARGET, EstateFileGroup, JobOptions, LocationGroup, WaveGroup
from icelift.core.errors import UsageError
from icelift.core.option_model import Form, option
from icelift.core.option_types import File, Folder, Source, TableName, Text, Words, some_of
from icelift.core.options import Strategy
from icelift.core.results.aws import EngineName

_WITHOUT_REQUEST = "It is for the managed engine, where no `--request` says it."
_POLICY = ("policy",)


def _account(value: object, label: str) -> str:
    if not re.fullmatch("[0-9]{12}", str(value)):
        raise UsageError(f"{label}: {value!r} is no account id. Give its 12 digits.")
    return str(value)


class AwsPolicyOptions(LocationGroup, EstateFileGroup, WaveGroup, JobOptions):
    """It takes a source and a target, a request or an estate."""

    command = "aws policy"
    positional = ("source", "target")

    source: Source | None = option(SOURCE, mcp=_POLICY)
    target: TableName | None = option(TARGET, mcp=_POLICY)
    request: File | None = option(REQUEST, mcp=_POLICY)
    engine: EngineName | None = option(
        "Who does the work.", otherwise="managed for a `--request`, and else spark", mcp=_POLICY
    )
    strategy: Strategy = option(
        "How the table is migrated.", "`ctas` leaves out the look at lifecycle rules.", default="snapshot"
    )
    runs_on: Literal["emr-serverless", "emr", "glue"] = option(
        "Whom the trust policy trusts.", default="emr-serverless"
    )
    covers: Annotated[tuple[str, ...], some_of(("cutover", "maintain", "finalize", "delete-source"))] | None = option(
        "Also allow these steps: `cutover`, `maintain`, `finalize`, `delete-source`.", mcp=_POLICY
    )
    athena: Text | None = option("Also allow `verify --athena` in this workgroup.", metavar="WORKGROUP")
    athena_output: Text | None = option("Where Athena puts its results.", metavar="s3://BUCKET/PREFIX")
    kms_key: Words | None = option(
        "KMS keys that the buckets use by default.", "Those of the config and the request are found.", metavar="ARNS"
    )
    account: Annotated[str, Form(_account, "ID")] | None = option(
        "The account that the job runs in.", otherwise="that of your credentials"
    )
    table_bucket: Text | None = option(TABLE_BUCKET, _WITHOUT_REQUEST, metavar="ARN")
    role: Text | None = option(ROLE, _WITHOUT_REQUEST, metavar="ARN")
    report_bucket: Text | None = option(REPORT_BUCKET, _WITHOUT_REQUEST, metavar="s3://BUCKET/PREFIX")
    out: Folder | None = option("Also write each policy to a file in this folder.")
