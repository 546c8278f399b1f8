"""The flags and the help of every command, made from the registry. Values stay text, for the models to read."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from icelift.commands.registry import COMMANDS, GROUPS, STAGES, Command

if TYPE_CHECKING:
    from icelift.core.option_model import Option

_ABOUT = "Move tables to Apache Iceberg, and prove each result before anyone can read it."
_EXIT_CODES = (
    "Exit codes: 0 done, 1 data differs, 2 bad usage or config, 3 refused, 4 failed and worth a retry, 5 a bug in "
    "icelift."
)
_WIDEST = 120
_FLAG_COLUMN = 34


class Invocation(NamedTuple):
    """A command, with the options that it was given."""

    command: Command
    arguments: dict[str, Any]


def parse(arguments: Sequence[str]) -> Invocation | None:
    """None where the command line asked for help or the version, which has been printed."""
    root = _Group("", help=_ABOUT, epilog=_EXIT_CODES)
    click.version_option(package_name="icelift", message="icelift %(version)s", help="Show the version.")(root)
    width = min(shutil.get_terminal_size().columns - 2, _WIDEST)
    parsed = root.main(list(arguments) or ["--help"], "icelift", standalone_mode=False, terminal_width=width)
    return parsed if isinstance(parsed, Invocation) else None


def flags_of(command: Command) -> list[Option]:
    return [option for option in command.model.options().values() if option.only_in != "python"]


class _Group(click.Group):
    """A model takes time to load, so only the command that is named gets its flags."""

    def __init__(self, path: str, **settings: Any) -> None:
        super().__init__(path, no_args_is_help=False, **settings)
        self._prefix = f"{path} " if path else ""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if " " in cmd_name:
            return None
        name = self._prefix + cmd_name
        if name in GROUPS:
            return _Group(name, help=GROUPS[name])
        return _Command(COMMANDS[name]) if name in COMMANDS else None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries(COMMANDS.values()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (known := self.list_commands(ctx)):
            close = get_close_matches(args[0], known, n=1)
            ctx.fail(f"No such command {args[0]!r}.{f' Did you mean {close[0]!r}?' if close else ''}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {"Commands": tuple(COMMANDS.values())} if self._prefix else STAGES
        for title, commands in sections.items():
            _write_section(formatter, title, self._summaries(commands).items(), 10)

    def _summaries(self, commands: Iterable[Command]) -> dict[str, str]:
        """By the next word of their names, which may be that of a group."""
        below = (command for command in commands if command.name.startswith(self._prefix))
        words = {command.name.removeprefix(self._prefix).split()[0]: command for command in below}
        return {word: GROUPS.get(self._prefix + word, command.summary) for word, command in words.items()}


class _Command(click.Command):
    def __init__(self, command: Command) -> None:
        self._command, self._flags = command, flags_of(command)
        super().__init__(command.name, help=command.summary, params=[_parameter(flag) for flag in self._flags])

    def invoke(self, ctx: click.Context) -> Invocation:
        return Invocation(self._command, {name: value for name, value in ctx.params.items() if value not in (None, ())})

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for flag in sorted(self._flags, key=lambda flag: not flag.is_required):
            sections.setdefault(flag.section, []).append(_row(flag))
        sections["Set-up"] = [*sections.pop("Set-up"), ("--help", "Show this message and exit.")]
        for title, rows in sections.items():
            _write_section(formatter, title, rows, _FLAG_COLUMN)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self._command.example_line}\n")  # on one line, so that it can be pasted


def _parameter(option: Option) -> click.Option:
    """People type --yes alone, and Glue can only pass --yes true."""
    alone: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if option.is_switch else {}
    return click.Option([option.flag, option.name], required=option.is_required, multiple=option.form.is_list, **alone)


def _row(option: Option) -> tuple[str, str]:
    is_plain_switch = option.is_switch and option.shown_default is None
    text = _plain(option.describe(in_full=False)) + " [required]" * option.is_required
    return option.flag if is_plain_switch else f"{option.flag} {option.metavar}", text


def _plain(markdown: str) -> str:
    """A word in backticks could pass for prose, so it gets quotes."""
    return re.sub(r"`([a-z][a-z-]*)`", r"'\1'", markdown).replace("`", "")


def _write_section(formatter: click.HelpFormatter, title: str, rows: Iterable[tuple[str, str]], column: int) -> None:
    with formatter.section(title):
        formatter.write_dl([(name.ljust(column), text) for name, text in rows], col_max=column)
