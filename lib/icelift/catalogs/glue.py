"""PyIceberg's Glue catalog, over our client and within Glue's limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table
from pyiceberg.typedef import Identifier

from icelift.catalogs.glue_client import as_input, check_editable, fitted, glue_client
from icelift.catalogs.metadata_files import MetadataFiles
from icelift.catalogs.pointer_entries import POINTER_KEYS, Edit, Parameters
from icelift.catalogs.pyiceberg_internals import glue_table_input
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RetryableError


class Glue(MetadataFiles, GlueCatalog):
    """The Iceberg tables of a Glue Data Catalog."""

    def __init__(self, spec: CatalogSpec, properties: Mapping[str, str]) -> None:
        super().__init__(spec.name, client=glue_client(spec), **properties)

    def register_table(self, identifier: str | Identifier, metadata_location: str, overwrite: bool = False) -> Table:
        """As PyIceberg's, which leaves the table's properties out of the entry."""
        database, name = self.identifier_to_database_and_table(identifier)
        metadata = self.table_at((database, name), metadata_location).metadata
        copied = {key: value for key, value in metadata.properties.items() if key not in POINTER_KEYS}
        self._create_glue_table(database, name, glue_table_input(name, metadata_location, copied, metadata))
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
