"""Reading tables and partitions from the Glue Data Catalog."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

from icelift.catalogs.clients import explaining, glue_client
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.sources.hive.table import Descriptor, Field, HiveTable, Partition, pairs, sharing_descriptors

_SEGMENTS = 5  # Glue allows 10, but its rate limit is shared by the whole account
_PAGE = 1000


def find_table(spec: CatalogSpec, database: str, name: str) -> HiveTable | None:
    client = glue_client(spec)
    with explaining(spec):
        try:
            entry = client.get_table(DatabaseName=database.lower(), Name=name.lower())["Table"]
        except client.exceptions.EntityNotFoundException:
            return None
    if target := entry.get("TargetTable"):
        raise _resource_link(f"{spec.name}.{database}.{name}", target)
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

    def segment(number: int) -> Iterator[Partition]:
        pages = client.get_paginator("get_partitions").paginate(
            DatabaseName=table.database,
            TableName=table.name,
            Segment={"SegmentNumber": number, "TotalSegments": _SEGMENTS},
            PaginationConfig={"PageSize": _PAGE},
        )
        for entry in chain.from_iterable(page.get("Partitions", ()) for page in pages):
            storage = entry.get("StorageDescriptor", {})
            yield Partition(tuple(entry.get("Values", ())), storage.get("Location", ""), _descriptor(storage))

    with explaining(spec), ThreadPoolExecutor(_SEGMENTS) as pool:
        segments = pool.map(lambda number: sharing_descriptors(segment(number)), range(_SEGMENTS))
        # A partition that changes during the paging can come twice.
        return list({partition.values: partition for partition in chain.from_iterable(segments)}.values())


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
