"""Every command as a typed function. Each gives a Report, or raises an IceliftError that carries one."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, get_args

from icelift.core.controls import CONTROLS, Duration, Method, parse_controls
from icelift.core.errors import IceliftError, RetryableError, UsageError
from icelift.core.locations import resolve, scheme_of
from icelift.core.options import Items, Level, MigrationOptions, Options, Strategy, choose, parse_options
from icelift.core.progress import Progress, Silent
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.lifecycle.context import Context
    from icelift.storage import Stores

Location = str | os.PathLike[str]
Switch = bool | str
_FILE_NAME = re.compile(r"[^\s,<(]+|.*\.(json|sql|ddl|txt)", re.IGNORECASE)


class Settings(TypedDict, total=False):
    """Keyword arguments of every function."""

    warehouse: Location
    config: Location
    state: Location
    jars: Location
    verbose: bool
    progress: Progress


class MigrationArguments(Settings, MigrationOptions, total=False):
    location: Location


class SyncArguments(Settings, total=False):
    verify: Level
    source_version: int | str
    unmatched_fields: Literal["fail", "drop"]
    incompatible_values: Literal["fail", "set-null"]
    nanoseconds: Literal["fail", "truncate"]
    max_rewrite: int | str
    batch_size: int | str
    empty_source: Literal["fail", "follow"]
    repair: Switch
    dry_run: Switch
    yes: Switch


class CutoverArguments(Settings, total=False):
    switch: Method
    pause_command: str
    resume_command: str
    max_pause: Duration
    max_rewrite: int | str
    dry_run: Switch
    yes: Switch


class MigrateArguments(MigrationArguments, CutoverArguments, total=False):
    pass


class RollbackArguments(Settings, total=False):
    discard_changes: Switch
    stray_writes: Literal["fail", "accept"]
    switch: Method
    dry_run: Switch
    yes: Switch


class FinalizeArguments(Settings, total=False):
    retention: Duration
    delete_source: Switch
    stray_writes: Literal["fail", "accept"]
    unreadable_tables: Literal["fail", "ignore"]
    dry_run: Switch
    yes: Switch


class UniformArguments(Settings, total=False):
    verify: Level


class VerifyArguments(Settings, total=False):
    """With a source, these say how the table was meant to differ from it."""

    verify: Level
    source_version: int | str
    partition_types: Items
    cast: Items
    rename: Items
    drop: Items
    compute: Items
    unmatched_fields: Literal["fail", "drop"]
    incompatible_values: Literal["fail", "set-null"]
    nanoseconds: Literal["fail", "truncate"]
    source_timezone: str


def plan(
    source: Location | None = None,
    target: str | None = None,
    *,
    strategy: Strategy | None = None,
    **arguments: Unpack[MigrationArguments],
) -> Report:
    """Show what a migration, or the next sync of a table, would do, and write nothing."""
    from icelift.lifecycle.preparation import prepare
    from icelift.lifecycle.syncing import plan_sync

    def work(context: Context, table: Target | None, options: Options) -> None:
        if strategy is not None:
            choose(strategy, "--strategy", get_args(Strategy))
        if source is not None:
            prepare(context, strategy, _source(context), table, options)
        elif table is None or strategy or arguments.keys() - SyncArguments.__annotations__.keys():
            raise UsageError("plan needs --source, unless it is to show the next sync of a --target.")
        else:
            plan_sync(context, table, options)

    return _run("plan", source, target, arguments, work)


def snapshot(source: Location, target: str, **arguments: Unpack[MigrationArguments]) -> Report:
    """Make a new Iceberg table over the source's files, rewriting only those that are unsafe in place."""
    return _migrate("snapshot", source, target, arguments)


def add_files(source: Location, target: str, **arguments: Unpack[MigrationArguments]) -> Report:
    """Add the source's new files to a new or existing Iceberg table. Never removes any."""
    return _migrate("add-files", source, target, arguments)


def ctas(source: Location, target: str, **arguments: Unpack[MigrationArguments]) -> Report:
    """Rewrite the source into a new Iceberg table, with the partitioning, order and schema that you choose."""
    return _migrate("ctas", source, target, arguments)


def sync(target: str, **arguments: Unpack[SyncArguments]) -> Report:
    """Bring a migrated table up to date with its source, in one verified commit."""
    from icelift.lifecycle import syncing

    return _run("sync", None, target, arguments, syncing.sync, SyncArguments)


def cutover(target: str, **arguments: Unpack[CutoverArguments]) -> Report:
    """Make the Iceberg table the table of record: under the source's own name, where they share a catalog."""
    from icelift.lifecycle import cutover

    return _run("cutover", None, target, arguments, cutover.cutover, CutoverArguments)


def migrate(source: Location, target: str | None = None, **arguments: Unpack[MigrateArguments]) -> Report:
    """Snapshot, verify and cut over in one command, so that the source's own name is the Iceberg table."""
    from icelift.lifecycle import cutover

    def work(context: Context, table: Target, options: Options) -> None:
        cutover.migrate(context, _source(context), table, options)

    return _run("migrate", source, target, arguments, work, MigrateArguments)


def rollback(target: str, *, location: Location | None = None, **arguments: Unpack[RollbackArguments]) -> Report:
    """Go back to the source, with all that was written since the cutover. Before one, drop what icelift made."""
    from icelift.lifecycle import rollback

    def work(context: Context, table: Target, _: Options) -> None:
        rollback.rollback(context, table, _location({"location": location}))

    return _run("rollback", None, target, arguments, work, RollbackArguments)


def finalize(target: str, **arguments: Unpack[FinalizeArguments]) -> Report:
    """End the way back: hand the borrowed files to the Iceberg table, and turn garbage collection on."""
    from icelift.lifecycle import finalize

    def work(context: Context, table: Target, _: Options) -> None:
        finalize.finalize(context, table)

    return _run("finalize", None, target, arguments, work, FinalizeArguments)


def verify(target: str, source: Location | None = None, **arguments: Unpack[VerifyArguments]) -> Report:
    """Compare a table with the files that it was migrated from, or with any source."""
    from icelift.lifecycle import verification

    def work(context: Context, table: Target, options: Options) -> None:
        verification.verify(context, table, None if source is None else _source(context), options)

    return _run("verify", source, target, arguments, work, VerifyArguments)


def status(target: str, **arguments: Unpack[Settings]) -> Report:
    """Show a migrated table's state, its history, and how far it lags behind the source."""
    from icelift.lifecycle import table_status

    return _run(
        "status", None, target, arguments, lambda context, table, _: table_status.status(context, table), Settings
    )


def register(source: str, target: str, **arguments: Unpack[Settings]) -> Report:
    """Move an Iceberg table from one catalog to another. Its files stay, and only the new entry is left."""
    from icelift.catalogs.target import parse_target
    from icelift.lifecycle import registration

    def work(context: Context, table: Target, _: Options) -> None:
        with closing(parse_target(source, context.config, option="--source")) as old:
            registration.register(context, old, table)

    return _run("register", source, target, arguments, work, Settings)


def uniform(source: Location, *, dry_run: bool | str = False, **arguments: Unpack[UniformArguments]) -> Report:
    """Turn on UniForm, so that Iceberg readers see a table that Delta goes on writing, and verify what they see."""
    from icelift.lifecycle.uniform import enable_uniform

    def work(context: Context, _: None, options: Options) -> None:
        context.report.dry_run = choose(dry_run, "--dry-run", ("true", "false")) == "true"
        enable_uniform(context, _source(context), options, dry_run=context.report.dry_run)

    return _run("uniform", source, None, arguments, work, UniformArguments)


def demo(**arguments: Unpack[Settings]) -> Report:
    """Build a small untidy lake, migrate it, and show what was found and proved."""
    from icelift.lifecycle.demo_lake import DEMO_TABLE, run_demo

    return _run("demo", None, DEMO_TABLE, arguments, lambda context, table, _: run_demo(context, table), Settings)


def _migrate(strategy: Strategy, source: Location, target: str, arguments: Mapping[str, Any]) -> Report:
    from icelift.lifecycle import migration

    def work(context: Context, table: Target, options: Options) -> None:
        migration.migrate(context, strategy, _source(context), table, options)

    return _run(strategy, source, target, arguments, work)


def _source(context: Context) -> str:
    assert context.report.source is not None
    return context.report.source


def _location(arguments: Mapping[str, Any]) -> str | None:
    return None if arguments.get("location") is None else os.fspath(arguments["location"])


def _run(
    command: str,
    source: Location | None,
    target: str | None,
    arguments: Mapping[str, Any],
    work: Callable[[Context, Any, Options], None],
    accepted: type = MigrationArguments,
) -> Report:
    report = Report(command, source=None if source is None else os.fspath(source), target=target)
    try:
        if unknown := sorted(arguments.keys() - accepted.__annotations__.keys()):
            raise UsageError(f"{command} has no option {unknown[0]!r}. It has: {', '.join(accepted.__annotations__)}.")
        _run_in_context(report, source, arguments, work)
    except IceliftError as error:
        raise _reported(error, report) from error.__cause__
    except OSError as error:
        place = f" at {error.filename}" if error.filename else ""
        failure = RetryableError(
            f"Storage failed{place}: {error.strerror or error}. Mend that, and run the command again."
        )
        raise _reported(failure, report) from error
    except Exception as error:
        from icelift.engine.failures import root_cause

        failure = RetryableError(
            f"Unexpected {type(error).__name__}: {root_cause(error)}. --verbose shows the details."
        )
        raise _reported(failure, report) from error
    return report


def _run_in_context(
    report: Report, source: Location | None, arguments: Mapping[str, Any], work: Callable[[Context, Any, Options], None]
) -> None:
    # Imported late, so that `import icelift` and --help stay quick.
    from icelift.catalogs.config import load_config
    from icelift.catalogs.target import parse_target
    from icelift.engine.launch import LaunchSettings
    from icelift.engine.session import Engine
    from icelift.lifecycle.context import Context
    from icelift.lifecycle.whereabouts import staged_name
    from icelift.sources.source import source_name
    from icelift.storage import Stores
    from icelift.storage.text import read_text

    get = arguments.get
    config = load_config(get("config"), {"warehouse": get("warehouse"), "state": get("state"), "jars": get("jars")})
    if source is not None and report.command != "register":  # whose source is an Iceberg table
        report.source = source_name(source, config)
    location, controls = _location(arguments), parse_controls(arguments)
    report.dry_run = controls.dry_run
    if (
        report.command == "migrate"
        and report.source
        and (report.target or report.source).lower() == report.source.lower()
    ):
        report.target = staged_name(report.source)
    if location is not None and report.target is None:
        raise UsageError("--location is the folder of a new table, so it needs --target.")
    table = None if report.target is None else parse_target(report.target, config, location)
    stores = table.stores if table else Stores.of(config.storage)
    others = (*Settings.__annotations__, *CONTROLS, "location")
    given = {key: value for key, value in arguments.items() if key not in others}
    schema = get("schema")
    if isinstance(schema, os.PathLike) or (schema and (_FILE_NAME.fullmatch(schema) or os.path.isfile(schema))):
        given["schema"] = read_text(stores, os.fspath(schema), "--schema")
    options = parse_options(given)
    with Engine(LaunchSettings(config.jars, bool(get("verbose"))), get("progress") or Silent()) as engine:
        if table:
            engine.cleanup.enter_context(closing(table))
        work(Context(config, engine, stores, report, controls), table, options)


def _reported(error: IceliftError, report: Report) -> IceliftError:
    report.fail(error.status, error.exit_code, str(error))
    report.add(*error.findings)
    error.report = report
    return error


def write_report(report: Report, path: str, config: str | None = None) -> None:
    location = path if path.startswith("/dev/") else resolve(path)
    try:
        _report_stores(report, location, config).at(location).write(location, report.to_json().encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"--report: cannot write {path}: {error.strerror or error}. Choose another place.") from error


def _report_stores(report: Report, location: str, config: str | None) -> Stores:
    from icelift.catalogs.config import load_config
    from icelift.catalogs.target import parse_target
    from icelift.storage import Stores

    if scheme_of(location) != "file":
        with suppress(IceliftError):  # a bad config is what the report is about
            loaded = load_config(config, {"warehouse": None, "state": None, "jars": None})
            return parse_target(report.target, loaded).stores if report.target else Stores.of(loaded.storage)
    return Stores()
