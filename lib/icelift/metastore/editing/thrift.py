"""Editing one entry of a Thrift metastore, and partitions that are known by their values."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from getpass import getuser
from typing import Any

from hive_metastore import ttypes

from icelift.catalogs.clients import metastore_client
from icelift.catalogs.hive import Hive
from icelift.catalogs.hive_alter import POINTER, alter
from icelift.catalogs.spec import CatalogSpec
from icelift.metastore.field_names import Raw, Values
from icelift.metastore.switch_base import batches
from icelift.metastore.table import HiveTable
from icelift.metastore.thrift_json import plain, struct
from icelift.metastore.thrift_reader import call_or, read_entry, table_of

_BATCH = 100
_NO_STATISTICS = ttypes.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
_ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


@dataclass(frozen=True)
class MetastoreEditor:
    spec: CatalogSpec
    database: str
    name: str

    def entry(self) -> Raw | None:
        with metastore_client(self.spec) as client:
            entry = read_entry(client, self.database, self.name)
        return None if entry is None else dict(plain(entry))

    def table_of(self, entry: Raw) -> HiveTable:
        return table_of(struct(ttypes.Table, entry), ())

    def create(self, entry: Raw) -> None:
        given = {**entry, **self._names, "owner": self._user(), "createTime": int(time.time())}
        with metastore_client(self.spec) as client:
            try:
                client.get_database(self.database)
            except ttypes.NoSuchObjectException:
                with suppress(ttypes.AlreadyExistsException):
                    client.create_database(ttypes.Database(self.database, parameters={}))
            client.create_table(struct(ttypes.Table, given))

    def update(self, entry: Raw) -> None:
        with metastore_client(self.spec) as client:
            alter(client, struct(ttypes.Table, entry), entry.get("parameters", {}).get(POINTER))

    @contextmanager
    def holding_off_switches(self) -> Iterator[None]:
        catalog = Hive(self.spec, self.spec.properties)
        with metastore_client(self.spec) as client, catalog.holding_lock(client, self.database, self.name):
            yield

    def partitions(self, table: HiveTable, wanted: Sequence[Values]) -> list[Raw]:
        names = [_partition_name([key.name for key in table.keys], values) for values in wanted]
        with metastore_client(self.spec) as client:
            return [plain(entry) for batch in batches(names, _BATCH) for entry in self._named(client, list(batch))]

    def add_partitions(self, partitions: Sequence[Raw]) -> None:
        with metastore_client(self.spec) as client:
            for batch in batches(self._structs(partitions), _BATCH):
                request = ttypes.AddPartitionsRequest(self.database, self.name, batch, ifNotExists=True)
                client.add_partitions_req(request)

    def alter_partitions(self, partitions: Sequence[Raw]) -> None:
        with metastore_client(self.spec) as client:
            for batch in batches(self._structs(partitions), _BATCH):
                self._alter(client, batch)

    @property
    def _names(self) -> Raw:
        return {"dbName": self.database, "tableName": self.name}

    def _user(self) -> str:
        with suppress(KeyError, OSError):  # a container's user may have no name
            return str(self.spec.properties.get("ugi", "")).partition(":")[0] or getuser()
        return "icelift"

    def _structs(self, partitions: Sequence[Raw]) -> list[Any]:
        return [struct(ttypes.Partition, {**entry, **self._names}) for entry in partitions]

    def _named(self, client: Any, names: list[str]) -> Any:
        request = ttypes.GetPartitionsByNamesRequest(self.database, self.name, names)
        return call_or(
            lambda: client.get_partitions_by_names(self.database, self.name, names),
            lambda: client.get_partitions_by_names_req(request).partitions,
        )

    def _alter(self, client: Any, entries: Sequence[Any]) -> None:
        call_or(
            lambda: client.alter_partitions_with_environment_context(self.database, self.name, entries, _NO_STATISTICS),
            lambda: client.alter_partitions(self.database, self.name, entries),
        )


def _partition_name(keys: Sequence[str], values: Values) -> str:
    def escaped(text: str) -> str:
        return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)

    return "/".join(f"{escaped(key.lower())}={escaped(value)}" for key, value in zip(keys, values, strict=True))
