"""Telling a Hive or Glue catalog that files were added to a table."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError
from icelift.core.syntax import show_path
from icelift.metastore.editing import Write, editor_of, settle
from icelift.metastore.field_names import SHAPES, Raw, Shape, Values
from icelift.metastore.parameters import is_statistic, without
from icelift.metastore.relocation import Relocation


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
            with record.editor.holding_off_switches():
                settle(spec, identifier, record.table_write)


class _Record:
    def __init__(self, spec: CatalogSpec, identifier: tuple[str, ...], written: Mapping[Values, str]) -> None:
        self.editor = editor_of(spec, identifier)
        self._shape, self._name, self._written = SHAPES[spec.kind], show_path((spec.name, *identifier)), written

    def partitions_write(self) -> Write | None:
        if (entry := self._old_entry()) is None:
            return None
        shape, table = self._shape, self.editor.table_of(entry)
        if any(len(values) != len(table.keys) for values in self._written):
            keys = ", ".join(key.name for key in table.keys) or "nothing"
            raise UsageError(f"{self._name} is partitioned by {keys}, and the files were not. Write them again.")
        found = {shape.values_of(one): one for one in self.editor.partitions(table, list(self._written))}
        relocation = Relocation(shape, entry, table, as_parquet=False)
        missing = [
            relocation.of_partition({shape.values: list(values)}, location)
            for values, location in sorted(self._written.items())
            if values not in found
        ]
        stale = [bare for one in found.values() if (bare := _without_statistics(shape, one))]

        def write() -> None:
            if stale:  # first, while what was read is fresh: a partition has no version to assert
                self.editor.alter_partitions(stale)
            if missing:
                self.editor.add_partitions(missing)

        return write if missing or stale else None

    def table_write(self) -> Write | None:
        entry = self._old_entry()
        bare = entry and _without_statistics(self._shape, entry)
        return partial(self.editor.update, bare) if bare else None

    def _old_entry(self) -> Raw | None:
        if (entry := self.editor.entry()) is None:
            raise UsageError(f"{self._name} no longer exists, so its new files were not recorded. Create it again.")
        return None if self._shape.pointer_of(entry) else entry


def _without_statistics(shape: Shape, entry: Raw) -> Raw | None:
    """None if it has none. A Glue crawler keeps a copy of them in the storage descriptor."""

    def stripped(part: Raw) -> Raw:
        if parameters := part.get(shape.parameters):
            return {**part, shape.parameters: without(parameters, is_statistic)}
        return part

    bare = stripped(entry)
    if storage := entry.get(shape.storage):
        bare = {**bare, shape.storage: stripped(storage)}
    return None if bare == entry else bare
