"""Planning, migrating, verifying, and the steps of a live migration."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, Unpack, get_args

from icelift.api.arguments import (
    CutoverArguments,
    FinalizeArguments,
    Location,
    MigrateArguments,
    MigrationArguments,
    ProfileArguments,
    RollbackArguments,
    Settings,
    StatusArguments,
    SyncArguments,
    UniformArguments,
    VerifyArguments,
)
from icelift.api.estates import run_on
from icelift.api.running import location_of, run, source_of
from icelift.core.errors import UsageError
from icelift.core.options import Options, Strategy, choose
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.state.context import Context


def plan(
    source: Location | None = None,
    target: str | None = None,
    *,
    strategy: Strategy | None = None,
    **arguments: Unpack[MigrationArguments],
) -> Report:
    """Show what a migration, or the next sync of a table, would do, and write nothing."""
    from icelift.aws.athena.limits import athena_limits
    from icelift.aws.catalogs import glue_place
    from icelift.migration.preparation import prepare
    from icelift.migration.sync import plan_sync

    def work(context: Context, table: Target | None, options: Options) -> None:
        if strategy is not None:
            choose(strategy, "--strategy", get_args(Strategy))
        if source is not None:
            if prepared := prepare(context, strategy, source_of(context), table, options):
                is_from_glue = bool(glue_place(context.config, source_of(context)))
                context.report.add(*athena_limits(prepared.plan, table, is_from_glue=is_from_glue))
        elif table is None or strategy or arguments.keys() - SyncArguments.__annotations__.keys():
            raise UsageError("plan needs --source, unless it is to show the next sync of a --target.")
        else:
            plan_sync(context, table, options)

    return run("plan", source, target, arguments, work)


def snapshot(source: Location, target: str, **arguments: Unpack[MigrationArguments]) -> Report:
    """Make a new Iceberg table over the source's files, rewriting only those that are unsafe in place."""
    return _migrate("snapshot", source, target, arguments)


def add_files(source: Location, target: str, **arguments: Unpack[MigrationArguments]) -> Report:
    """Add the source's new files to a new or existing Iceberg table. Never removes any."""
    return _migrate("add-files", source, target, arguments)


def ctas(source: Location, target: str, **arguments: Unpack[MigrationArguments]) -> Report:
    """Rewrite the source into a new Iceberg table, with the partitioning, order and schema that you choose."""
    return _migrate("ctas", source, target, arguments)


def sync(target: str | None = None, **arguments: Unpack[SyncArguments]) -> Report:
    """Bring a migrated table up to date with its source, in one verified commit."""
    from icelift.migration import sync as sync_command

    return run_on("sync", target, arguments, sync_command.sync, SyncArguments)


def cutover(target: str | None = None, **arguments: Unpack[CutoverArguments]) -> Report:
    """Make the Iceberg table the table of record: under the source's own name, where they share a catalog."""
    from icelift.switchover import cutover

    return run_on("cutover", target, arguments, cutover.cutover, CutoverArguments)


def migrate(source: Location, target: str | None = None, **arguments: Unpack[MigrateArguments]) -> Report:
    """Snapshot, verify and cut over in one command, so that the source's own name is the Iceberg table."""
    from icelift.switchover import cutover

    def work(context: Context, table: Target, options: Options) -> None:
        if options.source_version is not None:
            raise UsageError("migrate takes over the source as it is now, so it has no source_version. Use snapshot.")
        cutover.migrate(context, source_of(context), table, options)

    return run("migrate", source, target, arguments, work, MigrateArguments)


def rollback(
    target: str | None = None, *, location: Location | None = None, **arguments: Unpack[RollbackArguments]
) -> Report:
    """Go back to the source, with all that was written since the cutover. Before one, drop what icelift made."""
    from icelift.switchover import rollback

    def work(context: Context, table: Target, _: Options) -> None:
        rollback.rollback(context, table, location_of({"location": location}))

    return run_on("rollback", target, arguments, work, RollbackArguments)


def finalize(target: str | None = None, **arguments: Unpack[FinalizeArguments]) -> Report:
    """End the way back: hand the borrowed files to the Iceberg table, and turn garbage collection on."""
    from icelift.switchover import finalize

    def work(context: Context, table: Target, _: Options) -> None:
        finalize.finalize(context, table)

    return run_on("finalize", target, arguments, work, FinalizeArguments)


def verify(target: str | None = None, source: Location | None = None, **arguments: Unpack[VerifyArguments]) -> Report:
    """Compare a table with the files that it was migrated from, or with any source, and explain what differs."""
    from icelift.aws.athena.comparison import prepare_check
    from icelift.migration import verify as verify_command

    def work(context: Context, table: Target, options: Options) -> None:
        name = None if source is None else source_of(context)
        workgroup, output = arguments.get("athena"), arguments.get("athena_output")
        if workgroup is None and output is not None:
            raise UsageError("--athena-output is for the results of --athena. Give that too, or leave it out.")
        athena = None if workgroup is None else prepare_check(context, table, name, options, workgroup, output)
        verify_command.verify(context, table, name, options)
        if athena:
            athena.run()

    return run_on("verify", target, arguments, work, VerifyArguments, source)


def profile(source: Location, *, write_suite: Location | None = None, **arguments: Unpack[ProfileArguments]) -> Report:
    """Show each column's nulls, minimum, maximum and sum, and write a Great Expectations suite from them."""
    from icelift.migration import profile as profile_command

    def work(context: Context, _: None, options: Options) -> None:
        profile_command.profile(
            context, source_of(context), options, None if write_suite is None else os.fspath(write_suite)
        )

    return run("profile", source, None, arguments, work, ProfileArguments)


def status(target: str | None = None, **arguments: Unpack[StatusArguments]) -> Report:
    """Show a migrated table's state, its history, and how far it lags behind the source."""
    from icelift.switchover import table_status

    return run_on(
        "status", target, arguments, lambda context, table, _: table_status.status(context, table), StatusArguments
    )


def register(source: Location, target: str, **arguments: Unpack[Settings]) -> Report:
    """Move an Iceberg table from one catalog to another, or put a lost entry back from its metadata file."""
    from icelift.catalogs.target import parse_target
    from icelift.switchover import registration

    def work(context: Context, table: Target, _: Options) -> None:
        if ".metadata.json" in (typed := os.fspath(source)):
            registration.register_file(context, typed, table)
            return
        with closing(parse_target(typed, context.config, option="--source")) as old:
            registration.register(context, old, table)

    return run("register", source, target, arguments, work, Settings)


def uniform(source: Location, *, dry_run: bool | str = False, **arguments: Unpack[UniformArguments]) -> Report:
    """Turn on UniForm, so that Iceberg readers see a table that Delta goes on writing, and verify what they see."""
    from icelift.migration.uniform import enable_uniform

    def work(context: Context, _: None, options: Options) -> None:
        context.report.dry_run = choose(dry_run, "--dry-run", ("true", "false")) == "true"
        enable_uniform(context, source_of(context), options, dry_run=context.report.dry_run)

    return run("uniform", source, None, arguments, work, UniformArguments)


def demo(**arguments: Unpack[Settings]) -> Report:
    """Build a small untidy lake, migrate it, and show what was found and proved."""
    from icelift.api.demo_lake import DEMO_TABLE, run_demo

    return run("demo", None, DEMO_TABLE, arguments, lambda context, table, _: run_demo(context, table), Settings)


def _migrate(strategy: Strategy, source: Location, target: str, arguments: Mapping[str, Any]) -> Report:
    from icelift.migration import pipeline

    def work(context: Context, table: Target, options: Options) -> None:
        pipeline.migrate(context, strategy, source_of(context), table, options)

    return run(strategy, source, target, arguments, work)
