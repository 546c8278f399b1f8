"""How an option is declared, once, as a field of a pydantic model.

The flag, the Python argument, the estate file's key, the MCP tool's argument and the reference are made from it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationInfo, field_validator

from icelift.core.errors import UsageError

OWN_SECTION = "Options"
_ON, _OFF = ("true", "on"), ("false", "off")


@dataclass(frozen=True)
class Form:
    """A kind of value: how it is given, and how it is read. It annotates the type that it is read as."""

    parse: Callable[[Any, str], Any]  # takes the value, and what to call the option in an error
    metavar: str
    python: str = "str"  # the argument's annotation
    choices: tuple[str, ...] = ()
    is_list: bool = False
    is_mapping: bool = False
    is_code: bool = False  # SQL or a shell command, in which ${NAME} is not ours to fill in
    show: Callable[[Any], str] = str


def choose(value: object, label: str, choices: Sequence[str]) -> str:
    if (choice := str(value).strip().lower()) not in choices:
        raise UsageError(f"{label}: {value!r} is not a choice. Use one of: {', '.join(choices)}.")
    return choice


def _switch(value: object, label: str) -> bool:
    word = str(value).lower()
    return word in _ON if word in (*_ON, *_OFF) else choose(value, label, SWITCH.choices) == "true"


SWITCH = Form(_switch, "[true|false]", "bool", ("true", "false"))


@dataclass(frozen=True)
class Option:
    """All that the interfaces know of one option."""

    summary: str
    details: str
    shown_default: str | None
    is_required: bool
    metavar: str
    estate: tuple[str, ...]
    estate_key: str
    mcp: tuple[str, ...]
    only_in: Literal["cli", "python"] | None
    # The rest comes from the field that it is assigned to.
    name: str = ""
    form: Form = SWITCH
    section: str = OWN_SECTION

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def is_switch(self) -> bool:
        return self.form is SWITCH

    def describe(self, *, in_full: bool) -> str:
        default = f"Default: {self.shown_default}." if self.shown_default else ""
        return " ".join(filter(None, (self.summary, self.details if in_full else "", default)))


def option(
    summary: str,
    details: str = "",
    *,
    default: str | None = None,
    otherwise: str | None = None,
    required: bool = False,
    metavar: str = "",
    estate: tuple[str, ...] = (),
    estate_key: str = "",
    mcp: tuple[str, ...] = (),
    only_in: Literal["cli", "python"] | None = None,
    name: str | None = None,
) -> Any:
    """Declare a field as an option. Its annotation is a bool, a Literal, an Enum or a type with a `Form`.

    Args:
        summary: Markdown, for --help and everywhere else.
        details: More of it, for the reference and the Python docstring.
        default: As a user would give it. Without one the field is None, or False.
        otherwise: What happens without the option, where that is decided later and the field stays None.
        required: The command cannot run without it.
        metavar: What --help calls the value, in place of the form's word.
        estate: The commands that get it from an estate file. With none, it is no key of that file.
        estate_key: Its key there, where that is not its name.
        mcp: The MCP tools that take it. Never offer SQL, a command or a file to write.
        only_in: The one interface that has it.
        name: Where the field cannot be called as the option is.
    """
    field: Any = Field(default, alias=name)
    shown = default or otherwise
    field.metadata.append(Option(summary, details, shown, required, metavar, estate, estate_key, mcp, only_in))
    return field


def flag_of(name: str) -> str:
    return "--property" if name == "properties" else "--" + name.replace("_", "-")


class OptionModel(BaseModel):
    """A group of options, checked and parsed. A command's model inherits the groups that it takes."""

    model_config = ConfigDict(frozen=True, validate_default=True, defer_build=True, arbitrary_types_allowed=True)

    section: ClassVar[str]  # the heading, in --help, of the options that the class itself declares
    _arguments: Mapping[str, Any] = PrivateAttr()

    @classmethod
    def options(cls) -> Mapping[str, Option]:
        """By name: the model's own, and then those of each group in the order of its bases."""
        return {found.name: found for found in _options_by_field(cls).values()}

    @classmethod
    def parse(cls, arguments: Mapping[str, Any], label: Callable[[str], str] = flag_of) -> Self:
        """None stands for an option that was left out. `label` says what an error calls an option."""
        options = cls.options()
        given = {name: value for name, value in arguments.items() if value is not None}
        refuse_unknown(arguments, options, "This command")
        if missing := next((name for name, one in options.items() if one.is_required and name not in given), None):
            raise UsageError(f"Missing option {label(missing)}. {options[missing].summary}")
        parsed = cls.model_validate(given, context=label)
        parsed._arguments = given
        return parsed

    @field_validator("*", mode="plain")
    @classmethod
    def _read(cls, value: Any, info: ValidationInfo) -> Any:
        declared = _options_by_field(cls)[info.field_name or ""]
        if value is None:
            return False if cls.model_fields[info.field_name or ""].annotation is bool else None
        return declared.form.parse(value, (info.context or flag_of)(declared.name))

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The options that were given, as they were given."""
        return self._arguments

    @property
    def values(self) -> dict[str, Any]:
        """Each option that has a value, given or by default, as it was parsed."""
        return {name: value for name, value in self._by_name().items() if value is not None}

    def chosen(self, group: type[OptionModel]) -> dict[str, Any]:
        """The parsed values of those of a group's options that were given."""
        names = self._arguments.keys() & group.options().keys()
        return {name: value for name, value in self._by_name().items() if name in names}

    def _by_name(self) -> dict[str, Any]:
        return {found.name: getattr(self, field) for field, found in _options_by_field(type(self)).items()}


def refuse_unknown(names: Iterable[str], known: Iterable[str], taker: str) -> None:
    if unknown := sorted(set(names).difference(known)):
        close = get_close_matches(unknown[0], list(known), n=1, cutoff=0.8)
        remedy = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(known)}."
        raise UsageError(f"{taker} has no option {unknown[0]!r}. {remedy}")


def same_named(frozen: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """So that an option reaches a frozen value's field of its own name with no further code."""
    return {field.name: values[field.name] for field in fields(frozen) if field.name in values}


@cache
def _options_by_field(model: type[OptionModel]) -> dict[str, Option]:
    options: dict[str, Option] = {}
    for owner in model.__mro__:
        for name in inspect.get_annotations(owner):
            if name in model.model_fields and name not in options:
                options[name] = _completed(model, name, vars(owner).get("section", OWN_SECTION))
    return options


def _completed(model: type[OptionModel], name: str, section: str) -> Option:
    field = model.model_fields[name]
    declared = next(mark for mark in field.metadata if isinstance(mark, Option))
    form = _form_of(field.annotation, field.metadata)
    public = field.alias or name
    return replace(
        declared,
        name=public,
        form=form,
        section=section,
        metavar=declared.metavar or form.metavar,
        estate_key=declared.estate_key or public,
    )


def _form_of(annotation: Any, marks: Sequence[object]) -> Form:
    origin, parts = get_origin(annotation), get_args(annotation)
    if forms := [mark for mark in marks if isinstance(mark, Form)]:
        return forms[-1]
    if origin in (Union, UnionType):
        return _form_of(next(part for part in parts if part is not NoneType), ())
    if origin is Annotated:
        return _form_of(parts[0], parts[1:])
    if origin is Literal:
        return _choice(parts, str)
    if annotation is bool:
        return SWITCH
    if inspect.isclass(annotation) and issubclass(annotation, Enum):
        return _choice(tuple(member.value for member in annotation), annotation)
    raise TypeError(f"{annotation} has no Form. Use a type of core/option_types.py.")


def _choice(choices: tuple[str, ...], convert: Callable[[str], Any]) -> Form:
    quoted = ", ".join(f'"{choice}"' for choice in choices)
    return Form(
        lambda value, label: convert(choose(value, label, choices)), "|".join(choices), f"Literal[{quoted}]", choices
    )
