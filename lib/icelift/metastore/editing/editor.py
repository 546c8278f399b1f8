"""The calls on one name that a metastore and Glue have in common."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError
from icelift.metastore.field_names import Raw, Values
from icelift.metastore.table import HiveTable


class Editor(Protocol):
    """Errors are the client's own, so use it inside `explaining` or `settle`."""

    def entry(self) -> Raw | None: ...

    def table_of(self, entry: Raw) -> HiveTable: ...

    def create(self, entry: Raw) -> None:
        """Under this name, and with its database if that is missing."""

    def update(self, entry: Raw) -> None:
        """`entry` is an edit of one that was read. Glue refuses it if there is a newer one."""

    def holding_off_switches(self) -> AbstractContextManager[object]:
        """Inside, an update cannot undo a switch to Iceberg that came after its read."""

    def partitions(self, table: HiveTable, wanted: Sequence[Values]) -> list[Raw]:
        """Those of the wanted that exist."""

    def add_partitions(self, partitions: Sequence[Raw]) -> None:
        """One that exists is left as it is."""

    def alter_partitions(self, partitions: Sequence[Raw]) -> None: ...


def editor_of(spec: CatalogSpec, identifier: tuple[str, ...]) -> Editor:
    names = (part.lower() for part in identifier)
    if spec.kind == "hive":
        from icelift.metastore.editing.thrift import MetastoreEditor

        return MetastoreEditor(spec, *names)
    if spec.kind == "glue":
        from icelift.metastore.editing.glue import GlueEditor

        return GlueEditor(spec, *names)
    raise UsageError(f"The {spec} holds only Iceberg tables. Name a table of a Hive or Glue catalog.")
