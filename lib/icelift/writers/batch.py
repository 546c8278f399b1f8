"""A batch as a pipeline hands it over, and the name under which a replay is known."""

from __future__ import annotations

import hashlib
import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from icelift.core.columns import Path
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.results.shadow import Mode

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_STREAM_BATCHES_KEPT = 100  # Spark replays only the last


@dataclass(frozen=True)
class BatchId:
    """What tells a replay of a batch from a new one."""

    writer: str = ""
    given: str | None = None
    query: str | None = None  # a stream's id, which changes with its checkpoint. Its batches count upwards

    @property
    def series(self) -> str:
        """With `position`, Delta's transaction id. Ids that a user gives come in any order, so each is a series."""
        parts = (self.writer, self.query) if self.query else (self.writer, None, self.given)
        return "icelift-" + hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

    @property
    def position(self) -> int:
        return int(self.given or 0) if self.query else 0

    def new_name(self) -> str:
        """The same for every replay, and never the same twice for a batch without an id."""
        return f"anonymous-{uuid.uuid4().hex}" if self.given is None else f"{self.series}-{self.position}"

    @property
    def outdated(self) -> str | None:
        """The name of an earlier batch that can no longer come again."""
        earlier = self.position - _STREAM_BATCHES_KEPT
        return f"{self.series}-{earlier}" if self.query and earlier >= 0 else None


@dataclass(frozen=True)
class Write:
    """A batch's rows, and how they are to meet those in the table."""

    rows: DataFrame
    mode: Mode
    id: BatchId = BatchId()
    key: tuple[Path, ...] = ()
    delete: str | None = None  # a boolean column that marks the rows which a merge deletes
    inserted_only: tuple[str, ...] = ()  # columns that a merge leaves as they are in a matched row


def refuse_batch(message: str, column: str | None = None) -> RefusedError:
    return RefusedError.because(fault(Code.BATCH_REFUSED, f"{message} Nothing was written.", column=column))


class FilledColumns(NamedTuple):
    """The columns that a source's own writer fills in where a batch leaves them out."""

    expressions: dict[str, str | None]  # SQL by column, or None for an identity column
    defaulted: tuple[str, ...]  # those that it fills in new rows alone
