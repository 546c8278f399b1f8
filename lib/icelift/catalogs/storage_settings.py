"""The storage settings with which a catalog's tables are reached."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from icelift.catalogs.spec import CatalogSpec
from icelift.storage import Stores
from icelift.storage.keys import storage_part

FILE_IO = {"py-io-impl": "icelift.storage.file_io.PropertiesFileIO"}


def overlaid(*layers: Mapping[str, Any]) -> dict[str, str]:
    """Storage settings, the last layer winning. The credentials of two layers are never mixed."""
    settings: dict[str, str] = {}
    for layer in layers:
        settings = Stores.of(settings).scoped("s3", layer).properties_at("s3://bucket")
    return settings


def table_storage(spec: CatalogSpec | None, general: Mapping[str, str]) -> dict[str, str]:
    """How to reach a catalog's tables. Its `client.*` settings rank lowest, as they may be meant for it alone."""
    own = storage_part(spec.properties) if spec else {}
    return overlaid(own, general, {key: value for key, value in own.items() if not key.startswith("client.")})
