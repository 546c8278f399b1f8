"""The Spark engine's migrations, as files in the table's state folder. See docs/reference/state.md."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow as pa

from icelift.core.locations import join
from icelift.core.results.aws import ENDED, Migration
from icelift.state.model import now
from icelift.storage import Stores
from icelift.storage.records import RecordFormat, record

Verdict = Literal["publish", "cancel"]


@record
class Record:
    """One start or sync of a request."""

    migration: Migration
    number: int
    request: Mapping[str, Any]
    source: str
    report_folders: Mapping[str, str]
    base_snapshot_id: int | None = None  # icelift's last publication before it
    options: Mapping[str, Any] = field(default_factory=dict)  # those of the command line that shape rows
    reviewed: Mapping[str, Any] | None = None  # the plan that was shown
    approved: bool = False
    location: str | None = None  # as --location gave it
    ignored: tuple[str, ...] = ()  # the settings that the start let go
    requires_kms: bool = False

    def with_(self, **changes: Any) -> Record:
        return replace(self, migration=replace(self.migration, updated_at=now(), **changes))


_FORMAT = RecordFormat(
    Record, "The record of a migration", "Restore it, or delete it and start again.", numbered=True, indent=2
)


def new_migration(kind: str) -> Migration:
    return Migration("spark", str(uuid.uuid4()), kind, "new", now(), now())


@dataclass(frozen=True)
class Records:
    """Those of one table."""

    stores: Stores
    state_folder: str

    def all(self) -> list[Record]:
        """The newest first."""
        folder = self._path("")
        paths = [entry.path for entry in self.stores.at(folder).walk(folder) if entry.path.endswith(".json")]
        return sorted(filter(None, map(self._read, paths)), key=lambda record: -record.number)

    def add(self, record: Record) -> bool:
        """False if another process has just taken its number."""
        return _FORMAT.create(self.stores, self._path(f"{record.number:06}.json"), record)

    def save(self, record: Record) -> None:
        _FORMAT.write(self.stores, self._path(f"{record.number:06}.json"), record)

    def decide(self, record: Record, verdict: Verdict) -> bool:
        """Of a publication and a cancellation, whichever comes first holds."""
        path = self._path(f"{record.number:06}.verdict")
        return self.stores.at(path).create(path, verdict.encode()) or self.verdict_on(record) == verdict

    def verdict_on(self, record: Record) -> str | None:
        path = self._path(f"{record.number:06}.verdict")
        try:
            return self.stores.at(path).read(path).decode()
        except FileNotFoundError:
            return None

    def keep_listing(self, record: Record, files: pa.Table) -> None:
        self.stores.write_table(self._path(f"{record.number:06}.parquet"), files.select(["path", "token", "folder"]))

    def listing(self, record: Record) -> pa.Table:
        return self.stores.read_table(self._path(f"{record.number:06}.parquet"))

    def _path(self, name: str) -> str:
        return join(self.state_folder, "migrations", name).rstrip("/")

    def _read(self, path: str) -> Record | None:
        record = _FORMAT.read(self.stores, path)
        if record and record.migration.state not in ENDED and self.verdict_on(record) == "cancel":
            return replace(record, migration=replace(record.migration, state="cancelled"))
        return record
