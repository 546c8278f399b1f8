"""Telling a Hive or Glue catalog that files were added to a table."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError
from icelift.core.syntax import show_path
from icelift.metastore.entries import table_of
from icelift.metastore.entry_changes import Relocation
from icelift.metastore.factory import open_metastore
from icelift.metastore.field_names import FieldNames, Raw, Values
from icelift.metastore.parameters import is_statistic, without
from icelift.metastore.port import PartitionEdits, TableName
from icelift.metastore.retry import Write, settle


def record_write(spec: CatalogSpec, identifier: tuple[str, ...], partitions: Mapping[tuple[str, ...], str]) -> None:
    """Register the `partitions` that are new, at their locations, and remove the statistics that the files made stale.

    No partition is moved, and an entry that has become Iceberg is left alone.
    """
    with explaining(spec):
        record = _Record(spec, identifier, partitions)
        if partitions and settle(spec, identifier, record.partitions_write):
            # A metastore counts the files of a partition as it is added, perhaps by a writer that had not seen ours.
            settle(spec, identifier, record.partitions_write)
        if record.table_write():
            with record.metastore.lock(record.name):
                settle(spec, identifier, record.table_write)


class _Record:
    def __init__(self, spec: CatalogSpec, identifier: tuple[str, ...], written: Mapping[Values, str]) -> None:
        self.metastore, self.name = open_metastore(spec), TableName.of(identifier)
        self._fields, self._shown, self._written = self.metastore.fields, show_path((spec.name, *identifier)), written

    def partitions_write(self) -> Write | None:
        if (entry := self._old_entry()) is None:
            return None
        fields, table = self._fields, table_of(self._fields, *self.name, entry)
        keys = [key.name for key in table.keys]
        if any(len(values) != len(keys) for values in self._written):
            named = ", ".join(keys) or "nothing"
            raise UsageError(f"{self._shown} is partitioned by {named}, and the files were not. Write them again.")
        registered = self.metastore.partitions_with_values(self.name, keys, list(self._written))
        found = {fields.values_of(one): one for one in registered}
        relocation = Relocation(fields, entry, table, as_parquet=False)
        missing = [
            relocation.of_partition({fields.values: list(values)}, location)
            for values, location in sorted(self._written.items())
            if values not in found
        ]
        stale = [bare for one in found.values() if (bare := _without_statistics(fields, one))]

        def write() -> None:
            if stale:  # first, while what was read is fresh: a partition has no version to assert
                self.metastore.edit_partitions(self.name, PartitionEdits(alter=stale))
            if missing:
                self.metastore.add_partitions(self.name, missing)

        return write if missing or stale else None

    def table_write(self) -> Write | None:
        entry = self._old_entry()
        bare = entry and _without_statistics(self._fields, entry)
        return partial(self.metastore.update, self.name, bare) if bare else None

    def _old_entry(self) -> Raw | None:
        if (entry := self.metastore.entry(self.name)) is None:
            raise UsageError(f"{self._shown} no longer exists, so its new files were not recorded. Create it again.")
        return None if self._fields.pointer_of(entry) else entry


def _without_statistics(fields: FieldNames, entry: Raw) -> Raw | None:
    """None if it has none. A Glue crawler keeps a copy of them in the storage descriptor."""

    def stripped(part: Raw) -> Raw:
        if parameters := part.get(fields.parameters):
            return {**part, fields.parameters: without(parameters, is_statistic)}
        return part

    bare = stripped(entry)
    if storage := entry.get(fields.storage):
        bare = {**bare, fields.storage: stripped(storage)}
    return None if bare == entry else bare
