"""The config file, and the settings that any command takes."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from icelift.catalogs.config_documents import expand, flatten, parse_document, unknown_key
from icelift.catalogs.maintenance_policies import Policies, parse_policies
from icelift.catalogs.properties import check_keys, spec_of
from icelift.catalogs.pyiceberg_catalogs import ambient_catalog, ambient_names
from icelift.catalogs.spec import FALSE, TRUE, CatalogSpec
from icelift.core.errors import UsageError
from icelift.core.locations import join, parent, resolve, scheme_of
from icelift.core.option_model import choose
from icelift.core.redaction import remember_secrets
from icelift.storage import Stores
from icelift.storage.keys import STORAGE_KEYS, aws_keys
from icelift.storage.text import read_text

DEFAULT_WAREHOUSE = "icelift-warehouse"
_AWS_KEYS = {"regions", "require-kms"}.union(*map(aws_keys, ("s3tables", "glue", "athena", "sts")))


class Config(BaseModel):
    """The config file: catalogs, storage settings, folders and maintenance policies."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    warehouse: str = DEFAULT_WAREHOUSE
    state: str | None = None
    jars: str | None = None
    consumers: str | None = None
    catalog: dict[str, dict[str, Any]] = Field(default_factory=dict, repr=False)
    storage: dict[str, str] = Field(default_factory=dict, repr=False)
    maintenance: Policies = Field(default_factory=dict, repr=False)
    aws: dict[str, str] = Field(default_factory=dict, repr=False)

    @property
    def catalog_names(self) -> tuple[str, ...]:
        """In lower case. `catalog_named` takes any case."""
        return tuple(dict.fromkeys([*map(str.lower, self.catalog), *ambient_names()]))

    def catalog_named(self, name: str) -> CatalogSpec | None:
        """Variables are filled in only now, so that a command needs the secrets of its own catalogs alone."""
        if declared := next((known for known in self.catalog if known.lower() == name.lower()), None):
            name, where = declared, f"--config: catalog {declared!r}"
            properties = flatten(self.catalog[declared], where)
        elif ambient := ambient_catalog(name):
            name = name.lower()
            where, properties = f"{ambient[0]}: catalog {name!r}", ambient[1]
        else:
            return None
        texts = {key: expand(value, f"{where}: {key}") for key, value in properties.items() if isinstance(value, str)}
        remember_secrets(properties | texts)
        return spec_of(name, properties | texts, where)


class _Overrides(TypedDict):
    warehouse: str | os.PathLike[str] | None
    state: str | os.PathLike[str] | None
    jars: str | os.PathLike[str] | None


def load_config(path: str | os.PathLike[str] | Mapping[str, Any] | None, overrides: _Overrides) -> Config:
    """Flags win over the file. Relative paths in the file start from the file's folder.

    A mapping is read as a file with that content in the working directory would be.
    """
    config = Config()
    settings = {"warehouse": DEFAULT_WAREHOUSE}
    flags = {key: str(value) for key, value in overrides.items() if value is not None}
    if path is not None:
        if isinstance(path, Mapping):
            text, path = json.dumps(path, ensure_ascii=False, default=_as_json), "config"
        else:
            text = read_text(Stores(), os.fspath(path), "--config")
        config = parse_config(text, os.fspath(path))
        for key in (_Overrides.__annotations__.keys() & config.model_fields_set) - flags.keys():
            if value := expand(getattr(config, key), f"{path}: {key}"):
                relative = scheme_of(value) == "file" and not value.startswith(("/", "~", "file:"))
                settings[key] = join(parent(resolve(path)), value) if relative else value
    return config.model_copy(update={key: resolve(value) for key, value in (settings | flags).items()})


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    raise UsageError(f"config holds a value of the type {type(value).__name__}. Give text, numbers, lists or mappings.")


def parse_config(text: str, path: str) -> Config:
    content = parse_document(text, path)
    for key in content:
        if key not in Config.model_fields:
            raise unknown_key(path, str(key), Config.model_fields, f"The keys are: {', '.join(Config.model_fields)}.")
    content["catalog"] = _catalogs(content.get("catalog") or {}, path)
    content["storage"] = _storage(content.get("storage") or {}, f"{path}: storage")
    content["aws"] = _aws(content.get("aws") or {}, f"{path}: aws")
    content["maintenance"] = parse_policies(content.get("maintenance") or {}, f"{path}: maintenance")
    if content.get("consumers") is not None:
        content["consumers"] = choose(content["consumers"], f"{path}: consumers", ("check", "ready"))
    try:
        return Config.model_validate({key: value for key, value in content.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg'].lower()}.") from error


def _catalogs(section: Any, path: str) -> dict[str, dict[str, Any]]:
    if not isinstance(section, dict) or not all(isinstance(properties, dict) for properties in section.values()):
        raise UsageError(f"{path}: `catalog` must hold the catalogs' names, each with its properties indented below.")
    catalogs: dict[str, dict[str, Any]] = {}
    for name, properties in section.items():
        where = f"{path}: catalog {name!r}"
        if str(name).lower() in map(str.lower, catalogs):
            raise UsageError(f"{where} is given twice: the names of catalogs ignore case.")
        catalogs[str(name)] = flatten(properties, where)
        check_keys(catalogs[str(name)], where)
    return catalogs


def _aws(section: Any, where: str) -> dict[str, str]:
    settings = {}
    for key, value in flatten(section, where).items():
        if key not in _AWS_KEYS:
            raise unknown_key(where, key, _AWS_KEYS, "It takes regions, require-kms, and names such as client.region.")
        if not (isinstance(value, str) or key == "regions"):
            raise UsageError(f"{where}: {key} takes one value, not a list.")
        settings[key] = expand(value if isinstance(value, str) else ",".join(map(str, value)), f"{where}: {key}")
    if settings.get("require-kms", "false").lower() not in TRUE | FALSE:
        raise UsageError(f"{where}: require-kms must be true or false.")
    remember_secrets(settings)
    return settings


def _storage(section: Any, where: str) -> dict[str, str]:
    storage = {}
    for key, value in flatten(section, where).items():
        if key not in STORAGE_KEYS:
            raise unknown_key(where, key, STORAGE_KEYS, "It takes PyIceberg's s3.*, client.* and hdfs.* names.")
        if not isinstance(value, str):
            raise UsageError(f"{where}: {key} takes one value, not a list.")
        storage[key] = expand(value, f"{where}: {key}")
    remember_secrets(storage)
    return storage
