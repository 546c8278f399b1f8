"""The clients for Glue and Lake Formation, for sources and targets alike, and the inputs that Glue takes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import copy
from typing import Any

from icelift.catalogs.schema_registry import as_declared
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.storage.aws import aws_client

_LAKE_FORMATION = "lakeformation"
_NAME_LENGTH = 255
_DESCRIPTION_LENGTH = 2048
_VALUE_LENGTH = 512_000
_TYPE_LENGTH = 131_072
_FORBIDDEN = re.compile(r"[\x00-\x08\n-\x1f\ud800-\udfff\ufffe\uffff]")


def glue_client(spec: CatalogSpec) -> Any:
    """A boto3 client that retries when throttled, and names the catalog `glue.id` in every call."""
    shared = aws_client("glue", spec.properties, "glue")
    if not spec.properties.get("glue.id"):
        return shared

    def name_catalog(params: dict[str, Any], model: Any, **_: Any) -> None:
        if model.input_shape is not None and "CatalogId" in model.input_shape.members:
            params.setdefault("CatalogId", spec.properties["glue.id"])

    # Catalogs with the same credentials share a client, so the hook goes on a copy with events of its own.
    client = object.__new__(type(shared))
    vars(client).update(vars(shared), meta=copy(shared.meta))
    client.meta.events = copy(shared.meta.events)
    client.meta.events.register("provide-client-params.glue", name_catalog)
    return client


def lake_formation_client(spec: CatalogSpec) -> Any:
    """Every glue.* setting carries over, the endpoint too: a catalog that names one must not be looked for at AWS."""
    properties = {
        _LAKE_FORMATION + key.removeprefix("glue") if key.startswith("glue.") else key: value
        for key, value in spec.properties.items()
    }
    return aws_client(_LAKE_FORMATION, properties, _LAKE_FORMATION)


def check_editable(entry: Mapping[str, Any], table: str) -> None:
    if entry.keys() & {"TargetTable", "FederatedTable"}:
        message = f"{table} only stands for a table of another catalog. Name the table in that one."
        raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))


def as_input(client: Any, shape: str, entry: Mapping[str, Any]) -> Any:
    """Glue gives more than it takes back: fields of its own, empty names, and the columns of a registered schema."""
    return _within(client.meta.service_model.shape_for(shape), entry)


def _within(shape: Any, value: Any) -> Any:
    if shape.type_name == "list":
        return [_within(shape.member, item) for item in value]
    if shape.type_name != "structure":
        return value
    value = as_declared(value) if shape.name == "StorageDescriptor" else value
    return {
        key: _within(member, value[key])
        for key, member in shape.members.items()
        if key in value and (value[key] or not member.metadata.get("min"))
    }


def fitted(entry: Any) -> Any:
    """The entry only copies the metadata, so what Glue would not take is cut short or left out."""
    parameters = entry["Parameters"]
    if comment := parameters.get("comment") or entry.get("Description"):
        entry["Description"] = _text(comment, _DESCRIPTION_LENGTH, "\r\n")
    if owner := parameters.get("owner"):
        entry["Owner"] = _text(owner)
    entry["Parameters"] = {
        key: value
        for key, value in parameters.items()
        if key and key == _text(key) and len(value.encode(errors="replace")) <= _VALUE_LENGTH
    }
    for column in entry["StorageDescriptor"]["Columns"]:
        for key in column.keys() & {"Name", "Comment"}:
            column[key] = _text(column[key])
        is_too_long = len(column["Type"].encode(errors="replace")) > _TYPE_LENGTH  # and half a type would not parse
        column["Type"] = "string" if is_too_long else _text(column["Type"], _TYPE_LENGTH)
    return entry


def _text(text: str, length: int = _NAME_LENGTH, allowed: str = "") -> str:
    """Glue's guide gives its limits in bytes."""
    taken = _FORBIDDEN.sub(lambda found: found[0] if found[0] in allowed else " ", text)
    return taken.encode()[:length].decode(errors="ignore")
