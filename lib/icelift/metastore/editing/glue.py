"""Editing one entry of the Glue Data Catalog, and partitions that are known by their values."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from icelift.catalogs.clients import glue_client
from icelift.catalogs.folders import declared_warehouse, namespace_folder
from icelift.catalogs.glue import as_input, check_editable
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RetryableError
from icelift.metastore.field_names import Raw, Values
from icelift.metastore.glue_partitions import Partitions, plain
from icelift.metastore.glue_reader import read_entry, table_of
from icelift.metastore.saved_entry import Edits
from icelift.metastore.switch_base import batches
from icelift.metastore.table import HiveTable

_READ_BATCH, _WRITE_BATCH = 1000, 100


class GlueEditor:
    def __init__(self, spec: CatalogSpec, database: str, name: str) -> None:
        self._spec, self._database, self._name = spec, database, name
        self._client = glue_client(spec)
        self._partitions = _NamedPartitions(self._client, database, name)

    def entry(self) -> Raw | None:
        if (entry := read_entry(self._client, self._database, self._name)) is None:
            return None
        check_editable(entry, f"{self._spec.name}.{self._database}.{self._name}")
        return plain(entry)

    def table_of(self, entry: Raw) -> HiveTable:
        return table_of(entry, self._database, self._name)

    def create(self, entry: Raw) -> None:
        table = as_input(self._client, "TableInput", {**entry, "Name": self._name})
        try:
            self._client.create_table(DatabaseName=self._database, TableInput=table)
        except self._client.exceptions.EntityNotFoundException:
            self._create_database()
            self._client.create_table(DatabaseName=self._database, TableInput=table)

    def update(self, entry: Raw) -> None:
        table = as_input(self._client, "TableInput", entry)
        self._client.update_table(DatabaseName=self._database, TableInput=table, VersionId=entry["VersionId"])

    def holding_off_switches(self) -> AbstractContextManager[None]:
        return nullcontext()  # an update names the version that it read

    def partitions(self, table: HiveTable, wanted: Sequence[Values]) -> list[Raw]:
        return self._partitions.named(wanted)

    def add_partitions(self, partitions: Sequence[Raw]) -> None:
        self._partitions.add(partitions)

    def alter_partitions(self, partitions: Sequence[Raw]) -> None:
        self._partitions.edit(Edits(add=[], alter=list(partitions), drop=[]), lambda: None)

    def _create_database(self) -> None:
        database = {"Name": self._database}
        if warehouse := declared_warehouse(self._spec):
            database["LocationUri"] = namespace_folder(self._spec, warehouse, (self._database,))
        with suppress(self._client.exceptions.AlreadyExistsException):
            self._client.create_database(DatabaseInput=database)


class _NamedPartitions(Partitions):
    def named(self, wanted: Sequence[Values]) -> list[Raw]:
        """Glue hands back the keys that it had no time or room for."""
        found: list[Raw] = []
        keys = [{"Values": list(values)} for values in wanted]
        while keys:
            asked, keys = keys[:_READ_BATCH], keys[_READ_BATCH:]
            reply = self.client.batch_get_partition(
                DatabaseName=self.database, TableName=self.table, PartitionsToGet=asked
            )
            if len(left := reply.get("UnprocessedKeys", ())) == len(asked):
                raise RetryableError(
                    f"Glue is too busy to read the partitions of {self.database}.{self.table}. Run the command again."
                )
            found += map(plain, reply.get("Partitions", ()))
            keys += left
        return found

    def add(self, partitions: Sequence[Raw]) -> None:
        """Unlike `edit`, which moves a partition that turns out to exist."""
        for batch in batches(partitions, _WRITE_BATCH):
            inputs = [self._input(entry) for entry in batch]
            self._send("batch_create_partition", "AlreadyExistsException", PartitionInputList=inputs)
