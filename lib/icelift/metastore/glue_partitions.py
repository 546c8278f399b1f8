"""Reading and editing the partitions of a Glue table, in the batches that Glue takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import ClientError

from icelift.catalogs.failures import Cause, cause_of
from icelift.catalogs.glue import as_input
from icelift.metastore.field_names import Raw
from icelift.metastore.glue_reader import read_partition_entries
from icelift.metastore.saved_entry import Edits
from icelift.metastore.switch_base import batches

_WRITE_BATCH, _DELETE_BATCH = 100, 25


@dataclass(frozen=True)
class Partitions:
    client: Any
    database: str
    table: str

    def live(self) -> list[Raw]:
        return read_partition_entries(self.client, self.database, self.table, lambda found: list(map(plain, found)))

    def leftover(self) -> list[Raw]:
        """AWS does not say what Glue answers for a table that has lost its keys."""
        try:
            return self.live()
        except ClientError as error:
            if cause_of(error) is Cause.DENIED or "Throttl" in str(error):
                raise
            return []

    def edit(self, edits: Edits, check: Callable[[], None]) -> None:
        """`check` runs before each batch, and stops the work by raising."""
        to_alter = list(edits.alter)
        for batch in batches(edits.add, _WRITE_BATCH):
            check()
            inputs = [self._input(entry) for entry in batch]
            errors = self._send("batch_create_partition", "AlreadyExistsException", PartitionInputList=inputs)
            taken = [error["PartitionValues"] for error in errors]
            to_alter += [entry for entry in batch if entry["Values"] in taken]
        for batch in batches(to_alter, _WRITE_BATCH):
            check()
            entries = [{"PartitionValueList": entry["Values"], "PartitionInput": self._input(entry)} for entry in batch]
            self._send("batch_update_partition", None, Entries=entries)
        for dropped in batches(edits.drop, _DELETE_BATCH):
            check()
            values = [{"Values": list(values)} for values in dropped]
            self._send("batch_delete_partition", "EntityNotFoundException", PartitionsToDelete=values)

    def check_may_add(self) -> None:
        """Glue looks at the permission first, so an empty batch shows a denial."""
        try:
            self._send("batch_create_partition", None, PartitionInputList=[])
        except ClientError as error:
            if cause_of(error) is Cause.DENIED:
                raise

    def _input(self, entry: Raw) -> Any:
        return as_input(self.client, "PartitionInput", entry)

    def _send(self, call: str, harmless: str | None, **arguments: Any) -> Sequence[Raw]:
        """A batch succeeds even if its items fail. The harmless failures, which a client's retry causes, are given."""
        reply = getattr(self.client, call)(DatabaseName=self.database, TableName=self.table, **arguments)
        errors: Sequence[Raw] = reply.get("Errors", ())
        for detail in (error.get("ErrorDetail", {}) for error in errors):
            if (code := detail.get("ErrorCode", "")) != harmless:
                raise ClientError({"Error": {"Code": code, "Message": detail.get("ErrorMessage", "")}}, call)
        return errors


def plain(entry: Raw) -> Raw:
    """With its times as text, which boto3 takes back."""
    return {
        key: value.astimezone(UTC).isoformat() if isinstance(value, datetime) else value for key, value in entry.items()
    }
