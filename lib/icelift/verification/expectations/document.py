"""A suite's file, in JSON or YAML, as plain values."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

import yaml

from icelift.catalogs.config_documents import parse_document
from icelift.core.errors import UsageError

_TAG = "tag:yaml.org,2002:"
_TYPED = {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
}


class _JsonTypesLoader(yaml.SafeLoader):
    """Only what JSON would take for one is a number or a boolean: YAML reads the country NO as false, 010 as 8."""

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is not yaml.ScalarNode or not implicit[0] or tag.endswith((":null", ":merge")):
            return tag
        return _TAG + next((name for name, form in _TYPED.items() if re.fullmatch(form, value or "")), "str")


def read_document(text: str, path: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _without_repeats(pairs, path))
    except json.JSONDecodeError as error:
        if text.lstrip().startswith(("{", "[")) and not path.lower().endswith((".yaml", ".yml")):
            raise UsageError(
                f"{path}, line {error.lineno}: this is not JSON ({error.msg}). Mend the commas, quotes or brackets."
            ) from None
    parse_document(text, path)  # for its errors
    return yaml.load(text.expandtabs(2), _JsonTypesLoader) or {}


def _without_repeats(pairs: list[tuple[str, Any]], path: str) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UsageError(f"{path}: the key {key!r} is given twice in one object. Remove one.")
    return dict(pairs)
