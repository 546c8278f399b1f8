"""lib/icelift/api/functions.py. It is written out, since editors and type checkers read source and run nothing."""

import textwrap
from typing import cast

from icelift.commands.common import JobOptions
from icelift.commands.registry import JOBS, Command
from icelift.commands.spelling import as_arguments
from icelift.core.option_model import Option

_WIDTH = 120
_HEAD = '''\
"""Every command as a function. `make reference` writes this file from the models in `commands`. Edit those.

An argument that is None is left out, so that a config, an estate file or the table itself can still decide it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from icelift.api.calls import call, public
from icelift.core.progress import Progress
from icelift.core.report import Report

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
'''


def render() -> str:
    return "\n\n".join((_HEAD, *map(_function, JOBS.values())))


def signature(command: Command) -> str:
    positional, keywords = _arguments(command)
    parameters = [*map(_parameter, positional), "*", *map(_parameter, keywords)]
    return f"def {command.function_name}(\n" + "".join(f"    {one},\n" for one in parameters) + ") -> Report:"


def _function(command: Command) -> str:
    positional, keywords = _arguments(command)
    meanings = (
        _wrapped(f"{one.name}: {as_arguments(one.describe(in_full=True))}", 8, 12) for one in positional + keywords
    )
    summary = _wrapped(f'"""{command.summary}', 4, 4)
    body = f'    return call("{command.name}", locals())'
    return "\n".join(("@public", signature(command), summary, "", "    Args:", *meanings, '    """', body, ""))


def _arguments(command: Command) -> tuple[list[Option], list[Option]]:
    model = cast(type[JobOptions], command.model)
    options = {name: one for name, one in model.options().items() if one.only_in != "cli"}
    positional = [options.pop(name) for name in model.positional]
    return positional, sorted(
        options.values(), key=lambda one: (not one.is_required, one.section == JobOptions.section)
    )


def _parameter(option: Option) -> str:
    return f"{option.name}: {option.form.python}{'' if option.is_required else ' | None = None'}"


def _wrapped(text: str, first: int, rest: int) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=" " * first, subsequent_indent=" " * rest, break_on_hyphens=False)
