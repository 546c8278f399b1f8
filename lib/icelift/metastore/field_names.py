"""A metastore and Glue keep the same parts of an entry under different names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icelift.catalogs.schema_registry import as_declared
from icelift.core.locations import canonical
from icelift.metastore.parameters import is_volatile, without

Raw = Mapping[str, Any]  # a table or partition as JSON, with the field names of the catalog's own API
Values = tuple[str, ...]


@dataclass(frozen=True)
class Shape:
    storage: str
    location: str
    columns: str
    column: tuple[str, str]  # its name and its type
    input_format: str
    output_format: str
    serde: str
    library: str
    parameters: str
    keys: str
    values: str
    clustering: tuple[str, ...]  # the count of buckets comes first
    definition: tuple[str, ...]  # what else a user can change in a table

    def values_of(self, partition: Raw) -> Values:
        return tuple(partition[self.values])

    def location_of(self, entry: Raw) -> str:
        return str(entry.get(self.storage, {}).get(self.location, ""))

    def pointer_of(self, table: Raw) -> str | None:
        parameters = table.get(self.parameters, {})
        is_iceberg = parameters.get("table_type", "").upper() == "ICEBERG"
        return (parameters.get("metadata_location") or None) if is_iceberg else None

    def same_storage(self, one: Raw, other: Raw) -> bool:
        return bool(self._storage(one) == self._storage(other))

    def same_table(self, one: Raw, other: Raw) -> bool:
        """Apart from what changes with no change to the table's definition, such as times and statistics."""
        return self.same_storage(one, other) and self._definition(one) == self._definition(other)

    def _storage(self, entry: Raw) -> Any:
        storage = as_declared(entry.get(self.storage, {}))
        steady = without(storage.get(self.parameters, {}), is_volatile)
        location = canonical(self.location_of(entry)).rstrip("/")
        return _pruned({**storage, self.location: location, self.parameters: steady})

    def _definition(self, table: Raw) -> Any:
        steady = without(table.get(self.parameters, {}), is_volatile)
        return _pruned({self.parameters: steady, **{name: table.get(name) for name in (self.keys, *self.definition)}})


def _pruned(value: Any) -> Any:
    """Catalogs fill in empty values for those that were left out."""
    if isinstance(value, Mapping):
        return {key: kept for key, item in value.items() if (kept := _pruned(item))}
    return [_pruned(item) for item in value] if isinstance(value, list) else value


SHAPES = {
    "hive": Shape(
        storage="sd",
        location="location",
        columns="cols",
        column=("name", "type"),
        input_format="inputFormat",
        output_format="outputFormat",
        serde="serdeInfo",
        library="serializationLib",
        parameters="parameters",
        keys="partitionKeys",
        values="values",
        clustering=("numBuckets", "bucketCols", "sortCols", "skewedInfo", "storedAsSubDirectories"),
        definition=("tableType", "owner", "retention", "viewOriginalText", "viewExpandedText"),
    ),
    "glue": Shape(
        storage="StorageDescriptor",
        location="Location",
        columns="Columns",
        column=("Name", "Type"),
        input_format="InputFormat",
        output_format="OutputFormat",
        serde="SerdeInfo",
        library="SerializationLibrary",
        parameters="Parameters",
        keys="PartitionKeys",
        values="Values",
        clustering=("NumberOfBuckets", "BucketColumns", "SortColumns", "SkewedInfo", "StoredAsSubDirectories"),
        definition=("TableType", "Owner", "Retention", "Description", "ViewOriginalText", "ViewExpandedText"),
    ),
}
