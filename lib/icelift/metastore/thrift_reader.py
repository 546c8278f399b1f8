"""Reading tables and partitions from a Thrift metastore, from Hive 1 to Hive 4."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hive_metastore import ttypes
from thrift.Thrift import TApplicationException

from icelift.catalogs.clients import explaining, metastore_client
from icelift.catalogs.hive_alter import NO_POINTER, POINTER
from icelift.catalogs.spec import CatalogSpec
from icelift.metastore.table import Descriptor, Field, HiveTable, Partition, pairs, sharing_descriptors

_BATCH = 300  # Hive's own client asks for as many at a time


def find_table(spec: CatalogSpec, database: str, name: str) -> HiveTable | None:
    with explaining(spec), metastore_client(spec) as client:
        return read_table(client, database, name)


def read_table(client: Any, database: str, name: str) -> HiveTable | None:
    entry = read_entry(client, database, name)
    return None if entry is None else table_of(entry, read_constraints(client, entry))


def read_entry(client: Any, database: str, name: str) -> Any | None:
    # Hive 3 withholds insert-only tables from a client that does not claim them, and we must see one to refuse it.
    claim = ttypes.ClientCapabilities([ttypes.ClientCapability.INSERT_ONLY_TABLES])
    try:
        return call_or(
            lambda: client.get_table_req(ttypes.GetTableRequest(database, name, claim)).table,
            lambda: client.get_table(database, name),
        )
    except ttypes.NoSuchObjectException:
        return None


def read_constraints(client: Any, entry: Any) -> list[Any]:
    request = ttypes.NotNullConstraintsRequest(entry.catName or "hive", entry.dbName, entry.tableName)
    return call_or(lambda: client.get_not_null_constraints(request).notNullConstraints, list) or []


def table_of(entry: Any, constraints: Iterable[Any]) -> HiveTable:
    storage = entry.sd or ttypes.StorageDescriptor()
    parameters = dict(pair for pair in pairs(entry.parameters) if pair != (POINTER, NO_POINTER))
    return HiveTable(
        database=entry.dbName,
        name=entry.tableName,
        table_type=entry.tableType or "",
        location=storage.location or "",
        descriptor=_descriptor(storage),
        keys=_fields(entry.partitionKeys),
        parameters=parameters,
        owner=entry.owner,
        comment=parameters.get("comment"),
        not_null=frozenset(rule.column_name for rule in constraints if rule.enable_cstr),
        buckets=max(storage.numBuckets or 0, 0),
        bucketed_by=tuple(storage.bucketCols or ()),
        sorted_by=tuple((order.col, order.order == 1) for order in storage.sortCols or ()),
        skewed_by=tuple((storage.skewedInfo and storage.skewedInfo.skewedColNames) or ()),
    )


def fetch_partitions(spec: CatalogSpec, table: HiveTable) -> list[Partition]:
    with explaining(spec), metastore_client(spec) as client:
        return sharing_descriptors(read_partitions(client, table))


def read_partitions(client: Any, table: HiveTable) -> Iterator[Partition]:
    return map(partition_of, read_partition_entries(client, table.database, table.name))


def read_partition_entries(client: Any, database: str, table: str) -> Iterator[Any]:
    """By name and in batches: asking for all at once can exhaust a metastore's memory."""
    names = client.get_partition_names(database, table, -1)
    for start in range(0, len(names), _BATCH):
        yield from _named(client, database, table, names[start : start + _BATCH])


def partition_of(entry: Any) -> Partition:
    storage = entry.sd or ttypes.StorageDescriptor()
    return Partition(tuple(entry.values), storage.location or "", _descriptor(storage))


def _named(client: Any, database: str, table: str, names: list[str]) -> Any:
    request = ttypes.GetPartitionsByNamesRequest(database, table, names)
    return call_or(
        lambda: client.get_partitions_by_names(database, table, names),
        lambda: client.get_partitions_by_names_req(request).partitions,
    )


def call_or(call: Callable[[], Any], instead: Callable[[], Any]) -> Any:
    """Each release of Hive adds calls, and Hive 4 removed some."""
    try:
        return call()
    except TApplicationException as error:
        if error.type != TApplicationException.UNKNOWN_METHOD:
            raise
    return instead()


def _descriptor(storage: Any) -> Descriptor:
    serde = storage.serdeInfo or ttypes.SerDeInfo()
    columns = _fields(storage.cols)
    return Descriptor(columns, storage.inputFormat or "", serde.serializationLib or "", pairs(serde.parameters))


def _fields(columns: Any) -> tuple[Field, ...]:
    return tuple(Field(column.name, column.type or "", column.comment) for column in columns or ())
