"""Catalogs that are declared to PyIceberg itself: in .pyiceberg.yaml and in PYICEBERG_CATALOG__* variables."""

from __future__ import annotations

import os
from typing import Any

from icelift.catalogs import pyiceberg_file
from icelift.catalogs.config_documents import flatten
from icelift.catalogs.properties import known_spelling
from icelift.core.errors import UsageError

_PREFIX = "pyiceberg_catalog__"


def ambient_names() -> list[str]:
    return list({**_in_file()[1], **_in_variables()})


def ambient_catalog(name: str) -> tuple[str, dict[str, Any]] | None:
    """Where the catalog is declared, and its flat properties. Variables win over the file."""
    (path, in_file), in_variables = _in_file(), _in_variables()
    name = name.lower()
    places, properties = [], {}
    if name in in_file:
        places.append(path)
        properties = flatten(in_file[name] or {}, f"{path}: catalog {name!r}")
    if overrides := in_variables.get(name.replace("_", "-")):
        places.append(f"{_PREFIX}{name.replace('-', '_')}__*".upper())
    merged = {known_spelling(key): value for key, value in (*properties.items(), *(overrides or {}).items())}
    return (" and ".join(places), merged) if places else None


def _in_file() -> tuple[str, dict[str, Any]]:
    path, content = pyiceberg_file.read()
    if not isinstance(catalogs := content.get("catalog") or {}, dict):
        raise UsageError(f"{path}: `catalog` must hold the catalogs' names, each with its properties.")
    return path, {str(name).lower(): properties for name, properties in catalogs.items()}


def _in_variables() -> dict[str, dict[str, str]]:
    catalogs: dict[str, dict[str, str]] = {}
    for variable, value in os.environ.items():
        if variable.lower().startswith(_PREFIX) and value:
            name, _, key = variable.lower().removeprefix(_PREFIX).partition("__")
            if key:
                catalogs.setdefault(name.replace("_", "-"), {})[key.replace("__", ".").replace("_", "-")] = value
    return catalogs
