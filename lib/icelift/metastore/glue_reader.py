"""Reading tables and partitions from the Glue Data Catalog."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, TypeVar

from icelift.catalogs.clients import explaining, glue_client
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.metastore.table import Descriptor, Field, HiveTable, Partition, pairs, sharing_descriptors

_SEGMENTS = 5  # Glue allows 10, but its rate limit is shared by the whole account
_PAGE = 1000
_Kept = TypeVar("_Kept")


def find_table(spec: CatalogSpec, database: str, name: str) -> HiveTable | None:
    client = glue_client(spec)
    with explaining(spec):
        entry = read_entry(client, database, name)
    if entry is None:
        return None
    if target := entry.get("TargetTable"):
        raise _resource_link(f"{spec.name}.{database}.{name}", target)
    return table_of(entry, database, name)


def read_entry(client: Any, database: str, name: str) -> Any | None:
    try:
        return client.get_table(DatabaseName=database.lower(), Name=name.lower())["Table"]
    except client.exceptions.EntityNotFoundException:
        return None


def table_of(entry: Mapping[str, Any], database: str, name: str) -> HiveTable:
    storage = entry.get("StorageDescriptor", {})
    parameters = dict(pairs(entry.get("Parameters")))
    return HiveTable(
        database=database.lower(),  # as asked for: through a linked database, the entry names the owner's
        name=name.lower(),
        table_type="MATERIALIZED_VIEW" if entry.get("IsMaterializedView") else entry.get("TableType", ""),
        location=storage.get("Location", ""),
        descriptor=_descriptor(storage),
        keys=_fields(entry.get("PartitionKeys")),
        parameters=parameters,
        owner=entry.get("Owner"),
        comment=entry.get("Description") or parameters.get("comment"),
        buckets=max(storage.get("NumberOfBuckets", 0), 0),
        bucketed_by=tuple(storage.get("BucketColumns", ())),
        sorted_by=tuple((order["Column"], order["SortOrder"] == 1) for order in storage.get("SortColumns", ())),
        skewed_by=tuple(storage.get("SkewedInfo", {}).get("SkewedColumnNames", ())),
        lake_formation=entry.get("IsRegisteredWithLakeFormation", False),
    )


def fetch_partitions(spec: CatalogSpec, table: HiveTable) -> list[Partition]:
    client = glue_client(spec)
    with explaining(spec):
        found = read_partition_entries(
            client, table.database, table.name, lambda entries: sharing_descriptors(map(partition_of, entries))
        )
    # A partition that changes during the paging can come twice.
    return list({partition.values: partition for partition in found}.values())


def read_partition_entries(
    client: Any, database: str, table: str, keep: Callable[[Iterator[Any]], list[_Kept]]
) -> list[_Kept]:
    """`keep` is given the entries of each segment as they arrive, so that they need not all be held."""

    def segment(number: int) -> list[_Kept]:
        pages = client.get_paginator("get_partitions").paginate(
            DatabaseName=database,
            TableName=table,
            Segment={"SegmentNumber": number, "TotalSegments": _SEGMENTS},
            PaginationConfig={"PageSize": _PAGE},
        )
        return keep(chain.from_iterable(page.get("Partitions", ()) for page in pages))

    with ThreadPoolExecutor(_SEGMENTS) as pool:
        return list(chain.from_iterable(pool.map(segment, range(_SEGMENTS))))


def partition_of(entry: Mapping[str, Any]) -> Partition:
    storage = entry.get("StorageDescriptor", {})
    return Partition(tuple(entry.get("Values", ())), storage.get("Location", ""), _descriptor(storage))


def _resource_link(source: str, target: Mapping[str, str]) -> RefusedError:
    access = {"glue.id": target.get("CatalogId"), "glue.region": target.get("Region")}
    settings = " and ".join(f"{key}: {value}" for key, value in access.items() if value)
    message = (
        f"{source} is a resource link to {target.get('DatabaseName')}.{target.get('Name')}. "
        f"Give that table as --source{f', from a catalog with {settings}' if settings else ''}."
    )
    return RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))


def _descriptor(storage: Mapping[str, Any]) -> Descriptor:
    serde = storage.get("SerdeInfo", {})
    library, parameters = serde.get("SerializationLibrary", ""), pairs(serde.get("Parameters"))
    return Descriptor(_fields(storage.get("Columns")), storage.get("InputFormat", ""), library, parameters)


def _fields(columns: Any) -> tuple[Field, ...]:
    return tuple(Field(column["Name"], column.get("Type", ""), column.get("Comment")) for column in columns or ())
