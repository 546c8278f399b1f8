"""PyIceberg's Hive catalog, over our connection and within the metastore's limits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from hive_metastore.ttypes import (
    EnvironmentContext,
    InvalidOperationException,
    LockState,
    MetaException,
    NoSuchObjectException,
    UnlockRequest,
)
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, WaitingForLockException
from pyiceberg.typedef import EMPTY_DICT, Identifier, Properties

from icelift.catalogs.clients import metastore_client
from icelift.catalogs.entries import Edit, Parameters
from icelift.catalogs.failures import lacks_file_system
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RetryableError
from icelift.core.locations import join

_VALUE_LENGTH = 4000
_KEY_LENGTH = _COMMENT_LENGTH = 256
_OWNER_LENGTH = 767
_ACTED_ON = ("transactional", "transactional_properties")  # the metastore would take the table for an ACID one
_MEANT_LOCATION = "icelift.location"


class Hive(HiveCatalog):
    def __init__(self, spec: CatalogSpec, properties: Mapping[str, str]) -> None:
        # Every metastore takes Hive 2's types, and readers take theirs from the Iceberg schema.
        super().__init__(spec.name, **{"hive.hive2-compatible": "true", **properties})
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
            entry.parameters = edit(entry.parameters or {})
            context = EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
            client.alter_table_with_environment_context(*identifier, entry, context)

    @contextmanager
    def _locked(self, database: str, table: str) -> Iterator[Any]:
        """The lock that Iceberg's writers take for a commit."""
        with metastore_client(self._spec) as client:
            lock = client.lock(self._create_lock_request(database, table))
            try:
                if lock.state != LockState.ACQUIRED:
                    self._wait_for_lock(database, table, lock.lockid, client)
                yield client
            except WaitingForLockException as error:
                raise RetryableError(
                    f"A writer holds the lock on {database}.{table}. Run the command again."
                ) from error
            finally:
                client.unlock(UnlockRequest(lockid=lock.lockid))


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
        _fit(entry)
        # The metastore opens the location, and many have a connector for s3a:// but not for s3://, or for neither.
        for location in dict.fromkeys((entry.sd.location, entry.sd.location.replace("s3://", "s3a://", 1))):
            entry.sd.location = location
            try:
                self._client.create_table(entry)
                return
            except MetaException as error:
                if not lacks_file_system(error):
                    raise
        entry.sd.location = join(self._client.get_database(entry.dbName).locationUri, "_elsewhere", entry.tableName)
        self._client.create_table(entry)

    def alter_table_with_environment_context(
        self, dbname: str, tbl_name: str, new_tbl: Any, environment_context: Any
    ) -> None:
        before = self._client.get_table(dbname, tbl_name)
        _fit(new_tbl)
        new_tbl.sd.location = before.sd.location
        if "storage_handler" in new_tbl.parameters:  # Hive reads the table, by formats that PyIceberg would replace
            for part in ("inputFormat", "outputFormat", "serdeInfo"):
                setattr(new_tbl.sd, part, getattr(before.sd, part))
        try:
            self._client.alter_table_with_environment_context(dbname, tbl_name, new_tbl, environment_context)
        except InvalidOperationException as error:
            if "incompatible" not in str(error):  # it compares types by position, so a struct cannot even gain a field
                raise
            new_tbl.sd.cols = before.sd.cols
            self._client.alter_table_with_environment_context(dbname, tbl_name, new_tbl, environment_context)


def _fit(entry: Any) -> None:
    parameters = entry.parameters
    if comment := parameters.get("comment"):
        parameters["comment"] = _cut(comment, _VALUE_LENGTH)
    entry.parameters = {
        key: value
        for key, value in parameters.items()
        if len(key.encode()) <= _KEY_LENGTH and len(value.encode()) <= _VALUE_LENGTH and key not in _ACTED_ON
    }
    entry.owner = _cut(parameters.get("owner") or entry.owner or "", _OWNER_LENGTH)
    for column in entry.sd.cols:
        column.comment = column.comment and _cut(column.comment, _COMMENT_LENGTH)


def _cut(text: str, length: int) -> str:
    """The metastore's database may count bytes."""
    return text.encode()[:length].decode(errors="ignore")
