"""Altering a metastore's entry so that no commit is overwritten, not even that of a writer which takes no lock.

Such a writer relies on the metastore to compare the entry's pointer with the one that it expects (HIVE-26882).
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

from hive_metastore.ttypes import EnvironmentContext, FieldSchema, InvalidOperationException, MetaException

from icelift.core.errors import LostRaceError, RefusedError
from icelift.core.findings import Code, fault
from icelift.spark.hadoop_conf import hadoop_setting

POINTER = "metadata_location"
NO_POINTER = ""  # a metastore can compare and set a parameter, but cannot compare and remove it
_LOCKING = "engine.hive.lock-enabled"
_MISMATCH = "The table has been modified"


def alter(client: Any, entry: Any, expected: str | None) -> None:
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


def require_protection(client: Any, entry: Any, properties: Mapping[str, str]) -> None:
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


def _compares_pointers(client: Any, entry: Any) -> bool:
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


def _send(client: Any, entry: Any, expected: str | None) -> None:
    expecting = {"expected_parameter_key": POINTER, "expected_parameter_value": expected} if expected else {}
    context = EnvironmentContext({"DO_NOT_UPDATE_STATS": "true", **expecting})
    client.alter_table_with_environment_context(entry.dbName, entry.tableName, entry, context)
