"""Every entry of a metastore or of Glue, with no more of each than a search through them all needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from icelift.catalogs.clients import glue_client, metastore_client
from icelift.catalogs.failures import detail_of
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import IceliftError
from icelift.metastore.table import Descriptor, Field, HiveTable, pairs

_BATCH = 100
_VIEW_TYPES = ("VIRTUAL_VIEW", "MATERIALIZED_VIEW")


class ViewText(NamedTuple):
    original: str
    expanded: str
    dialect: str = ""


@dataclass(frozen=True)
class Entry:
    table: HiveTable  # without its columns
    identity: Hashable  # the same by whichever address or link the entry is reached
    texts: tuple[ViewText, ...] = ()


class Unlisted(NamedTuple):
    """A database that could not be listed. The others still are."""

    database: str
    error: Exception


def entries_of(spec: CatalogSpec, *, views_suffice: bool = False) -> Iterator[Entry | Unlisted]:
    """Use it inside `explaining`. What is dropped meanwhile is left out."""
    return _in_glue(spec) if spec.kind == "glue" else _in_metastore(spec, views_suffice)


def problem_of(error: Exception) -> str:
    return str(error) if isinstance(error, IceliftError) else f"{detail_of(error)}."


def _in_metastore(spec: CatalogSpec, views_suffice: bool) -> Iterator[Entry | Unlisted]:
    from hive_metastore import ttypes

    with metastore_client(spec) as client:
        for database in client.get_all_databases():
            try:
                names = _view_names(client, database) if views_suffice else client.get_all_tables(database)
                for start in range(0, len(names), _BATCH):
                    yield from map(_metastore_entry, _named(client, database, names[start : start + _BATCH]))
            except ttypes.UnknownDBException:
                continue
            except (ttypes.MetaException, ttypes.InvalidOperationException) as error:
                if database in client.get_all_databases():
                    yield Unlisted(database, error)


def _view_names(client: Any, database: str) -> Any:
    return _first_known(
        lambda: [name for kind in _VIEW_TYPES for name in client.get_tables_by_type(database, "*", kind)],
        lambda: client.get_all_tables(database),
    )


def _named(client: Any, database: str, names: list[str]) -> Any:
    from hive_metastore import ttypes

    # Hive 3 fails the whole batch if it holds an insert-only table that the client does not claim to know.
    claim = ttypes.ClientCapabilities([ttypes.ClientCapability.INSERT_ONLY_TABLES])
    return _first_known(
        lambda: client.get_table_objects_by_name_req(ttypes.GetTablesRequest(database, names, claim)).tables,
        lambda: client.get_table_objects_by_name(database, names),
    )


def _first_known(call: Callable[[], Any], older: Callable[[], Any]) -> Any:
    from thrift.Thrift import TApplicationException

    try:
        return call()
    except TApplicationException as error:
        if error.type != TApplicationException.UNKNOWN_METHOD:
            raise
    return older()


def _metastore_entry(entry: Any) -> Entry:
    from hive_metastore import ttypes

    storage = entry.sd or ttypes.StorageDescriptor()
    options = pairs(storage.serdeInfo and storage.serdeInfo.parameters)
    table = HiveTable(
        database=entry.dbName,
        name=entry.tableName,
        table_type=entry.tableType or "",
        location=storage.location or "",
        descriptor=Descriptor(input_format=storage.inputFormat or "", serde_parameters=options),
        keys=tuple(Field(key.name, key.type or "") for key in entry.partitionKeys or ()),
        parameters=dict(pairs(entry.parameters)),
    )
    # An address does not tell one metastore from another, but each stamps its entries with its own time.
    identity = ("hive", table.database, table.name, entry.id, entry.createTime, table.location)
    return Entry(table, identity, (ViewText(entry.viewOriginalText or "", entry.viewExpandedText or ""),))


def _in_glue(spec: CatalogSpec) -> Iterator[Entry | Unlisted]:
    client = glue_client(spec)
    for database in client.get_paginator("get_databases").paginate().search("DatabaseList[].Name"):
        if database is None:  # a page without the list
            continue
        try:
            for page in client.get_paginator("get_tables").paginate(DatabaseName=database):
                for entry in page.get("TableList", ()):
                    if "TargetTable" not in entry:  # a resource link holds neither files nor text
                        yield _glue_entry(entry, database, client.meta.region_name)
        except client.exceptions.EntityNotFoundException:
            continue
        except client.exceptions.ClientError as error:
            yield Unlisted(database, error)


def _glue_entry(entry: Mapping[str, Any], database: str, region: str) -> Entry:
    storage = entry.get("StorageDescriptor", {})
    options = pairs(storage.get("SerdeInfo", {}).get("Parameters"))
    table = HiveTable(
        database=database,
        name=entry["Name"],
        table_type="MATERIALIZED_VIEW" if entry.get("IsMaterializedView") else entry.get("TableType", ""),
        location=storage.get("Location", ""),
        descriptor=Descriptor(input_format=storage.get("InputFormat", ""), serde_parameters=options),
        keys=tuple(Field(key["Name"], key.get("Type", "")) for key in entry.get("PartitionKeys", ())),
        parameters=dict(pairs(entry.get("Parameters"))),
    )
    # Through a linked database, the entry names its owner's catalog and database.
    owner = (region, entry.get("CatalogId"), entry.get("DatabaseName", database))
    texts = (
        ViewText(form.get("ViewOriginalText", ""), form.get("ViewExpandedText", ""), form.get("Dialect", ""))
        for form in (entry, *entry.get("ViewDefinition", {}).get("Representations", ()))
    )
    return Entry(table, ("glue", *owner, table.name, entry.get("CreateTime")), tuple(texts))
