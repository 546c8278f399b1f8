"""Holding a document against botocore's model of S3 Tables, which checks too little itself: no enum and no pattern."""

from __future__ import annotations

import difflib
import re
from functools import cache
from typing import Any

import botocore.session

from icelift.core.errors import UsageError
from icelift.core.limits import MAX_DEPTH

_START = "StartTableMigration"
_TYPE_NUMBERS = ("id", "element-id", "key-id", "value-id")
_TYPE_SWITCHES = ("required", "element-required", "value-required")
_SHOWN_LENGTH = 120


@cache
def start_shape() -> Any:
    model = botocore.session.get_session().get_service_model("s3tables")
    if _START not in model.operation_names:
        raise UsageError(
            f"botocore {botocore.__version__} does not know {_START} yet. Upgrade it: pip install --upgrade boto3."
        )
    return model.operation_model(_START).input_shape


def conformed(value: Any, shape: Any, where: str) -> Any:
    """The value in the model's types and spellings. Scalars may come as text, as they do from YAML."""
    match shape.type_name:
        case "structure":
            return _iceberg_type(value, where) if shape.is_document_type else _structure(value, shape, where)
        case "list":
            items = _expect(value, list, "a list", where)
            return [conformed(item, shape.member, f"{where}[{index}]") for index, item in enumerate(items)]
        case "map":
            return {
                conformed(key, shape.key, f"{where}, a key"): conformed(item, shape.value, f"{where}.{key}")
                for key, item in _expect(value, dict, "keys and values", where).items()
            }
        case "boolean":
            return _switch(value, where)
        case "integer" | "long":
            number = _number(value, where)
            _check_range(number, shape, "", where)
            return number
    return _text(value, shape, where)


def _expect(value: Any, kind: type, wanted: str, where: str) -> Any:
    if not isinstance(value, kind):
        raise UsageError(f"{where} must hold {wanted}.")
    return value


def _structure(value: Any, shape: Any, where: str) -> dict[str, Any]:
    def bare(name: object) -> str:
        return re.sub("[-_]", "", str(name)).lower()

    names, result = {bare(name): name for name in shape.members}, {}
    for typed, item in _expect(value, dict, "keys and values", where).items():
        if (name := names.get(bare(typed))) is None:
            close = difflib.get_close_matches(bare(typed), names, 1, 0.7)
            hint = f"Did you mean {names[close[0]]!r}?" if close else f"The keys are: {', '.join(shape.members)}."
            raise UsageError(f"{where} has the unknown key {_shown(typed)}. {hint}")
        if name in result:
            raise UsageError(f"{where} gives {name} twice. Keep one.")
        if item is not None:
            result[name] = conformed(item, shape.members[name], f"{where}{' ' if where.endswith(':') else '.'}{name}")
    if missing := [name for name in shape.required_members if name not in result]:
        raise UsageError(f"{where} needs {', '.join(missing)}.")
    if shape.is_tagged_union and len(result) != 1:
        raise UsageError(f"{where} needs one of: {', '.join(shape.members)}.")
    return result


def _iceberg_type(value: Any, where: str, depth: int = 0) -> Any:
    """The model leaves a column's type open. Iceberg's own parser judges it later."""
    if depth > 3 * MAX_DEPTH:
        raise UsageError(f"{where} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    if isinstance(value, list):
        return [_iceberg_type(item, where, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value

    def member(key: str, item: Any) -> Any:
        if key in ("initial-default", "write-default"):
            raise UsageError(f"{where}: a column cannot have a default value. Leave {key} out.")
        if key in _TYPE_NUMBERS:
            return _number(item, f"{where}: {key}")
        return _switch(item, f"{where}: {key}") if key in _TYPE_SWITCHES else _iceberg_type(item, where, depth + 1)

    return {key: member(key, item) for key, item in value.items()}


def _switch(value: Any, where: str) -> bool:
    if str(value).strip().lower() not in ("true", "false"):
        raise UsageError(f"{where} is {_shown(value)}, and must be true or false.")
    return str(value).strip().lower() == "true"


def _number(value: Any, where: str) -> int:
    if not (found := re.fullmatch(r"(-?[0-9]{1,10})(\.0+)?", str(value).strip())) or abs(int(found[1])) >= 2**31:
        raise UsageError(f"{where} is {_shown(value)}, and must be a whole number of at most 32 bits.")
    return int(found[1])


def _text(value: Any, shape: Any, where: str) -> str:
    if isinstance(value, dict | list) or value is None:
        raise UsageError(f"{where} takes one value, as text.")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if shape.enum:
        if chosen := next((choice for choice in shape.enum if choice.lower() == text.strip().lower()), None):
            return str(chosen)
        raise UsageError(f"{where} is {_shown(text)}. Use one of: {', '.join(shape.enum)}.")
    if pattern := shape.metadata.get("pattern"):
        text = text.strip()
        if not re.fullmatch(pattern, text):
            wanted = "a whole ARN" if "arn:" in pattern else "lower-case letters, digits and underscores"
            raise UsageError(f"{where} is {_shown(text)}. It must be {wanted}, matching {pattern}.")
    _check_range(len(text), shape, " characters", where)
    return text


def _check_range(number: int, shape: Any, unit: str, where: str) -> None:
    low, high = shape.metadata.get("min"), shape.metadata.get("max")
    if low is not None and number < low:
        raise UsageError(f"{where} must be at least {low:,}{unit}, and is {number:,}.")
    if high is not None and number > high:
        raise UsageError(f"{where} must be at most {high:,}{unit}, and is {number:,}.")


def _shown(value: object) -> str:
    return repr(str(value)[:_SHOWN_LENGTH])
