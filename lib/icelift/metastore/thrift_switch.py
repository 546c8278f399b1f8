"""Switching an entry of a Thrift metastore, where the old partitions stay registered under the Iceberg table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from hive_metastore import ttypes
from pyiceberg.catalog.hive import _construct_hive_storage_descriptor, _construct_parameters
from pyiceberg.table.metadata import TableMetadata
from thrift.Thrift import TApplicationException

from icelift.catalogs.clients import metastore_client, thrift_context
from icelift.catalogs.failures import lacks_file_system
from icelift.catalogs.hive import Hive, fit, place, types_clash
from icelift.catalogs.hive_alter import NO_POINTER, POINTER, alter, require_protection
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.metastore.field_names import Raw, Values
from icelift.metastore.parameters import carried_over
from icelift.metastore.saved_entry import Edits, SavedEntry
from icelift.metastore.switch_base import Board, batches
from icelift.metastore.thrift_json import plain, struct
from icelift.metastore.thrift_reader import call_or, read_constraints, read_entry, read_partition_entries

_BATCH = 100
_NO_STATISTICS = {"DO_NOT_UPDATE_STATS": "true"}


class MetastoreBoard(Board):
    def switch(
        self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str, *, recreate: bool = False
    ) -> None:
        self._forbid(recreate)
        switched = self._points_at(metadata_location)
        if switched(self._entry()):  # the lock of a run that was killed just after its write need not be waited for
            return
        with self._locked() as (client, _):
            live = self._entry()
            if switched(live):
                return
            if live is None or not self._shape.same_table(live, saved.table):
                raise self._lost(live)
            entry = _iceberg_entry(live, metadata, metadata_location)
            self._write(lambda: self._alter_to_iceberg(client, entry, live), switched)

    def reinstate(self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str) -> None:
        entry = _iceberg_entry(saved.table, metadata, metadata_location)
        entry.id = None  # the metastore gives it
        with self._locked() as (client, _):
            self._require(self._entry(), lambda live: live is None)
            self._write(lambda: place(client, entry, client.create_table), self._points_at(metadata_location))

    def restore(
        self,
        wanted: SavedEntry,
        expected_pointer: str | None,
        is_ours: Callable[[str], bool],
        *,
        recreate: bool = False,
    ) -> None:
        self._forbid(recreate)
        expected, restored = self._points_at(expected_pointer), self._holds(wanted.table)
        self._require(self._entry(), expected)
        with self._locked() as (client, keep_lock):
            self._require(live := self._entry(), expected)
            if live is None:
                self._write(lambda: _create(client, wanted), restored)
            else:
                self._check_keys(live, wanted)
                if expected_pointer:
                    require_protection(client, struct(ttypes.Table, live), live["parameters"])
            self._edit_partitions(client, wanted.edits_from(self._partitions(client), is_ours), keep_lock)
            keep_lock()
            self._require(now := self._entry(), expected)
            if now is None:
                raise self._lost(now)
            if not restored(now):
                self._write(lambda: self._alter_back(client, wanted.table, now), restored)

    def restore_indexes(self, saved: SavedEntry) -> None:
        """A metastore has no partition indexes. All that a stopped restore can leave is the pointer's parameter."""
        if _is_marked(self._entry()):
            with self._locked() as (client, _):
                if _is_marked(live := self._entry()):
                    entry = struct(ttypes.Table, live)
                    del entry.parameters[POINTER]
                    alter(client, entry, None)

    def _read_entry(self) -> Raw | None:
        with metastore_client(self._spec) as client:
            entry = read_entry(client, self._database, self._name)
        return None if entry is None else dict(plain(entry))

    def _saved(self, entry: Raw, earlier: SavedEntry | None) -> SavedEntry:
        with metastore_client(self._spec) as client:
            constraints = tuple(plain(read_constraints(client, struct(ttypes.Table, entry))))
            saved = SavedEntry("hive", self._database, self._name, entry, constraints=constraints)
            return saved.with_partitions(self._partitions(client))

    def _drop_partitions(self, values: Sequence[Values]) -> None:
        with metastore_client(self._spec) as client:
            for one in values:
                with suppress(ttypes.NoSuchObjectException):
                    client.drop_partition(self._database, self._name, list(one), deleteData=False)

    def _partitions_left(self) -> Sequence[Raw]:
        with metastore_client(self._spec) as client:
            return self._partitions(client)

    def _partitions(self, client: Any) -> list[Raw]:
        return [plain(entry) for entry in read_partition_entries(client, self._database, self._name)]

    @thrift_context
    def _locked(self) -> Iterator[tuple[Any, Callable[[], None]]]:
        catalog = Hive(self._spec, self._spec.properties)
        with (
            self._explaining(),
            metastore_client(self._spec) as client,
            catalog.holding_lock(client, self._database, self._name) as keep_lock,
        ):
            yield client, keep_lock

    def _alter_to_iceberg(self, client: Any, entry: Any, live: Raw) -> None:
        """Iceberg's own commits send every column, and would fail for good against old ones whose types clash."""

        def unopened(error: Exception) -> bool:
            """On an alter, a metastore that lacks the s3a:// connector reports no more than an internal error."""
            vague = isinstance(error, TApplicationException) and error.type == TApplicationException.INTERNAL_ERROR
            return lacks_file_system(error) or (
                vague and entry.sd.location.startswith("s3a://") and self._holds(live)(self._entry())
            )

        try:
            place(client, entry, lambda placed: alter(client, placed, None), unopened)
        except ttypes.InvalidOperationException as error:
            if not types_clash(error):
                raise
            columns, entry.sd.cols = entry.sd.cols, _agreeing(entry, struct(ttypes.Table, live))
            alter(client, entry, None)
            entry.sd.cols = columns  # the table is switched, and this only completes the entry's copy of its schema
            alter(client, entry, entry.parameters[POINTER])

    def _alter_back(self, client: Any, wanted: Raw, live: Raw) -> None:
        entry = struct(ttypes.Table, wanted)
        entry.id, pointer = live.get("id"), self._shape.pointer_of(live)
        try:
            alter(client, entry, pointer)
        except ttypes.InvalidOperationException as error:
            if not types_clash(error):
                raise
            between = struct(ttypes.Table, live)  # still Iceberg, whose readers ignore the entry's columns
            between.sd.cols = _agreeing(between, entry)
            alter(client, between, pointer)
            alter(client, entry, pointer)

    def _edit_partitions(self, client: Any, edits: Edits, keep_lock: Callable[[], None]) -> None:
        for batch in batches(edits.add, _BATCH):
            keep_lock()
            client.add_partitions(self._partition_structs(batch))
        for batch in batches(edits.alter, _BATCH):
            keep_lock()
            self._alter_partitions(client, self._partition_structs(batch))
        for values in edits.drop:
            keep_lock()
            client.drop_partition(self._database, self._name, list(values), deleteData=False)

    def _alter_partitions(self, client: Any, entries: list[Any]) -> None:
        names, context = (self._database, self._name), ttypes.EnvironmentContext(_NO_STATISTICS)
        call_or(
            lambda: client.alter_partitions_with_environment_context(*names, entries, context),
            lambda: client.alter_partitions(*names, entries),
        )

    def _partition_structs(self, entries: Sequence[Raw]) -> list[Any]:
        names = {"dbName": self._database, "tableName": self._name}
        return [struct(ttypes.Partition, {**entry, **names}) for entry in entries]

    def _check_keys(self, live: Raw, wanted: SavedEntry) -> None:
        keys = [
            [(key["name"], key["type"]) for key in entry.get("partitionKeys", ())] for entry in (live, wanted.table)
        ]
        if keys[0] != keys[1]:
            message = (
                f"{self} was created anew with other partition keys, which a metastore cannot change. "
                "Drop the entry without deleting its files, then run the command again."
            )
            raise RefusedError.because(fault(Code.SWITCH_REJECTED, message))

    def _forbid(self, recreate: bool) -> None:
        if recreate:
            raise UsageError(f"--switch recreate is for Glue: the {self._spec} switches in one step. Leave it out.")


def _iceberg_entry(live: Raw, metadata: TableMetadata, metadata_location: str) -> Any:
    """The partition keys stay, as a metastore cannot change them."""
    entry = struct(ttypes.Table, live)
    entry.tableType = "EXTERNAL_TABLE"
    entry.sd = _construct_hive_storage_descriptor(metadata.schema(), metadata.location, hive2_compatible=True)
    kept = carried_over(entry.parameters or {}, metadata.properties)
    entry.parameters = _construct_parameters(metadata_location, metadata_properties=kept)
    fit(entry)
    return entry


def _is_marked(entry: Raw | None) -> bool:
    return entry is not None and entry.get("parameters", {}).get(POINTER) == NO_POINTER


def _agreeing(entry: Any, other: Any) -> list[Any]:
    """The entry's leading columns that have the other's types. The metastore compares no further than both reach."""
    pairs = zip(entry.sd.cols, other.sd.cols or (), strict=False)
    return [column for column, _ in takewhile(lambda pair: pair[0].type == pair[1].type, pairs)]


def _create(client: Any, wanted: SavedEntry) -> None:
    entry = struct(ttypes.Table, wanted.table)
    entry.id = None  # the metastore gives it
    if constraints := [struct(ttypes.SQLNotNullConstraint, rule) for rule in wanted.constraints]:
        client.create_table_with_constraints(entry, [], [], [], constraints, [], [])
    else:
        client.create_table(entry)
