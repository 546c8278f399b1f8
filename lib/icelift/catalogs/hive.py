"""PyIceberg's Hive catalog, over our connection and within the metastore's limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any

from hive_metastore.ttypes import (
    HeartbeatRequest,
    InvalidOperationException,
    LockState,
    MetaException,
    NoSuchObjectException,
    UnlockRequest,
)
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError, WaitingForLockException
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.update import TableRequirement, TableUpdate
from pyiceberg.typedef import EMPTY_DICT, Identifier, Properties
from pyiceberg.utils.properties import property_as_bool
from thrift.Thrift import TException

from icelift.catalogs.failures import UnreachableError, lacks_file_system
from icelift.catalogs.hive_entries import (
    alter,
    fit,
    lost_race,
    parameters_after,
    place,
    require_protection,
    types_clash,
)
from icelift.catalogs.metadata.files import MetadataFiles
from icelift.catalogs.pointer_entries import POINTER, Edit, Parameters
from icelift.catalogs.pyiceberg_internals import hive_storage
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.thrift_client import metastore_client, thrift_context
from icelift.core.errors import RetryableError

_MEANT_LOCATION = "icelift.location"
_HIVE_2 = "hive.hive2-compatible"


class Hive(MetadataFiles, HiveCatalog):
    """The Iceberg tables of a Hive metastore."""

    def __init__(self, spec: CatalogSpec, properties: Mapping[str, str]) -> None:
        # Every metastore takes Hive 2's types, and readers take theirs from the Iceberg schema.
        super().__init__(spec.name, **{_HIVE_2: "true", **properties})
        self._spec = spec
        self._client = _Connections(spec)  # type: ignore[assignment]

    @staticmethod
    def _create_hive_client(properties: dict[str, str]) -> Any:
        return None

    def create_namespace(self, namespace: str | Identifier, properties: Properties = EMPTY_DICT) -> None:
        try:
            super().create_namespace(namespace, properties)
        except MetaException as error:
            if not lacks_file_system(error):
                raise
            super().create_namespace(namespace, {_MEANT_LOCATION: properties["location"]})

    def load_namespace_properties(self, namespace: str | Identifier) -> Properties:
        name = self.identifier_to_database(namespace, NoSuchNamespaceError)
        with metastore_client(self._spec) as client:
            try:
                database = client.get_database(name)
            except NoSuchObjectException as error:
                raise NoSuchNamespaceError(name) from error
        parameters = database.parameters or {}
        return {**parameters, "location": parameters.get(_MEANT_LOCATION) or database.locationUri}

    def entry_parameters(self, identifier: Identifier) -> Parameters:
        with metastore_client(self._spec) as client:
            return dict(self._get_hive_table(client, *identifier).parameters or {})

    def edit_entry(self, identifier: Identifier, edit: Edit) -> None:
        with self._locked(*identifier) as client:
            entry = self._get_hive_table(client, *identifier)
            before = dict(entry.parameters or {})
            if before.get("table_type", "").upper() == "ICEBERG":
                require_protection(client, entry, before)
            entry.parameters = edit(before)
            alter(client, entry, before.get(POINTER))

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        """PyIceberg's relies on the lock alone."""
        with self._locked(*table.name()) as client:
            entry = current = None
            with suppress(NoSuchTableError):
                entry = self._get_hive_table(client, *table.name())
                current = self._convert_hive_into_iceberg(entry)
                require_protection(client, entry, current.properties)
            staged = self._update_and_stage_table(current, table.name(), requirements, updates)
            if current and staged.metadata is current.metadata:
                return CommitTableResponse(metadata=current.metadata, metadata_location=current.metadata_location)
            self._write_metadata(staged.metadata, staged.io, staged.metadata_location)
            if current:
                self._move_pointer(client, current, staged)
            else:
                self._create_hive_table(_FittingClient(client), self._convert_iceberg_into_hive(staged))
        return CommitTableResponse(metadata=staged.metadata, metadata_location=staged.metadata_location)

    def _move_pointer(self, client: Any, current: Table, staged: Table) -> None:
        entry = self._get_hive_table(client, *current.name())  # again, for a metastore that does not compare pointers
        if entry.parameters.get(POINTER) != current.metadata_location:
            raise lost_race(entry)
        before, as_hive_2 = entry.sd, property_as_bool(self.properties, _HIVE_2, True)
        entry.parameters = parameters_after(entry.parameters, current, staged)
        entry.sd = hive_storage(staged.schema(), before.location, as_hive_2=as_hive_2)
        fit(entry)
        if "storage_handler" in entry.parameters:  # Hive reads the table, by formats that PyIceberg would replace
            for part in ("inputFormat", "outputFormat", "serdeInfo"):
                setattr(entry.sd, part, getattr(before, part))
        try:
            alter(client, entry, current.metadata_location)
        except InvalidOperationException as error:
            if not types_clash(error):
                raise
            entry.sd.cols = before.cols
            alter(client, entry, current.metadata_location)

    def _convert_hive_into_iceberg(self, table: Any) -> Table:
        return self.table_of_entry((table.dbName, table.tableName), table.parameters or {})

    def register_table(self, identifier: str | Identifier, metadata_location: str, overwrite: bool = False) -> Table:
        table = self.table_at(self.identifier_to_database_and_table(identifier), metadata_location)
        with self._client as client:
            self._create_hive_table(client, self._convert_iceberg_into_hive(table))
        return table

    @thrift_context
    def _locked(self, database: str, table: str) -> Iterator[Any]:
        with metastore_client(self._spec) as client, self.holding_lock(client, database, table):
            yield client

    @thrift_context
    def holding_lock(self, client: Any, database: str, table: str) -> Iterator[Callable[[], None]]:
        """The lock that Iceberg's writers take for a commit. Long work calls what this gives, or the lock expires."""
        lock = client.lock(self._create_lock_request(database, table))
        try:
            if lock.state != LockState.ACQUIRED:
                self._wait_for_lock(database, table, lock.lockid, client)
            yield lambda: client.heartbeat(HeartbeatRequest(lockid=lock.lockid))
        except WaitingForLockException as error:
            raise RetryableError(
                f"A writer holds the lock on {database}.{table}. Run the command again: "
                "the lock of a killed process ends after hive.txn.timeout."
            ) from error
        finally:
            self._unlock(client, UnlockRequest(lockid=lock.lockid))

    def _unlock(self, client: Any, request: Any) -> None:
        """A lock outlives a broken connection. Failing to end it must not hide how the work went."""
        try:
            client.unlock(request)
        except TException:
            with suppress(TException, UnreachableError), metastore_client(self._spec) as another:
                another.unlock(request)


class _Connections(AbstractContextManager[Any]):
    """What HiveCatalog enters for each of its calls."""

    def __init__(self, spec: CatalogSpec) -> None:
        self._spec = spec
        self._open = ExitStack()

    def __enter__(self) -> _FittingClient:
        return _FittingClient(self._open.enter_context(metastore_client(self._spec)))

    def __exit__(self, *_: object) -> None:
        self._open.close()


class _FittingClient:
    """An entry's columns, location and parameters only copy the metadata, so they bend to what the metastore takes."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def create_table(self, entry: Any) -> None:
        fit(entry)
        place(self._client, entry, self._client.create_table)
