"""The config file, and the settings that any command takes."""

from __future__ import annotations

import os
from typing import Any, TypedDict

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from icelift.core.errors import UsageError
from icelift.core.locations import join, parent, resolve, scheme_of
from icelift.storage import Stores
from icelift.storage.text import read_text

DEFAULT_WAREHOUSE = "icelift-warehouse"


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    warehouse: str = DEFAULT_WAREHOUSE
    state: str | None = None
    jars: str | None = None


class _Overrides(TypedDict):
    warehouse: str | os.PathLike[str] | None
    state: str | os.PathLike[str] | None
    jars: str | os.PathLike[str] | None


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def load_config(path: str | os.PathLike[str] | None, overrides: _Overrides) -> Config:
    """Flags win over the file. Relative paths in the file start from the file's folder."""
    config = Config()
    settings = {"warehouse": DEFAULT_WAREHOUSE}
    if path is not None:
        config = parse_config(read_text(Stores(), os.fspath(path), "--config"), os.fspath(path))
        for key in _Overrides.__annotations__.keys() & config.model_fields_set:
            if value := getattr(config, key):
                relative = scheme_of(value) == "file" and not value.startswith(("/", "~", "file:"))
                settings[key] = join(parent(resolve(path)), value) if relative else value
    settings |= {key: str(value) for key, value in overrides.items() if value is not None}
    return config.model_copy(update={key: resolve(value) for key, value in settings.items()})


def parse_config(text: str, path: str) -> Config:
    try:
        # YAML forbids tabs, which JSON and editors allow.
        content = yaml.load(text.expandtabs(2), _StrictLoader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise UsageError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}. It must be YAML or JSON."
        ) from error
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold keys and values, such as `warehouse: /data/warehouse`.")
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            raise UsageError(f"{path}: unknown key {key!r}. The keys are: {', '.join(Config.model_fields)}.") from error
        raise UsageError(f"{path}: {key}: {first['msg'].lower()}.") from error
