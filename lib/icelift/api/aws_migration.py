"""Migrations by a request file of S3 Tables, under either engine."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from icelift.api.runner import run, source_of
from icelift.commands.aws_migration import (
    AwsMigrationApproveOptions,
    AwsMigrationCancelOptions,
    AwsMigrationCompleteOptions,
    AwsMigrationGenerateOptions,
    AwsMigrationPreflightOptions,
    AwsMigrationStartOptions,
    AwsMigrationStatusOptions,
    AwsMigrationSyncOptions,
    RequestStep,
)
from icelift.core.errors import UsageError, inside_the_source
from icelift.core.locations import contains, resolve
from icelift.core.option_model import flag_of
from icelift.core.options import Options
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.aws.managed import ManagedEngine
    from icelift.aws.options import StepOptions
    from icelift.aws.request import MigrationRequest
    from icelift.aws.request_generator import RequestResources
    from icelift.aws.spark.engine import SparkEngine
    from icelift.catalogs.config import Config
    from icelift.catalogs.target import Target
    from icelift.state.context import Context

_ONLY_FOR = {
    "spark": ("source", "target", "location", "out", "ignore_settings"),
    "managed": ("follow", "timeout", "force"),
}


def aws_migration_generate(given: AwsMigrationGenerateOptions) -> Report:
    from icelift.aws.request_generator import generate

    def work(context: Context, _: None, options: Options) -> None:
        resources = request_resources(given.table_bucket, given.role, given.report_bucket, given.target, given.kms_key)
        context.reporter.report.request = document = dict(
            generate(context, source_of(context), resources, options).document
        )
        if given.out is not None and not given.dry_run:
            storage = context.stores.at(path := resolve(given.out))
            if any(contains(folder, path) for folder in context.source_folders):
                raise inside_the_source("--out", path)
            if storage.stat(path):
                context.controls.confirm(f"This replaces {path}, which you may have edited.")
            storage.write(path, json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n")

    return run(given, work, given.source)


def aws_migration_preflight(given: AwsMigrationPreflightOptions) -> Report:
    from icelift.aws import preflight
    from icelift.aws.arns import parse_arn
    from icelift.aws.options import requires_kms

    def work(context: Context, *_: object) -> None:
        request, bucket, needs_kms = (
            given.request,
            given.table_bucket,
            given.require_kms or requires_kms(context.config),
        )
        if (request is None) == (given.source is None) or (request is not None and bucket is not None):
            raise UsageError("Give either --request, or --source with an optional --table-bucket.")
        if request is not None:
            parsed = read_request(context, request)
            name, checks = managed_source(context, parsed), preflight.Preflight(context, parsed.table_bucket, parsed)
        else:
            arn = None if bucket is None else parse_arn(bucket, "table bucket", "--table-bucket")
            name, checks = source_of(context), preflight.Preflight(context, arn)
        preflight.accept(context, checks.check_all(name, requires_kms=needs_kms))

    return run(given, work, given.source)


def aws_migration_start(given: AwsMigrationStartOptions) -> Report:
    return _step(given, lambda engine: engine.start())


def aws_migration_sync(given: AwsMigrationSyncOptions) -> Report:
    return _step(given, lambda engine: engine.sync())


def aws_migration_status(given: AwsMigrationStatusOptions) -> Report:
    return _step(given, lambda engine: engine.status())


def aws_migration_approve(given: AwsMigrationApproveOptions) -> Report:
    return _step(given, lambda engine: engine.approve())


def aws_migration_cancel(given: AwsMigrationCancelOptions) -> Report:
    return _step(given, lambda engine: engine.cancel())


def aws_migration_complete(given: AwsMigrationCompleteOptions) -> Report:
    return _step(given, lambda engine: engine.complete())


def _step(given: RequestStep, step: Callable[[ManagedEngine | SparkEngine], None]) -> Report:
    from icelift.aws.managed import ManagedEngine
    from icelift.aws.spark.engine import SparkEngine

    def work(context: Context, _: None, options: Options) -> None:
        step_options, values = _step_options(given, context.config), given.values
        request = read_request(context, given.request)
        if given.engine == "managed":
            step(ManagedEngine(context, request, managed_source(context, request), step_options, options))
        else:
            source, target = spark_ends(context, request, given.target, values.get("location"))
            out = resolve(values["out"]) if "out" in values else None
            step(SparkEngine(context, request, source, step_options, options, target, out))

    return run(given, work, given.source)


def _step_options(given: RequestStep, config: Config) -> StepOptions:
    from icelift.aws.options import StepOptions, requires_kms

    for engine, names in _ONLY_FOR.items():
        if engine != given.engine and (name := next((name for name in names if name in given.arguments), None)):
            raise UsageError(f"{flag_of(name)} is for --engine {engine}. Pass that, or leave the option out.")
    get = given.values.get
    return StepOptions(
        engine=given.engine,
        migration_id=get("migration_id"),
        follows=get("follow"),
        timeout=get("timeout"),
        requires_kms=get("require_kms") or requires_kms(config),
        ignored=get("ignore_settings", ()),
    )


def read_request(context: Context, path: str) -> MigrationRequest:
    from icelift.aws.request import parse_request
    from icelift.storage.text import read_text

    return parse_request(read_text(context.stores, path, "--request"), path)


def managed_source(context: Context, request: MigrationRequest) -> str:
    from icelift.aws.catalogs import glue_source

    context.config, source = glue_source(context.config, request)
    context.source = source
    context.reporter.name_source(source)
    context.reporter.name_target(request.target)
    return source


def spark_ends(
    context: Context, request: MigrationRequest, target: str | None, location: str | None
) -> tuple[str, Target]:
    """The command line's --source and --target take the place of the request's."""
    from icelift.aws.catalogs import bucket_target, glue_source
    from icelift.state.locate import named

    if context.source is None:
        context.config, context.source = glue_source(context.config, request)
        context.reporter.name_source(context.source)
    if target is None:
        context.config, target = bucket_target(context.config, request)
    table = named(context, target, location=location)
    context.reporter.name_target(str(table))
    context.stores = table.stores
    return context.source, table


def request_resources(
    bucket: str, role: str, reports: str, target: str | None = None, key: str | None = None
) -> RequestResources:
    from icelift.aws.arns import parse_arn
    from icelift.aws.request_generator import RequestResources
    from icelift.storage.s3_paths import S3Path, is_s3

    namespace, _, name = (target or "").partition(".")
    if target is not None and (not name or "." in name):
        raise UsageError(f"--target {target!r} is not namespace.table. The table bucket is given apart.")
    folder = reports.strip().rpartition(":::")[2]
    return RequestResources(
        parse_arn(bucket, "table bucket", "--table-bucket"),
        parse_arn(role, "role", "--role"),
        S3Path.of(folder if is_s3(folder) else f"s3://{folder}"),
        (namespace, name) if target else None,
        None if key is None else parse_arn(key, "KMS key", "--kms-key"),
    )
