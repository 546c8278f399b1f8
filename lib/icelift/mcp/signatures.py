"""The tools' arguments, from the options that name a tool in their `mcp`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from icelift.commands.registry import JOBS
from icelift.commands.spelling import as_arguments
from icelift.core.option_model import SWITCH, Option

Method = TypeVar("Method", bound=Callable[..., Any])
REQUIRED = Parameter.empty
ARGUMENT_NAMES = {"verify": "level"}  # of the options that a tool calls otherwise


def takes(
    command: str, *, defaults: Mapping[str, Any] = {}, beside: tuple[str, ...] | None = None
) -> Callable[[Method], Method]:
    """Give a tool the command's options. With `beside`, all but those go into one argument, `options`."""

    def declare(method: Method) -> Method:
        offered = [one for one in JOBS[command].model.options().values() if method.__name__ in one.mcp]
        direct = [one for one in offered if beside is None or one.name in beside]
        parameters = [_parameter(one, defaults) for one in direct]
        if nested := [one for one in offered if one not in direct]:
            annotation = _model_of(nested, f"{command.title()}Options") | None
            parameters.append(Parameter("options", Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        own = Parameter("self", Parameter.POSITIONAL_ONLY)
        method.__signature__ = Signature([own, *parameters], return_annotation=dict[str, Any])  # type: ignore[attr-defined]
        return method

    return declare


def _parameter(option: Option, defaults: Mapping[str, Any]) -> Parameter:
    own_default = option.shown_default if option.shown_default in option.form.choices else None
    default = defaults.get(option.name, REQUIRED if option.is_required else own_default)
    kind = _json_type(option) | None if default is None else _json_type(option)
    annotation = Annotated[kind, Field(description=_description(option))]  # type: ignore[valid-type]
    name = ARGUMENT_NAMES.get(option.name, option.name)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _model_of(options: list[Option], name: str) -> type[BaseModel]:
    fields: dict[str, Any] = {
        one.name: (_json_type(one) | None, Field(None, description=_description(one))) for one in options
    }
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _json_type(option: Option) -> Any:
    """A list is text with commas, unless its items are choices."""
    form = option.form
    if form is SWITCH or not form.choices:
        return bool if form is SWITCH else str
    choice: Any = Literal[form.choices]
    return list[choice] if form.is_list else choice


def _description(option: Option) -> str:
    return as_arguments(option.describe(in_full=False))
