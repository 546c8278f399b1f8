"""The keys of an estate file, which commands each goes to, and the JSON Schema that says the same to editors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from icelift.commands.registry import JOBS
from icelift.core.option_model import SWITCH, Form, Option, OptionModel, option
from icelift.core.option_types import Text, Words, text

VERSION = 1
DEFAULT_WAVE = "1"


class OwnSettings(OptionModel):
    """The settings of a table that are no option of a command."""

    target: Text | None = option("The Iceberg table. It may use `{catalog}`, `{database}` and `{table}` of the source.")
    wave: Text = option("The wave that the table belongs to.", default=DEFAULT_WAVE)
    strategy: Literal["auto", "snapshot", "add-files", "ctas", "shadow"] = option(
        "`auto` picks `snapshot` or `ctas` as `plan` does.", default="auto"
    )
    maintain: bool = option("Whether `run` also maintains the table, by its policy.")
    skip: Annotated[str, Form(text, "REASON", is_code=True)] | None = option(
        "A reason, or `true`, to leave the table out of every command."
    )
    exclude: Words | None = option("Patterns of names that a pattern is not to match.")


_OF_COMMANDS = (one for command in JOBS.values() for one in command.model.options().values() if one.estate)
SETTINGS = {one.estate_key: one for one in (*OwnSettings.options().values(), *_OF_COMMANDS)}
_SCALAR = {"type": ["string", "number", "boolean"]}
TOP_LEVEL: dict[str, dict[str, Any]] = {
    "version": {"const": VERSION},
    "parallel": {"type": "integer", "minimum": 1, "maximum": 64, "description": "Tables at a time. Default: 4."},
    "max_failures": {"type": "integer", "minimum": 0, "description": "With more, no table is begun. Default: 10."},
    "waves": {"type": "array", "items": _SCALAR, "description": "The waves' names, in order."},
    "defaults": {"$ref": "#/$defs/settings", "unevaluatedProperties": False},
    "tables": {"type": "array", "minItems": 1, "items": {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/table"}]}},
}


def arguments_of(settings: Mapping[str, Any], command: str) -> dict[str, Any]:
    return {SETTINGS[key].name: value for key, value in settings.items() if command in SETTINGS[key].estate}


def json_schema() -> dict[str, Any]:
    """`make reference` writes it to conf/estate.schema.json."""
    source = {"type": "string", "description": "catalog.db.table or a folder. * and ? make it a pattern."}
    table = {"$ref": "#/$defs/settings", "properties": {"source": source}, "required": ["source"]}
    settings = {key.replace("_", "-"): _described(one) for key, one in SETTINGS.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An icelift estate file",
        "type": "object",
        "properties": {key.replace("_", "-"): shape for key, shape in TOP_LEVEL.items()},
        "required": ["tables"],
        "additionalProperties": False,
        "$defs": {
            "settings": {"type": "object", "properties": settings},
            "table": table | {"unevaluatedProperties": False},
        },
    }


def _described(setting: Option) -> dict[str, Any]:
    form, description = setting.form, setting.describe(in_full=False)
    if form.choices:
        return {"description": description, "enum": [*form.choices, *([True, False] if form is SWITCH else [])]}
    others = [*(["array"] if form.is_list else []), *(["object"] if form.is_mapping else [])]
    return {"description": description, "type": [*_SCALAR["type"], *others]}
