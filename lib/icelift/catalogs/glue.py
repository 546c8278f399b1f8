"""PyIceberg's Glue catalog, over our client and within Glue's limits."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog, _construct_table_input
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table
from pyiceberg.typedef import Identifier

from icelift.catalogs.clients import glue_client
from icelift.catalogs.metadata.files import MetadataFiles
from icelift.catalogs.pointer_entries import POINTER_KEYS, Edit, Parameters
from icelift.catalogs.schema_registry import as_declared
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RefusedError, RetryableError
from icelift.core.findings import Code, fault

_NAME_LENGTH = 255
_DESCRIPTION_LENGTH = 2048
_VALUE_LENGTH = 512_000
_TYPE_LENGTH = 131_072
_FORBIDDEN = re.compile(r"[\x00-\x08\n-\x1f\ud800-\udfff\ufffe\uffff]")


class Glue(MetadataFiles, GlueCatalog):
    def __init__(self, spec: CatalogSpec, properties: Mapping[str, str]) -> None:
        super().__init__(spec.name, client=glue_client(spec), **properties)

    def register_table(self, identifier: str | Identifier, metadata_location: str, overwrite: bool = False) -> Table:
        """As PyIceberg's, which leaves the table's properties out of the entry."""
        database, name = self.identifier_to_database_and_table(identifier)
        metadata = self.table_at((database, name), metadata_location).metadata
        copied = {key: value for key, value in metadata.properties.items() if key not in POINTER_KEYS}
        self._create_glue_table(database, name, _construct_table_input(name, metadata_location, copied, metadata))
        return self.load_table(identifier)

    def entry_parameters(self, identifier: Identifier) -> Parameters:
        return dict(self._get_glue_table(*identifier).get("Parameters", {}))

    def edit_entry(self, identifier: Identifier, edit: Edit) -> None:
        database, name = identifier
        entry: Any = self._get_glue_table(database, name)
        check_editable(entry, f"{database}.{name}")
        edited = as_input(self.glue, "TableInput", entry)
        edited["Parameters"] = edit(entry.get("Parameters", {}))
        try:
            super()._update_glue_table(database, name, edited, entry["VersionId"])
        except CommitFailedException as error:
            raise RetryableError(f"A writer changed {database}.{name} just now. Run the command again.") from error

    def _convert_glue_to_iceberg(self, glue_table: Any) -> Any:
        return self.table_of_entry((glue_table["DatabaseName"], glue_table["Name"]), glue_table.get("Parameters") or {})

    def _create_glue_table(self, database_name: str, table_name: str, table_input: Any) -> None:
        super()._create_glue_table(database_name, table_name, fitted(table_input))

    def _update_glue_table(self, database_name: str, table_name: str, table_input: Any, version_id: str) -> None:
        before: Any = self._get_glue_table(database_name, table_name)
        kept = {key: before[key] for key in ("Description", "Owner") if before.get(key)}
        super()._update_glue_table(database_name, table_name, fitted(kept | table_input), version_id)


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
