"""What every function does around its work: reading its arguments, and turning a failure into a report."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from icelift.api.arguments import Location, MigrationArguments, Remembered
from icelift.api.guarding import guarded
from icelift.core.checks import parse_checks
from icelift.core.controls import parse_controls
from icelift.core.errors import CallersError, IceliftError, RefusedError, UsageError, storage_failure
from icelift.core.locations import resolve, scheme_of
from icelift.core.options import MigrationOptions, Options, flag_of, parse_options
from icelift.core.progress import Silent
from icelift.core.report import Report
from icelift.spark import isolation

if TYPE_CHECKING:
    from icelift.state.context import Context
    from icelift.storage import Stores

_FILE_NAME = re.compile(r"[^\s,<(]+|.*\.(json|sql|ddl|txt)", re.IGNORECASE)


def source_of(context: Context) -> str:
    assert context.report.source is not None
    return context.report.source


def location_of(arguments: Mapping[str, Any]) -> str | None:
    return None if arguments.get("location") is None else os.fspath(arguments["location"])


def check_names(command: str, arguments: Mapping[str, Any], accepted: type) -> None:
    if unknown := sorted(arguments.keys() - accepted.__annotations__.keys()):
        raise UsageError(f"{command} has no option {unknown[0]!r}. It has: {', '.join(accepted.__annotations__)}.")


@guarded()
def run(
    command: str,
    source: Location | None,
    target: str | None,
    arguments: Mapping[str, Any],
    work: Callable[[Context, Any, Options], None],
    accepted: type = MigrationArguments,
    *,
    finds_target: bool = False,
) -> Report:
    """With `finds_target`, the work opens the table itself, and takes --location along."""
    report = Report(command, source=None if source is None else os.fspath(source), target=target)
    try:
        check_names(command, arguments, accepted)
        _run_in_context(report, source, {**arguments, "location": None} if finds_target else arguments, work)
    except CallersError as error:
        raise error.original from error.original.__cause__
    except IceliftError as error:
        if isinstance(error, RefusedError):
            error.args = (str(error) + _elsewhere(str(error), command, accepted),)
        raise _reported(error, report) from error.__cause__
    except OSError as error:
        raise _reported(storage_failure(error), report) from error
    except Exception as error:
        from icelift.spark.failures import unexplained

        raise _reported(unexplained(error, f"Unexpected {type(error).__name__}"), report) from error
    return report


def _run_in_context(
    report: Report, source: Location | None, arguments: Mapping[str, Any], work: Callable[[Context, Any, Options], None]
) -> None:
    if source is not None:
        isolation.prepare("icelift.planning.decisions")
    # Imported late, so that `import icelift` and --help stay quick.
    from icelift.catalogs.config import load_config
    from icelift.catalogs.target import parse_target
    from icelift.sources.source import source_name
    from icelift.spark.launch import LaunchSettings
    from icelift.spark.session import Engine
    from icelift.state.context import Context
    from icelift.state.locate import staged_name
    from icelift.storage import Stores
    from icelift.storage.text import read_text
    from icelift.verification.expectations import parse_suite

    get = arguments.get
    config = load_config(get("config"), {"warehouse": get("warehouse"), "state": get("state"), "jars": get("jars")})
    if source is not None and report.command != "register":  # whose source is an Iceberg table
        report.source = source_name(source, config)
    location, controls = location_of(arguments), parse_controls(arguments)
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
    given = {key: value for key, value in arguments.items() if key in MigrationOptions.__annotations__}
    schema = get("schema")
    if isinstance(schema, os.PathLike) or (schema and (_FILE_NAME.fullmatch(schema) or os.path.isfile(schema))):
        given["schema"] = read_text(stores, os.fspath(schema), "--schema")
    options, checks, suite = parse_options(given), parse_checks(arguments, partial(read_text, stores)), None
    options = replace(options, shows_values=checks.samples > 0)
    if get("suite") is not None:
        suite = parse_suite(read_text(stores, os.fspath(arguments["suite"]), "--suite"), os.fspath(arguments["suite"]))
    with Engine(LaunchSettings(config.jars, bool(get("verbose"))), get("progress") or Silent()) as engine:
        if table:
            engine.cleanup.enter_context(closing(table))
        typed = set() if source is None else {os.fspath(source)}
        work(
            Context(config, engine, stores, report, controls, checks, suite, options.read, typed=typed), table, options
        )


def _elsewhere(message: str, command: str, accepted: type) -> str:
    """Many commands list or read a source, and a refusal of that may name a flag which this one lacks."""
    takes = accepted.__annotations__.keys() - ({"source_version"} if command in ("migrate", "shadow start") else set())
    for key in (*Remembered.__annotations__, "source_version"):
        if key not in takes and re.search(rf"{flag_of(key)}\b", message):
            is_first = command in ("migrate", "shadow start", "assess", "uniform")
            return f" {command} does not take {flag_of(key)}: pass it to {'snapshot or ctas' if is_first else 'sync'}."
    return ""


def _reported(error: IceliftError, report: Report) -> IceliftError:
    report.fail(error.status, error.exit_code, str(error))
    report.add(*error.findings)
    error.report = report
    return error


def write_report(report: Report, path: str, config: str | None = None, *, as_html: bool = False) -> None:
    flag, text = ("--html", report.to_html()) if as_html else ("--report", report.to_json())
    location = path if path.startswith("/dev/") else resolve(path)
    try:
        _report_stores(report, location, config).at(location).write(location, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"{flag}: cannot write {path}: {error.strerror or error}. Choose another place.") from error


def _report_stores(report: Report, location: str, config: str | None) -> Stores:
    from icelift.catalogs.config import load_config
    from icelift.catalogs.pyiceberg_file import check_loadable
    from icelift.storage import Stores

    if scheme_of(location) != "file":
        with suppress(IceliftError):  # a bad config is what the report is about
            check_loadable()
            from icelift.catalogs.target import parse_target

            loaded = load_config(config, {"warehouse": None, "state": None, "jars": None})
            return parse_target(report.target, loaded).stores if report.target else Stores.of(loaded.storage)
    return Stores()
