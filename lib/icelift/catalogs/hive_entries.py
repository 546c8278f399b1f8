"""Writing a metastore's entry within its limits, and so that no commit is overwritten.

A writer that takes no lock relies on the metastore to compare the entry's pointer with the expected one (HIVE-26882).
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from hive_metastore.ttypes import FieldSchema, InvalidOperationException, MetaException
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from thrift.Thrift import TException

from icelift.catalogs.failures import lacks_file_system
from icelift.catalogs.pointer_entries import NO_POINTER, POINTER, Parameters
from icelift.catalogs.pyiceberg_internals import hive_parameters
from icelift.catalogs.thrift_client import ThriftClient
from icelift.core.errors import LostRaceError, RefusedError
from icelift.core.findings import Code, fault
from icelift.core.locations import join
from icelift.spark.hadoop_conf import hadoop_setting

_VALUE_LENGTH = 4000
_KEY_LENGTH = _COMMENT_LENGTH = 256
_OWNER_LENGTH = 767
_ACTED_ON = ("transactional", "transactional_properties")  # the metastore would take the table for an ACID one
_TOTALS = {"numFiles": "total-data-files", "numRows": "total-records", "totalSize": "total-files-size"}
_PURGE = "external.table.purge"
_LOCKING = "engine.hive.lock-enabled"
_MISMATCH = "The table has been modified"


def alter(client: ThriftClient, entry: Any, expected: str | None) -> None:
    """`expected` is the pointer that the entry had when it was read, if it had one."""
    if expected and POINTER not in (entry.parameters or {}):
        marked = copy(entry)
        marked.parameters = {**(entry.parameters or {}), POINTER: NO_POINTER}
        alter(client, marked, expected)
        expected = None  # no Iceberg writer can commit any more
    try:
        _send(client, entry, expected)
    except MetaException as error:
        if _MISMATCH not in str(error):
            raise
        raise lost_race(entry) from error


def lost_race(entry: Any) -> LostRaceError:
    return LostRaceError(f"Another writer changed {entry.dbName}.{entry.tableName} first. Run the command again.")


def require_protection(client: ThriftClient, entry: Any, properties: Mapping[str, str]) -> None:
    """Either the table's writers take the lock that we hold, or the metastore compares pointers."""
    own = properties.get(_LOCKING)
    setting = hadoop_setting(f"iceberg.{_LOCKING}") if own is None else own
    if setting is None or setting.lower() == "true" or _compares_pointers(client, entry):
        return
    cause = f"the Hadoop setting iceberg.{_LOCKING}" if own is None else f"its property {_LOCKING}"
    message = (
        f"The writers of {entry.dbName}.{entry.tableName} take no lock, as {cause} is false, and this metastore does "
        "not compare pointers, so one commit could overwrite another. With the writers stopped, set the table property "
        f"{_LOCKING} to true, or upgrade the metastore to 2.3.10, 4.0 or another release that has HIVE-26882."
    )
    raise RefusedError.because(fault(Code.TARGET_UNSUPPORTED, message))


def _compares_pointers(client: ThriftClient, entry: Any) -> bool:
    """A metastore's version does not say, so it gets an alter that must fail, and its first complaint tells.

    It would compare the pointer before it found that the partition keys differ.
    """
    wrong = copy(entry)
    wrong.partitionKeys = [*(entry.partitionKeys or ()), FieldSchema("icelift_probe", "string")]
    try:
        _send(client, wrong, "no table has this pointer")
    except MetaException as error:
        if _MISMATCH not in str(error):
            raise
        return True
    except InvalidOperationException:
        return False
    _send(client, entry, None)  # not Hive's own code, but a service that speaks its protocol
    return False


def _send(client: ThriftClient, entry: Any, expected: str | None) -> None:
    expecting = {"expected_parameter_key": POINTER, "expected_parameter_value": expected} if expected else {}
    client.alter_table_uncounted(entry, expecting)


def place(
    client: ThriftClient,
    entry: Any,
    write: Callable[[Any], None],
    unopened: Callable[[Exception], bool] = lacks_file_system,
) -> None:
    """The metastore opens the location, and many have a connector for s3a:// but not for s3://, or for neither."""
    for location in dict.fromkeys((entry.sd.location, entry.sd.location.replace("s3://", "s3a://", 1))):
        entry.sd.location = location
        try:
            write(entry)
            return
        except TException as error:
            if not unopened(error):
                raise
    entry.sd.location = join(client.get_database(entry.dbName).locationUri, "_elsewhere", entry.tableName)
    write(entry)


def types_clash(error: Exception) -> bool:
    """The metastore compares the old and new columns' types by position, so a struct cannot even gain a field."""
    return isinstance(error, InvalidOperationException) and "incompatible" in str(error)


def fit(entry: Any) -> None:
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


def parameters_after(parameters: Parameters, before: Table, after: Table) -> Parameters:
    """Iceberg's Java library copies some of the metadata there, for Hive. No copy is added, and none left stale."""
    old, new = _copies(before.metadata), _copies(after.metadata)
    changed = {key: new[key] for key in parameters.keys() & new.keys() if new[key] != old[key]}
    gone = {"COLUMN_STATS_ACCURATE", *(before.properties.keys() - after.properties.keys())}
    kept = {key: value for key, value in (parameters | changed).items() if value is not None and key not in gone}
    result = kept | hive_parameters(after.metadata_location, before.metadata_location, after.properties)
    if _PURGE in result and after.properties.get("gc.enabled", "").lower() == "false":
        result[_PURGE] = "false"  # or Hive's DROP TABLE would delete borrowed files
    return result


def _copies(metadata: TableMetadata) -> dict[str, str | None]:
    head, spec, order = metadata.current_snapshot(), metadata.spec(), metadata.sort_order()
    summary = head.summary.additional_properties if head and head.summary else {}
    return {
        **{key: summary.get(total) for key, total in _TOTALS.items()},
        "snapshot-count": str(len(metadata.snapshots)),
        "current-snapshot-id": str(head.snapshot_id) if head else None,
        "current-snapshot-timestamp-ms": str(head.timestamp_ms) if head else None,
        "current-snapshot-summary": json.dumps(summary, separators=(",", ":")) if summary else None,
        "current-schema": metadata.schema().model_dump_json(),
        "default-partition-spec": spec.model_dump_json() if spec.fields else None,
        "default-sort-order": order.model_dump_json() if order.fields else None,
    }
