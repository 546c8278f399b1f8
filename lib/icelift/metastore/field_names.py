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
class FieldNames:
    """What one catalog's API calls each part of an entry, and the questions that need no more than that."""

    table_type: str
    owner: str
    parameters: str
    keys: str
    original_text: str
    expanded_text: str
    other_definition: tuple[str, ...]  # what else a user can change in a table
    values: str  # of a partition
    storage: str
    location: str
    columns: str
    column: tuple[str, str]  # its name and its type
    comment: str  # of a column
    input_format: str
    output_format: str
    serde: str
    library: str
    buckets: str
    bucketed_by: str
    sorted_by: str
    sort_order: tuple[str, str]  # its column and its direction
    skew: str
    skewed_by: str
    skew_folders: str

    @property
    def clustering(self) -> tuple[str, ...]:
        return self.buckets, self.bucketed_by, self.sorted_by, self.skew, self.skew_folders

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
        names = (self.keys, self.table_type, self.owner, self.original_text, self.expanded_text, *self.other_definition)
        return _pruned({self.parameters: steady, **{name: table.get(name) for name in names}})


def _pruned(value: Any) -> Any:
    """Catalogs fill in empty values for those that were left out."""
    if isinstance(value, Mapping):
        return {key: kept for key, item in value.items() if (kept := _pruned(item))}
    return [_pruned(item) for item in value] if isinstance(value, list) else value


FIELD_NAMES = {
    "hive": FieldNames(
        table_type="tableType",
        owner="owner",
        parameters="parameters",
        keys="partitionKeys",
        original_text="viewOriginalText",
        expanded_text="viewExpandedText",
        other_definition=("retention",),
        values="values",
        storage="sd",
        location="location",
        columns="cols",
        column=("name", "type"),
        comment="comment",
        input_format="inputFormat",
        output_format="outputFormat",
        serde="serdeInfo",
        library="serializationLib",
        buckets="numBuckets",
        bucketed_by="bucketCols",
        sorted_by="sortCols",
        sort_order=("col", "order"),
        skew="skewedInfo",
        skewed_by="skewedColNames",
        skew_folders="storedAsSubDirectories",
    ),
    "glue": FieldNames(
        table_type="TableType",
        owner="Owner",
        parameters="Parameters",
        keys="PartitionKeys",
        original_text="ViewOriginalText",
        expanded_text="ViewExpandedText",
        other_definition=("Retention", "Description"),
        values="Values",
        storage="StorageDescriptor",
        location="Location",
        columns="Columns",
        column=("Name", "Type"),
        comment="Comment",
        input_format="InputFormat",
        output_format="OutputFormat",
        serde="SerdeInfo",
        library="SerializationLibrary",
        buckets="NumberOfBuckets",
        bucketed_by="BucketColumns",
        sorted_by="SortColumns",
        sort_order=("Column", "SortOrder"),
        skew="SkewedInfo",
        skewed_by="SkewedColumnNames",
        skew_folders="StoredAsSubDirectories",
    ),
}
