"""A Hive metastore behind the port. Its writers take a lock, and a table keeps its partition keys for life.

Thrift structs become plain JSON and back by field name, so that one release reads what another wrote.
"""

from __future__ import annotations

import re
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from getpass import getuser
from itertools import takewhile
from typing import Any

from hive_metastore import ttypes
from pyiceberg.table.metadata import TableMetadata
from thrift.Thrift import TApplicationException, TType

from icelift.catalogs import pyiceberg_internals
from icelift.catalogs.failures import explaining, lacks_file_system
from icelift.catalogs.hive import Hive, alter, fit, place, require_protection, types_clash
from icelift.catalogs.pointer_entries import POINTER
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.thrift_client import ThriftClient, metastore_client, thrift_context
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.metastore.entries import ListedEntry, Unlisted, partitions_of, summary_of, table_of, view_text_of
from icelift.metastore.field_names import FIELD_NAMES, Raw, Values
from icelift.metastore.parameters import carried_over
from icelift.metastore.port import Check, Crawler, Grant, Metastore, PartitionEdits, TableName, batches, no_check
from icelift.metastore.table import HiveTable, Partition

BATCH = 100
PARTITION_BATCH = 300  # Hive's own client reads as many at a time
_ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_PRINCIPALS = {
    ttypes.PrincipalType.USER: "user",
    ttypes.PrincipalType.ROLE: "role",
    ttypes.PrincipalType.GROUP: "group",
}


class ThriftMetastore(Metastore):
    """Each call has a connection of its own, so one that broke does not stop the look at whether its write held."""

    fields = FIELD_NAMES["hive"]
    grantor = "The metastore"

    def __init__(self, spec: CatalogSpec) -> None:
        self._spec = spec

    def entries(self, *, views_suffice: bool = False) -> Iterator[ListedEntry | Unlisted]:
        with metastore_client(self._spec) as client:
            for database in client.get_all_databases():
                try:
                    names = client.view_names(database) if views_suffice else client.get_all_tables(database)
                    for batch in batches(names, BATCH):
                        yield from map(self._listed, client.get_table_objects_by_name(database, batch))
                except ttypes.UnknownDBException:
                    continue
                except (ttypes.MetaException, ttypes.InvalidOperationException) as error:
                    if database in client.get_all_databases():
                        yield Unlisted(database, error)

    def table(self, name: TableName) -> HiveTable | None:
        with metastore_client(self._spec) as client:
            if (entry := _read(client, name)) is None:
                return None
            return table_of(self.fields, *name, entry, _as_json(client.not_null_constraints(entry)))

    def partitions(self, name: TableName) -> list[Partition]:
        with metastore_client(self._spec) as client:
            return partitions_of(self.fields, _every_partition(client, name))

    def partition_locations(self, name: TableName) -> list[str]:
        return [partition.location for partition in sorted(self.partitions(name), key=lambda one: one.values)]

    def grants(self, name: TableName) -> Iterator[Grant]:
        with metastore_client(self._spec) as client:  # without a principal, it lists those of all
            granted = client.list_privileges(None, None, ttypes.HiveObjectRef(ttypes.HiveObjectType.TABLE, *name))
        for grant in granted:
            principal = f"{_PRINCIPALS.get(grant.principalType, 'principal')} {grant.principalName}"
            yield Grant(principal, grant.grantInfo.privilege)

    def crawlers(self) -> Iterator[Crawler]:
        return iter(())

    def entry(self, name: TableName) -> Raw | None:
        with metastore_client(self._spec) as client:
            entry = _read(client, name)
        return None if entry is None else dict(_as_json(entry))

    def constraints(self, entry: Raw) -> tuple[Raw, ...]:
        with metastore_client(self._spec) as client:
            return tuple(_as_json(client.not_null_constraints(_as_struct(ttypes.Table, entry))))

    def iceberg_entry(self, name: TableName, old: Raw, metadata: TableMetadata, metadata_location: str) -> Raw:
        """The partition keys stay, as a metastore cannot change them."""
        entry = _as_struct(ttypes.Table, old)
        entry.tableType = "EXTERNAL_TABLE"
        entry.sd = pyiceberg_internals.hive_storage(metadata.schema(), metadata.location, as_hive_2=True)
        kept = carried_over(entry.parameters or {}, metadata.properties)
        entry.parameters = pyiceberg_internals.hive_parameters(metadata_location, None, kept)
        fit(entry)
        return dict(_as_json(entry))

    @thrift_context
    def lock(self, name: TableName) -> Iterator[Check]:
        catalog = Hive(self._spec, self._spec.properties)
        with metastore_client(self._spec) as client, catalog.holding_lock(client, *name) as keep_lock:
            yield keep_lock

    def create(
        self, name: TableName, entry: Raw, *, constraints: Sequence[Raw] = (), indexes: Sequence[Raw] = ()
    ) -> None:
        table = _as_struct(ttypes.Table, entry)
        table.id = None  # the metastore gives it
        with metastore_client(self._spec) as client:
            if self.fields.pointer_of(entry):
                place(client, table, client.create_table)
            elif constraints:
                rules = [_as_struct(ttypes.SQLNotNullConstraint, rule) for rule in constraints]
                client.create_table_with_constraints(table, [], [], [], rules, [], [])
            else:
                client.create_table(table)

    def create_view(self, name: TableName, entry: Raw) -> None:
        given = {**entry, **_names(name), "owner": self._user(), "createTime": int(time.time())}
        with metastore_client(self._spec) as client:
            try:
                client.get_database(name.database)
            except ttypes.NoSuchObjectException:
                with suppress(ttypes.AlreadyExistsException):
                    client.create_database(ttypes.Database(name.database, parameters={}))
            client.create_table(_as_struct(ttypes.Table, given))

    def update(self, name: TableName, entry: Raw) -> None:
        with metastore_client(self._spec) as client:
            alter(client, _as_struct(ttypes.Table, entry), entry.get("parameters", {}).get(POINTER))

    def check_replaceable(self, name: TableName, live: Raw, entry: Raw) -> None:
        if _keys(live) != _keys(entry):
            message = (
                f"{self._spec.name}.{name} was created anew with other partition keys, which a metastore cannot "
                "change. Drop the entry without deleting its files, then run the command again."
            )
            raise RefusedError.because(fault(Code.SWITCH_REJECTED, message))
        if self.fields.pointer_of(live):
            with metastore_client(self._spec) as client:
                require_protection(client, _as_struct(ttypes.Table, live), live["parameters"])

    def replace(self, name: TableName, live: Raw, entry: Raw) -> None:
        with metastore_client(self._spec) as client:
            if self.fields.pointer_of(entry):
                self._alter_to_iceberg(client, name, live, _as_struct(ttypes.Table, entry))
            else:
                self._alter_back(client, live, _as_struct(ttypes.Table, entry))

    def partition_entries(self, name: TableName) -> list[Raw]:
        with metastore_client(self._spec) as client:
            return [_as_json(entry) for entry in _every_partition(client, name)]

    def leftover_partitions(self, name: TableName) -> list[Raw]:
        return self.partition_entries(name)

    def partitions_with_values(self, name: TableName, keys: Sequence[str], wanted: Sequence[Values]) -> list[Raw]:
        names = [_partition_name(keys, values) for values in wanted]
        with metastore_client(self._spec) as client:
            return [_as_json(entry) for entry in _named_partitions(client, name, names, BATCH)]

    def add_partitions(self, name: TableName, partitions: Sequence[Raw]) -> None:
        with metastore_client(self._spec) as client:
            for batch in batches(partitions, BATCH):
                request = ttypes.AddPartitionsRequest(*name, _partition_structs(name, batch), ifNotExists=True)
                client.add_partitions_req(request)

    def edit_partitions(self, name: TableName, edits: PartitionEdits, check: Check = no_check) -> None:
        with metastore_client(self._spec) as client:
            for batch in batches(edits.add, BATCH):
                check()
                client.add_partitions(_partition_structs(name, batch))
            for batch in batches(edits.alter, BATCH):
                check()
                client.alter_partitions_uncounted(*name, _partition_structs(name, batch))
            for values in edits.drop:
                check()
                with suppress(ttypes.NoSuchObjectException):
                    client.drop_partition(*name, list(values), deleteData=False)

    def _listed(self, entry: Any) -> ListedEntry:
        table = summary_of(self.fields, entry.dbName, entry.tableName, entry)
        # An address does not tell one metastore from another, but each stamps its entries with its own time.
        identity = ("hive", table.database, table.name, entry.id, entry.createTime, table.location)
        return ListedEntry(table, identity, (view_text_of(self.fields, entry),))

    def _user(self) -> str:
        with suppress(KeyError, OSError):  # a container's user may have no name
            return str(self._spec.properties.get("ugi", "")).partition(":")[0] or getuser()
        return "icelift"

    def _alter_to_iceberg(self, client: ThriftClient, name: TableName, live: Raw, entry: Any) -> None:
        """Iceberg's own commits send every column, and would fail for good against old ones whose types clash."""

        def unopened(error: Exception) -> bool:
            """On an alter, a metastore that lacks the s3a:// connector reports no more than an internal error."""
            vague = isinstance(error, TApplicationException) and error.type == TApplicationException.INTERNAL_ERROR
            return lacks_file_system(error) or (
                vague and entry.sd.location.startswith("s3a://") and self._is_still(name, live)
            )

        try:
            place(client, entry, lambda placed: alter(client, placed, None), unopened)
        except ttypes.InvalidOperationException as error:
            if not types_clash(error):
                raise
            columns, entry.sd.cols = entry.sd.cols, _agreeing(entry, _as_struct(ttypes.Table, live))
            alter(client, entry, None)
            entry.sd.cols = columns  # the table is switched, and this only completes the entry's copy of its schema
            alter(client, entry, entry.parameters[POINTER])

    def _alter_back(self, client: ThriftClient, live: Raw, entry: Any) -> None:
        entry.id, pointer = live.get("id"), self.fields.pointer_of(live)
        try:
            alter(client, entry, pointer)
        except ttypes.InvalidOperationException as error:
            if not types_clash(error):
                raise
            between = _as_struct(ttypes.Table, live)  # still Iceberg, whose readers ignore the entry's columns
            between.sd.cols = _agreeing(between, entry)
            alter(client, between, pointer)
            alter(client, entry, pointer)

    def _is_still(self, name: TableName, before: Raw) -> bool:
        with explaining(self._spec, reached_before=True):
            now = self.entry(name)
        return now is not None and self.fields.same_table(now, before)


def _read(client: ThriftClient, name: TableName) -> Any | None:
    try:
        return client.get_table(*name)
    except ttypes.NoSuchObjectException:
        return None


def _every_partition(client: ThriftClient, name: TableName) -> Iterator[Any]:
    """By name and in batches: asking for all at once can exhaust a metastore's memory."""
    return _named_partitions(client, name, client.get_partition_names(*name, -1), PARTITION_BATCH)


def _named_partitions(client: ThriftClient, table: TableName, names: Sequence[str], size: int) -> Iterator[Any]:
    for batch in batches(names, size):
        yield from client.get_partitions_by_names(*table, batch)


def _partition_name(keys: Sequence[str], values: Values) -> str:
    def escaped(text: str) -> str:
        return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)

    return "/".join(f"{escaped(key.lower())}={escaped(value)}" for key, value in zip(keys, values, strict=True))


def _partition_structs(name: TableName, partitions: Sequence[Raw]) -> list[Any]:
    return [_as_struct(ttypes.Partition, {**entry, **_names(name)}) for entry in partitions]


def _names(name: TableName) -> Raw:
    return {"dbName": name.database, "tableName": name.table}


def _keys(entry: Raw) -> list[tuple[str, str]]:
    return [(key["name"], key["type"]) for key in entry.get("partitionKeys", ())]


def _agreeing(entry: Any, other: Any) -> list[Any]:
    """The entry's leading columns that have the other's types. The metastore compares no further than both reach."""
    pairs = zip(entry.sd.cols, other.sd.cols or (), strict=False)
    return [column for column, _ in takewhile(lambda pair: pair[0].type == pair[1].type, pairs)]


def _as_json(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _as_json(item) for key, item in value.items()}
        return [_as_json(pair) for pair in value.items()]
    return {name: _as_json(item) for name, item in vars(value).items() if item is not None}


def _as_struct(kind: Any, fields: Any) -> Any:
    known = (field[1:4] for field in kind.thrift_spec if field)
    return kind(**{name: _typed(code, detail, fields[name]) for code, name, detail in known if name in fields})


def _typed(code: int, detail: Any, value: Any) -> Any:
    if code == TType.STRUCT:
        return _as_struct(detail[0], value)
    if code in (TType.LIST, TType.SET):
        return [_typed(detail[0], detail[1], item) for item in value]
    if code == TType.MAP:
        pairs = value.items() if isinstance(value, dict) else ((_hashable(key), item) for key, item in value)
        return {key: _typed(detail[2], detail[3], item) for key, item in pairs}
    return b64decode(value) if detail == "BINARY" else value


def _hashable(key: Any) -> Any:
    return tuple(key) if isinstance(key, list) else key
