"""Commands, their exit codes, and the report file."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any, NamedTuple

import typer

from icelift.api.running import write_report
from icelift.catalogs.pyiceberg_file import check_loadable
from icelift.cli.commands import COMMANDS, GROUPS, SETTINGS, Command
from icelift.cli.flags import parameters, with_switch_values
from icelift.core.errors import IceliftError, RetryableError, UsageError, inside_the_source
from icelift.core.locations import contains, resolve
from icelift.core.quoting import printable
from icelift.core.redaction import redact
from icelift.core.report import Report

_Paths = dict[str, str | None]  # of the report's two forms, by their flags
_PARSING = threading.Lock()  # Typer sets and deletes an environment variable as it parses
_HELP = """Move tables to Apache Iceberg, and prove each result before anyone can read it.

Exit codes: 0 done, 1 data differs, 2 bad usage or config, 3 refused, 4 failed and worth a retry, 5 a bug in icelift."""
_SERVING = "Serve assess, impact, plan, status, verify, health and policy to a coding agent, by MCP over stdio."


class Ending(NamedTuple):
    exit_code: int
    error: str | None = None


def run(argv: Sequence[str] | None) -> Ending:
    arguments = with_switch_values([str(argument) for argument in (sys.argv[1:] if argv is None else argv)])
    try:
        with _PARSING:
            parsed = _application(arguments)(arguments or ["--help"], prog_name="icelift", standalone_mode=False)
    except typer.TyperException as error:
        starts = (" ".join(arguments[:words]) for words in (3, 2, 1))
        command = next((name for name in starts if name in (*COMMANDS, *GROUPS, "mcp")), "")
        message = f"{error.format_message().rstrip('.')}. See: {' '.join(filter(None, ('icelift', command, '--help')))}"
        report = Report(command)
        report.fail(UsageError.status, UsageError.exit_code, message)
        path, source, config = (_value_of(flag, arguments) for flag in ("--report", "--source", "--config"))
        return _finish(report, {"report": path}, source, config)
    return parsed() if callable(parsed) else Ending(int(parsed or 0))


def _application(arguments: Sequence[str]) -> typer.Typer:
    """Declaring flags takes time, so only a command that is named gets its own."""
    application = typer.Typer(help=_HELP, add_completion=False, pretty_exceptions_enable=False)
    application.callback()(_global_flags)
    groups = {name: typer.Typer(help=text) for name, text in GROUPS.items()}
    for name, command in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        handler = _handler(name, command) if word in arguments else lambda: None
        groups.get(group, application).command(word, help=command.function.__doc__)(handler)
    for name, members in groups.items():
        group, _, word = name.rpartition(" ")
        groups.get(group, application).add_typer(members, name=word)
    application.command("mcp", help=_SERVING)(_server_handler() if "mcp" in arguments else lambda: None)
    return application


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"icelift {version('icelift')}")
        raise typer.Exit


def _global_flags(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _handler(name: str, command: Command) -> Callable[..., Callable[[], Ending]]:
    def handle(**flags: Any) -> Callable[[], Ending]:
        paths = {key: flags.pop(key) for key in ("report", "html")}
        given = {key: value for key, value in flags.items() if value not in (None, [])}
        source = given.get("source") if isinstance(given.get("source"), str) else None
        return lambda: _finish(_execute(name, command, given, paths, source), paths, source, given.get("config"))

    return _declaring(handle, parameters(name, command.required | command.optional | SETTINGS, command.required))


def _server_handler() -> Callable[..., Callable[[], Ending]]:
    def serve(given: dict[str, Any]) -> Ending:
        from icelift.mcp import serve
        from icelift.render.summary import print_error

        try:
            check_loadable()
            serve(given)
        except IceliftError as error:
            print_error(str(error))
            return Ending(error.exit_code, str(error))
        return Ending(0)

    def handle(**flags: Any) -> Callable[[], Ending]:
        return lambda: serve({key: value for key, value in flags.items() if value is not None})

    return _declaring(handle, parameters("mcp", SETTINGS - {"report", "html"} | {"allow_changes", "skill"}, set()))


def _declaring(
    handle: Callable[..., Callable[[], Ending]], declared: list[Parameter]
) -> Callable[..., Callable[[], Ending]]:
    handle.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    handle.__annotations__ = {parameter.name: parameter.annotation for parameter in declared}
    return handle


def _execute(name: str, command: Command, given: dict[str, Any], paths: _Paths, source: str | None) -> Report:
    from icelift.render.progress import terminal_progress  # late, like the next, so that --help stays quick

    report = Report(name, source=source, target=given.get("target"))
    try:
        for key, path in paths.items():
            if _inside_source(path, source):
                raise inside_the_source(f"--{key}", path)
        check_loadable()
        with terminal_progress() as progress:
            return command.function(**given, progress=progress)
    except IceliftError as error:
        if given["verbose"]:
            print(printable(redact(traceback.format_exc()), keep="\n"), end="", file=sys.stderr)
        report.fail(error.status, error.exit_code, str(error))
        return error.report or report
    except KeyboardInterrupt:
        report.fail(RetryableError.status, RetryableError.exit_code, "Interrupted. The same command finishes the work.")
        return report


def _finish(report: Report, paths: _Paths, source: str | None, config: str | None) -> Ending:
    from icelift.render.summary import print_error, print_summary

    ending = Ending(report.exit_code, report.error)
    for key, path in paths.items():
        if not path or _inside_source(path, source or report.source):
            continue
        try:
            if any(contains(folder, resolve(path)) for folder in report.source_folders):
                raise inside_the_source(f"--{key}", path)
            write_report(report, path, config, as_html=key == "html")
        except IceliftError as error:
            print_error(str(error))
            ending = ending if ending.exit_code else Ending(error.exit_code, str(error))
    print_summary(report)
    return ending


def _inside_source(path: str | None, source: str | None) -> bool:
    return bool(path and source and contains(resolve(source), resolve(path)))


def _value_of(flag: str, arguments: Sequence[str]) -> str | None:
    """A flag's value in a command line that could not be parsed."""
    for argument, following in zip(arguments, [*arguments[1:], None], strict=True):
        if argument == flag and following and not following.startswith("--"):
            return following
        if argument.startswith(f"{flag}="):
            return argument.partition("=")[2]
    return None
