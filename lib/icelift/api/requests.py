"""Migrations by a request file of S3 Tables, under either engine."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from icelift.api.arguments import (
    AwsApproveArguments,
    AwsCompleteArguments,
    AwsGenerateArguments,
    AwsPreflightArguments,
    AwsStartArguments,
    AwsStatusArguments,
    AwsSyncArguments,
    Location,
)
from icelift.api.running import location_of, run, source_of
from icelift.core.errors import UsageError, inside_the_source
from icelift.core.locations import contains, resolve
from icelift.core.options import Options
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.aws.request import Request
    from icelift.aws.request_generator import Wishes
    from icelift.catalogs.target import Target
    from icelift.state.context import Context


def aws_migration_generate(
    source: str,
    target: str | None = None,
    *,
    table_bucket: str,
    role: str,
    report_bucket: str,
    **arguments: Unpack[AwsGenerateArguments],
) -> Report:
    """Write the request that migrates a Glue table to S3 Tables, for you to edit."""
    from icelift.aws.request_generator import generate

    def work(context: Context, _: None, options: Options) -> None:
        wishes = wishes_of(table_bucket, role, report_bucket, target, arguments.get("kms_key"))
        context.report.request = dict(generate(context, source_of(context), wishes, options).document)
        if arguments.get("out") is not None and not context.controls.dry_run:
            storage = context.stores.at(path := resolve(arguments["out"]))
            if any(contains(folder, path) for folder in context.report.source_folders):
                raise inside_the_source("--out", path)
            if storage.stat(path):
                context.controls.confirm(f"This replaces {path}, which you may have edited.")
            storage.write(path, json.dumps(context.report.request, indent=2, ensure_ascii=False).encode() + b"\n")

    return run("aws migration generate", source, None, arguments, work, AwsGenerateArguments)


def aws_migration_preflight(
    request: Location | None = None, source: str | None = None, **arguments: Unpack[AwsPreflightArguments]
) -> Report:
    """Say whether the managed service would refuse a request or a table, and why."""
    from icelift.aws import preflight
    from icelift.aws.arns import parse_arn
    from icelift.aws.options import requires_kms

    def work(context: Context, *_: object) -> None:
        bucket, needs_kms = arguments.get("table_bucket"), requires_kms(arguments, context.config)
        if (request is None) == (source is None) or (request is not None and bucket is not None):
            raise UsageError("Give either --request, or --source with an optional --table-bucket.")
        if request is not None:
            parsed = read_request(context, request)
            name, checks = managed_source(context, parsed), preflight.Preflight(context, parsed.table_bucket, parsed)
        else:
            arn = None if bucket is None else parse_arn(bucket, "table bucket", "--table-bucket")
            name, checks = source_of(context), preflight.Preflight(context, arn)
        preflight.accept(context, checks.check_all(name, requires_kms=needs_kms))

    return run("aws migration preflight", source, None, arguments, work, AwsPreflightArguments)


def aws_migration_start(request: Location, **arguments: Unpack[AwsStartArguments]) -> Report:
    """Start a migration, and follow it until it ends or waits for its review."""
    return _step("start", request, arguments, AwsStartArguments)


def aws_migration_sync(request: Location, **arguments: Unpack[AwsSyncArguments]) -> Report:
    """Migrate what has changed in the source since the start or the last sync."""
    return _step("sync", request, arguments, AwsSyncArguments)


def aws_migration_status(request: Location, **arguments: Unpack[AwsStatusArguments]) -> Report:
    """Show the latest migration into the request's table, and those before it."""
    return _step("status", request, arguments, AwsStatusArguments)


def aws_migration_approve(request: Location, **arguments: Unpack[AwsApproveArguments]) -> Report:
    """Go on with a migration whose plan waits for its review."""
    return _step("approve", request, arguments, AwsApproveArguments)


def aws_migration_cancel(request: Location, **arguments: Unpack[AwsStatusArguments]) -> Report:
    """Cancel a migration that has not ended."""
    return _step("cancel", request, arguments, AwsStatusArguments)


def aws_migration_complete(request: Location, **arguments: Unpack[AwsCompleteArguments]) -> Report:
    """Verify every row, and then end the syncs, so that the table can be written."""
    return _step("complete", request, arguments, AwsCompleteArguments)


def _step(step: str, path: Location, arguments: Mapping[str, Any], accepted: type) -> Report:
    from icelift.aws.managed.engine import ManagedEngine
    from icelift.aws.options import parse_steering
    from icelift.aws.spark.engine import SparkEngine

    def work(context: Context, _: None, options: Options) -> None:
        steering = parse_steering(arguments, context.config)
        request = read_request(context, path)
        engine: ManagedEngine | SparkEngine
        if steering.engine == "managed":
            engine = ManagedEngine(context, request, managed_source(context, request), steering, options)
        else:
            source, target = spark_ends(context, request, arguments.get("target"), location_of(arguments))
            out = None if arguments.get("out") is None else resolve(arguments["out"])
            engine = SparkEngine(context, request, source, steering, options, target, out)
        getattr(engine, step)()

    return run(f"aws migration {step}", arguments.get("source"), None, arguments, work, accepted, finds_target=True)


def read_request(context: Context, path: Location) -> Request:
    from icelift.aws.request import parse_request
    from icelift.storage.text import read_text

    return parse_request(read_text(context.stores, os.fspath(path), "--request"), os.fspath(path))


def managed_source(context: Context, request: Request) -> str:
    from icelift.aws.catalogs import glue_source

    context.config, context.report.source = glue_source(context.config, request)
    context.report.target = f"{request.table_bucket.name}.{request.namespace}.{request.name}"
    return context.report.source


def spark_ends(context: Context, request: Request, target: str | None, location: str | None) -> tuple[str, Target]:
    """The command line's --source and --target take the place of the request's."""
    from icelift.aws.catalogs import bucket_target, glue_source
    from icelift.state.locate import named

    if context.report.source is None:
        context.config, context.report.source = glue_source(context.config, request)
    if target is None:
        context.config, target = bucket_target(context.config, request)
    table = named(context, target, location=location)
    context.report.target, context.stores = str(table), table.stores
    return context.report.source, table


def wishes_of(bucket: str, role: str, reports: str, target: str | None = None, key: str | None = None) -> Wishes:
    from icelift.aws.arns import parse_arn
    from icelift.aws.request_generator import Wishes
    from icelift.storage.s3_paths import S3Path, is_s3

    namespace, _, name = (target or "").partition(".")
    if target is not None and (not name or "." in name):
        raise UsageError(f"--target {target!r} is not namespace.table. The table bucket is given apart.")
    folder = reports.strip().rpartition(":::")[2]
    return Wishes(
        parse_arn(bucket, "table bucket", "--table-bucket"),
        parse_arn(role, "role", "--role"),
        S3Path.of(folder if is_s3(folder) else f"s3://{folder}"),
        (namespace, name) if target else None,
        None if key is None else parse_arn(key, "KMS key", "--kms-key"),
    )
