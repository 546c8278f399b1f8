"""From a command's name and arguments to its report. The models load only now, so that `import icelift` stays quick."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

from icelift.api.secret_guard import guarded
from icelift.commands.registry import JOBS
from icelift.core.errors import IceliftError
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.commands.common import SetUp

Model = TypeVar("Model", bound="SetUp")
Function = TypeVar("Function", bound=Callable[..., Any])


def call(name: str, arguments: Mapping[str, Any]) -> Report:
    command = JOBS[name]
    given = parsed(command.model, arguments)
    carry_out: Callable[[SetUp], Report] = getattr(
        import_module(f"icelift.api.{command.module}"), command.function_name
    )
    return carry_out(given)


@guarded()
def parsed(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    try:
        return model.parse(arguments)
    except IceliftError as error:
        source, target = (_as_text(arguments.get(name)) for name in ("source", "target"))
        raise reported(error, Report(model.command, source=source, target=target)) from error.__cause__


def reported(error: IceliftError, report: Report) -> IceliftError:
    report.fail(error.status, error.exit_code, str(error))
    report.add(*error.findings)
    error.report = report
    return error


def public(function: Function) -> Function:
    """For what a user's Python calls: an unknown keyword is a UsageError, and errors name arguments, not flags."""
    keywords = [name for name in inspect.signature(function).parameters if name != "self"]
    taker = function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def respelling(*arguments: Any, **named: Any) -> Any:
        from icelift.commands.spelling import as_arguments
        from icelift.core.option_model import refuse_unknown

        try:
            refuse_unknown(named, keywords, taker)
            return function(*arguments, **named)
        except IceliftError as error:
            error.args = (as_arguments(str(error)),)
            error.report = error.report or Report(taker)
            error.report.fail(error.status, error.exit_code, str(error))
            raise

    return cast(Function, respelling)


def _as_text(value: object) -> str | None:
    return os.fspath(value) if isinstance(value, str | os.PathLike) else None
