"""PyIceberg's Glue catalog, over our client and within Glue's limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog, _construct_table_input
from pyiceberg.exceptions import CommitFailedException, NoSuchIcebergTableError
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import Table
from pyiceberg.typedef import Identifier

from icelift.catalogs.clients import glue_client
from icelift.catalogs.entries import POINTER_KEYS, Edit, Parameters
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RefusedError, RetryableError
from icelift.core.findings import Code, fault

_NAME_LENGTH = 255
_DESCRIPTION_LENGTH = 2048
_VALUE_LENGTH = 512_000


class Glue(GlueCatalog):
    def __init__(self, spec: CatalogSpec, properties: Mapping[str, str]) -> None:
        super().__init__(spec.name, client=glue_client(spec), **properties)

    def register_table(self, identifier: str | Identifier, metadata_location: str, overwrite: bool = False) -> Table:
        """As PyIceberg's, which leaves the table's properties out of the entry."""
        database, name = self.identifier_to_database_and_table(identifier)
        metadata = FromInputFile.table_metadata(self._load_file_io().new_input(metadata_location))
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
        if not glue_table.get("Parameters"):
            raise NoSuchIcebergTableError(glue_table["Name"])
        return super()._convert_glue_to_iceberg(glue_table)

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
    """Glue gives more than it takes back: fields of its own, and empty names."""
    return _within(client.meta.service_model.shape_for(shape), entry)


def _within(shape: Any, value: Any) -> Any:
    if shape.type_name != "structure":
        return value
    return {
        key: _within(member, value[key])
        for key, member in shape.members.items()
        if key in value and not (value[key] == "" and member.metadata.get("min"))
    }


def fitted(entry: Any) -> Any:
    """The entry only copies the metadata, so what Glue would not take is cut short or left out."""
    parameters = entry["Parameters"]
    if comment := parameters.get("comment") or entry.get("Description"):
        entry["Description"] = _printable(comment, "\r\n\t")[:_DESCRIPTION_LENGTH]
    if owner := parameters.get("owner"):
        entry["Owner"] = _printable(owner)[:_NAME_LENGTH]
    entry["Parameters"] = {
        key: value
        for key, value in parameters.items()
        if 0 < len(key) <= _NAME_LENGTH and key == _printable(key) and len(value) <= _VALUE_LENGTH
    }
    for column in entry["StorageDescriptor"]["Columns"]:
        for key in column.keys() & {"Name", "Comment"}:
            column[key] = _printable(column[key])[:_NAME_LENGTH]
    return entry


def _printable(text: str, allowed: str = "\t") -> str:
    return "".join(character if character >= " " or character in allowed else " " for character in text)
