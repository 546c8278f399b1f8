"""Glue's partition indexes, which freeze a table's keys. It builds or deletes one at a time, in the background."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from icelift.core.errors import RetryableError
from icelift.metastore.field_names import Raw

WAIT_SECONDS = 300.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 5.0


@dataclass(frozen=True)
class PartitionIndexes:
    """Those of one table."""

    client: Any
    database: str
    table: str

    def live(self) -> list[Raw]:
        return [{"IndexName": index["IndexName"], "Keys": index["Keys"]} for index in self._in("ACTIVE", "CREATING")]

    def delete(self, indexes: Iterable[Raw]) -> None:
        """Returns once they are gone."""
        for index in indexes:
            self._wait()
            with suppress(self.client.exceptions.EntityNotFoundException):
                self.client.delete_partition_index(**self._names, IndexName=index["IndexName"])
        self._wait()

    def create_missing(self, indexes: Iterable[Raw]) -> None:
        """The last may still be building on return. The table can be used meanwhile."""
        for index in indexes:
            if index["IndexName"] not in names_of(self.live()):
                self._wait()
                with suppress(self.client.exceptions.AlreadyExistsException):
                    self.client.create_partition_index(**self._names, PartitionIndex=index_input(index))

    @property
    def _names(self) -> dict[str, str]:
        return {"DatabaseName": self.database, "TableName": self.table}

    def _in(self, *states: str) -> list[Raw]:
        pages = self.client.get_paginator("get_partition_indexes").paginate(**self._names)
        listed = (index for page in pages for index in page.get("PartitionIndexDescriptorList", ()))
        return [index for index in listed if index["IndexStatus"] in states]

    def _wait(self) -> None:
        deadline, pause = time.monotonic() + WAIT_SECONDS, FIRST_PAUSE
        while busy := self._in("CREATING", "DELETING"):
            if time.monotonic() >= deadline:
                raise RetryableError(
                    f"Glue is still {busy[0]['IndexStatus'].lower()} the partition index {busy[0]['IndexName']} "
                    f"of {self.database}.{self.table}. Run the command again when it has finished."
                )
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)


def names_of(indexes: Iterable[Raw]) -> set[str]:
    return {index["IndexName"] for index in indexes}


def index_input(index: Raw) -> Raw:
    return {"IndexName": index["IndexName"], "Keys": [key["Name"] for key in index["Keys"]]}
