"""What every command does around its work: making its context, and turning a failure into a report.

Progress and findings also become records of `logging`, which `secret_guard` masks as they are made.
"""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from icelift.api.calls import reported
from icelift.api.secret_guard import guarded
from icelift.commands.common import JobOptions, SetUp
from icelift.core.checks import checks_of
from icelift.core.controls import controls_of
from icelift.core.errors import CallersError, IceliftError, RefusedError, UsageError, storage_failure
from icelift.core.findings import Severity
from icelift.core.locations import resolve, scheme_of
from icelift.core.option_model import flag_of
from icelift.core.options import Options, RememberedGroup, options_of
from icelift.core.progress import Progress, Silent
from icelift.core.report import Report
from icelift.core.reporter import Reporter
from icelift.spark import isolation
from icelift.spark.submission import join_submission

if TYPE_CHECKING:
    from icelift.api.lineage import LineageRun
    from icelift.catalogs.config import Config
    from icelift.state.context import Context
    from icelift.storage import Stores


Work = Callable[["Context", Any, Options], None]  # its second argument is the Target, if there is one
Location = str | os.PathLike[str]
_FILE_NAME = re.compile(r"[^\s,<(]+|.*\.(json|sql|ddl|txt)", re.IGNORECASE)

_FORMS = {"report": Report.to_json, "html": Report.to_html, "metrics": Report.to_prometheus}
# Looking at a table, and the way back, stay open under a Spark that is not supported, as far as they need none.
_MAY_DO_WITHOUT_SPARK = ("status", "health", "policy", "plan", "assess", "impact", "rollback", "finalize", "register")

_PROGRESS, _FINDINGS = logging.getLogger("icelift.progress"), logging.getLogger("icelift.findings")
_LEVELS = {Severity.INFO: logging.INFO, Severity.WARNING: logging.WARNING, Severity.ERROR: logging.ERROR}
_FINDINGS.addHandler(logging.NullHandler())  # or Python would print each warning, beside the report that has it


def source_of(context: Context) -> str:
    assert context.source is not None
    return context.source


def config_of(given: SetUp) -> Config:
    from icelift.catalogs.config import load_config

    return load_config(given.config, {"warehouse": given.warehouse, "state": given.state, "jars": given.jars})


@guarded()
def run(
    given: JobOptions,
    work: Work,
    source: Location | None = None,
    target: str | None = None,
    location: str | None = None,
) -> Report:
    """`source` and `target` are looked up before the work begins. `location` is the target's, if that is new."""
    report = Report(given.command, source=None if source is None else os.fspath(source), target=target)
    with _observed(given, report):
        _run_explaining(given, work, report, source, location)
    return report


@contextmanager
def _observed(given: JobOptions, report: Report) -> Iterator[None]:
    started, lineage, failure = time.monotonic(), None, None
    try:
        lineage = _start_lineage(given, report) if given.lineage else None
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        report.duration_seconds = round(time.monotonic() - started, 3)
        if lineage:
            lineage.end(failure)
        _log_findings(report)


def _start_lineage(given: JobOptions, report: Report) -> LineageRun:
    try:
        from icelift.api.lineage import LineageRun

        lineage = LineageRun(report, partial(config_of, given))
    except UsageError as error:
        raise reported(error, report) from error.__cause__
    lineage.start()
    return lineage


def _run_explaining(
    given: JobOptions, work: Work, report: Report, source: Location | None, location: str | None
) -> None:
    try:
        _run_in_context(given, work, report, source, location)
    except CallersError as error:
        raise error.original from error.original.__cause__
    except IceliftError as error:
        if isinstance(error, RefusedError):
            error.args = (str(error) + _elsewhere(str(error), given),)
        raise reported(error, report) from error.__cause__
    except OSError as error:
        raise reported(storage_failure(error), report) from error
    except Exception as error:
        from icelift.spark.failures import unexplained

        raise reported(unexplained(error, f"Unexpected {type(error).__name__}"), report) from error


def _run_in_context(
    given: JobOptions, work: Work, report: Report, source: Location | None, location: str | None
) -> None:
    join_submission()
    if source is not None:
        isolation.prepare("icelift.planning.decisions")
    # Imported late, so that the worker starts meanwhile.
    from icelift.api.s3_platform import look_up_platform
    from icelift.catalogs.target import parse_target
    from icelift.spark.launch import LaunchSettings, check_spark
    from icelift.spark.session import Engine
    from icelift.state.context import Context
    from icelift.storage import Stores
    from icelift.storage.text import read_text
    from icelift.storage.yarn_container import refuse_if_temporary
    from icelift.verification.expectations import parse_suite

    look_up_platform()
    config, values = config_of(given), given.values
    controls = controls_of(values)
    report.dry_run = controls.dry_run
    _name_ends(report, source, config)
    for name in ("out", "location"):
        refuse_if_temporary(flag_of(name), values.get(name))
    if location is not None and report.target is None:
        raise UsageError("--location is the folder of a new table, so it needs --target.")
    opens_its_own = report.command == "register"  # whose target may be a namespace
    table = None if report.target is None or opens_its_own else parse_target(report.target, config, location)
    if table:
        table.check_lasting()
    stores = table.stores if table else Stores.of(config.storage)
    read = partial(read_text, stores)
    options, checks = options_of(_with_schema_text(values, read)), checks_of(values, read)
    options = replace(options, shows_values=checks.samples > 0)
    suite = parse_suite(read(values["suite"], "--suite"), values["suite"]) if "suite" in values else None
    launch = LaunchSettings(config.jars, given.verbose, given.spark)
    if given.spark is not None or not (given.command in _MAY_DO_WITHOUT_SPARK or given.command.startswith("aws ")):
        check_spark(launch)
    with Engine(launch, _LoggedProgress(report, Silent() if given.progress is None else given.progress)) as engine:
        if table:
            engine.cleanup.enter_context(closing(table))
        typed = set() if source is None else {os.fspath(source)}
        context = Context(config, engine, stores, Reporter(report), controls, checks, suite, options.read, typed=typed)
        context.source = report.source
        work(context, table, options)


def _name_ends(report: Report, source: Location | None, config: Config) -> None:
    from icelift.sources.source import source_name
    from icelift.state.locate import staged_name

    if source is None or report.command == "register":  # whose source is an Iceberg table
        return
    report.source = source_name(source, config)
    if report.command == "migrate" and (report.target or report.source).lower() == report.source.lower():
        report.target = staged_name(report.source)


def _with_schema_text(values: dict[str, Any], read: Callable[[str, str], str]) -> dict[str, Any]:
    schema = values.get("schema")
    is_file = isinstance(schema, os.PathLike) or (schema and (_FILE_NAME.fullmatch(schema) or os.path.isfile(schema)))
    return values | {"schema": read(os.fspath(values["schema"]), "--schema")} if is_file else values


def _elsewhere(message: str, given: JobOptions) -> str:
    """Many commands list or read a source, and a refusal of that may name a flag which this one lacks."""
    for name in (*RememberedGroup.options(), "source_version"):
        if name not in given.options() and re.search(rf"{flag_of(name)}\b", message):
            is_first = given.command in ("migrate", "shadow start", "assess", "uniform")
            taker = "snapshot or ctas" if is_first else "sync"
            return f" {given.command} does not take {flag_of(name)}: pass it to {taker}."
    return ""


def write_report(report: Report, path: str, config: str | None, option: str) -> None:
    flag, text = flag_of(option), _FORMS[option](report)
    location = path if path.startswith("/dev/") else resolve(path)
    try:
        _report_stores(report, location, config).at(location).write(location, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"{flag}: cannot write {path}: {error.strerror or error}. Choose another place.") from error


def check_report_place(report: Report, path: str, config: str | None) -> None:
    """Before the work, so that a run does not end without its report."""
    if scheme_of(path) != "file":
        _report_stores(report, path, config).check_writable(resolve(path))


def _report_stores(report: Report, location: str, config: str | None) -> Stores:
    from icelift.api.s3_platform import look_up_platform
    from icelift.catalogs.config import load_config
    from icelift.catalogs.pyiceberg_file import check_loadable
    from icelift.storage import Stores

    if scheme_of(location) != "file":
        look_up_platform()  # a command line that could not be parsed has not
        with suppress(IceliftError):  # a bad config is what the report is about
            check_loadable()
            from icelift.catalogs.target import parse_target

            loaded = load_config(config, {"warehouse": None, "state": None, "jars": None})
            return parse_target(report.target, loaded).stores if report.target else Stores.of(loaded.storage)
    return Stores()


@dataclass(frozen=True)
class _LoggedProgress:
    """Passes all on to the caller's own."""

    report: Report
    callers: Progress

    def start(self, step: str) -> None:
        _PROGRESS.info("%s: %s", _subject(self.report), step)
        self.callers.start(step)

    def advance(self, done: int, total: int | None) -> None:
        _PROGRESS.debug("%s: %s done%s", _subject(self.report), done, "" if total is None else f" of {total}")
        self.callers.advance(done, total)


def _log_findings(report: Report) -> None:
    for finding in report.findings:
        level, extra = _LEVELS[finding.severity], {"code": finding.code}
        _FINDINGS.log(level, "%s: %s: %s", _subject(report), finding.code, finding.message, extra=extra)


def _subject(report: Report) -> str:
    """The tables of an estate run at once, and share the log."""
    return " ".join(filter(None, (report.command, report.target or report.source)))
