"""Switching an entry of the Glue Data Catalog, where an Iceberg table has no partition keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from botocore.exceptions import ClientError
from pyiceberg.catalog.glue import _construct_table_input
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.clients import glue_client
from icelift.catalogs.failures import Cause, cause_of, detail_of
from icelift.catalogs.glue import as_input, check_editable, fitted
from icelift.catalogs.schema_registry import is_deleted, reference_of
from icelift.core.errors import IceliftError, LostRaceError, RefusedError, UsageError
from icelift.core.findings import Code, Finding, fault, warning
from icelift.metastore.field_names import Raw, Values
from icelift.metastore.glue_indexes import Indexes, index_input, names_of
from icelift.metastore.glue_partitions import Partitions, plain
from icelift.metastore.glue_reader import read_entry
from icelift.metastore.parameters import carried_over
from icelift.metastore.port import Holder
from icelift.metastore.saved_entry import Edits, SavedEntry
from icelift.metastore.switch_base import Board, Landed

_UNFINISHED = "icelift.unfinished"  # marks an entry that is still being given its partitions
_CONFLICTS = ("ConcurrentModificationException", "AlreadyExistsException", "EntityNotFoundException")
_TRY_RECREATE = (
    "Run the command again with --switch recreate --yes, which deletes the entry and creates it anew: "
    "the name is missing for a moment, and Lake Formation grants on the table are lost."
)


class GlueBoard(Board):
    def switch(
        self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str, *, recreate: bool = False
    ) -> None:
        live, switched = self._entry(), self._points_at(metadata_location)
        if switched(live):
            return
        if not recreate or self._holder(live).exists:
            self._require(live, self._holds(saved.table))
            with self._explaining():
                if names_of(self._indexes.live()) - names_of(saved.indexes):
                    raise self._lost(live)
        entry = _iceberg_entry(saved, metadata, metadata_location)
        if recreate:
            self._switch_by_creating(saved, entry, switched, live)
        else:
            self._switch_by_updating(saved, entry, switched)

    def reinstate(self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str) -> None:
        self._create(_iceberg_entry(saved, metadata, metadata_location), self._points_at(metadata_location))

    def restore(
        self,
        wanted: SavedEntry,
        expected_pointer: str | None,
        is_ours: Callable[[str], bool],
        *,
        recreate: bool = False,
    ) -> None:
        self._require(live := self._entry(), self._points_at(expected_pointer))
        if live and recreate and expected_pointer:
            self._rehearse(live, wanted)
            self._require(live := self._entry(), self._points_at(expected_pointer))  # a delete asserts no version
            wanted, expected_pointer = replace(wanted, displaced=live), None
            self._delete()
        with self._on_failure(lambda error: self._put_back_displaced(wanted, error)):
            self._minding_the_registry(wanted, lambda entry: self._restore(entry, expected_pointer, is_ours))
        self.restore_indexes(wanted)

    def losses(self, saved: SavedEntry) -> list[Finding]:
        if not _reference_of(saved.table) or _reference_of(self._entry() or saved.table):
            return []
        message = (
            f"{self} now has columns of its own, as its schema in the Schema Registry is deleted or lacks some of "
            "them. To link the two again, register a version with every column, and update the table."
        )
        return [warning(Code.NOT_CARRIED_OVER, message)]

    def restore_indexes(self, saved: SavedEntry) -> None:
        if saved.indexes and self.holder() == Holder(True, None):
            with self._explaining():
                self._indexes.create_missing(saved.indexes)

    @cached_property
    def _client(self) -> Any:
        return glue_client(self._spec)

    @property
    def _indexes(self) -> Indexes:
        return Indexes(self._client, self._database, self._name)

    @property
    def _partitions(self) -> Partitions:
        return Partitions(self._client, self._database, self._name)

    def _read_entry(self) -> Raw | None:
        if (entry := read_entry(self._client, self._database, self._name)) is None:
            return None
        check_editable(entry, str(self))
        return plain(entry)

    def _holder(self, entry: Raw | None) -> Holder:
        """An unfinished entry counts as missing, or else a rerun would save it in place of the whole one."""
        return super()._holder(None if entry and _UNFINISHED in entry.get("Parameters", {}) else entry)

    def _saved(self, entry: Raw, earlier: SavedEntry | None) -> SavedEntry:
        saved = SavedEntry("glue", self._database, self._name, entry)
        if not (keys := {key["Name"] for key in entry.get("PartitionKeys", ())}):
            return saved
        known = (*(earlier.indexes if earlier else ()), *self._indexes.live())
        indexes = {index["IndexName"]: index for index in known if keys.issuperset(index_input(index)["Keys"])}
        saved = replace(saved, indexes=tuple(indexes[name] for name in sorted(indexes)))
        return saved.with_partitions(self._partitions.live())

    def _partitions_left(self) -> Sequence[Raw]:
        return self._partitions.leftover()

    def _drop_partitions(self, values: Sequence[Values]) -> None:
        self._partitions.edit(Edits([], [], list(values)), lambda: None)

    def _switch_by_updating(self, saved: SavedEntry, entry: Raw, switched: Landed) -> None:
        try:
            if saved.indexes:
                with self._explaining():
                    self._indexes.delete(self._indexes.live())
            live = self._entry_that(lambda found: switched(found) or self._holds(saved.table)(found))
            if not switched(live):
                self._update(entry, live, switched)
        except (RefusedError, UsageError, LostRaceError):
            with suppress(IceliftError):  # they stay in the saved entry, for a rerun
                self.restore_indexes(saved)
            raise

    def _switch_by_creating(self, saved: SavedEntry, entry: Raw, switched: Landed, live: Raw | None) -> None:
        with self._on_failure(lambda _: self._put_back_saved(saved)):
            if live is not None:
                self._rehearse(entry, saved)
                if self._holder(live).exists:
                    self._require_unchanged(saved)
                self._delete()
            self._create(entry, switched)

    def _require_unchanged(self, saved: SavedEntry) -> None:
        """A delete asserts no version, and takes along the partitions that were added since the entry was saved."""
        with self._explaining():
            partitions = self._partitions.live() if saved.table.get("PartitionKeys") else []
        live = self._entry_that(self._holds(saved.table))
        if any(saved.edits_from(partitions, lambda location: True)):
            raise self._lost(live)

    def _rehearse(self, iceberg: Raw, old: SavedEntry) -> None:
        """Asks for both entries while the name is taken, which shows a denial or a bad input and changes nothing."""
        self._create(iceberg, None)
        self._minding_the_registry(old, lambda entry: self._create(_unfinished(entry.table), None, entry.indexes))
        if old.partitions:
            with self._explaining():
                self._partitions.check_may_add()

    @contextmanager
    def _on_failure(self, put_back: Callable[[IceliftError], None]) -> Iterator[None]:
        try:
            yield
        except IceliftError as error:
            try:
                put_back(error)
            except IceliftError as failure:
                message = (
                    f"{error} {self} may be missing or lack partitions until that rerun, which finds its entry in the "
                    f"state folder. It could not be put back now: {failure}"
                )
                raise type(error)(message, error.findings) from error
            raise

    def _put_back_saved(self, saved: SavedEntry) -> None:
        """After a create with no answer too: of two creates, only one can hold."""

        def put_back(entry: SavedEntry) -> None:
            if entry.partitions and self._entry() is None:
                self._create(_unfinished(entry.table), self._holds(_unfinished(entry.table)), entry.indexes)
            self._restore(entry, None, lambda location: False)

        if not self.holder().exists:
            self._minding_the_registry(saved, put_back)

    def _put_back_displaced(self, wanted: SavedEntry, error: IceliftError) -> None:
        """Also in place of an entry that is refused its partitions, since readers would take it for the whole table."""
        if wanted.displaced is None:
            return
        if (live := self._entry()) is not None:
            is_ours = self._holds(wanted.table)(live) or self._holds(wanted.detached().table)(live)
            if not (is_ours and wanted.partitions and isinstance(error, RefusedError | UsageError)):
                return
            with self._explaining():
                edits = wanted.edits_from(self._partitions.live(), lambda location: True)
            if edits.drop or not edits.add:  # a writer has registered its own, or none is missing
                return
            self._delete()
        self._create(wanted.displaced, self._points_at(self._shape.pointer_of(wanted.displaced)))

    def _minding_the_registry(self, saved: SavedEntry, write: Callable[[SavedEntry], None]) -> None:
        """Glue takes no reference to a schema that has been deleted since, but it takes the columns that it had."""
        try:
            write(saved)
        except (RefusedError, UsageError, LostRaceError):
            parts = (saved.table, *saved.partitions)
            references = {str(reference): reference for part in parts if (reference := _reference_of(part))}
            if not any(is_deleted(self._client, reference) for reference in references.values()):
                raise
            write(saved.detached())

    def _restore(self, wanted: SavedEntry, expected_pointer: str | None, is_ours: Callable[[str], bool]) -> None:
        self._require(live := self._entry(), self._points_at(expected_pointer))
        if live is None:
            self._create(wanted.table, self._holds(wanted.table), wanted.indexes)
            live = self._entry_that(self._holds(wanted.table))
        try:
            with self._explaining():
                keyed = self._restore_partitions(wanted, live, is_ours)
            if not self._shape.same_table(keyed, wanted.table):
                self._update(wanted.table, keyed, self._holds(wanted.table))
        except (RefusedError, UsageError):
            self._remove_keys(expected_pointer)
            raise

    def _restore_partitions(self, wanted: SavedEntry, live: Raw, is_ours: Callable[[str], bool]) -> Raw:
        """Gives the entry as this leaves it: with the keys, if it needed them, but still the table that it was."""
        if not (keys := wanted.table.get("PartitionKeys")):
            return live
        if live.get("PartitionKeys") != keys:
            leftover = self._partitions.leftover()  # if there seem to be none, the keys may bring some back
            if leftover and not any(wanted.edits_from(leftover, is_ours)):
                return live
            keyed = {**live, "PartitionKeys": keys}
            self._update(keyed, live, self._holds(keyed))
            live = self._entry_that(self._holds(keyed))

        def check() -> None:
            self._entry_that(lambda entry: entry is not None and entry["VersionId"] == live["VersionId"])

        self._partitions.edit(wanted.edits_from(self._partitions.live(), is_ours), check)
        return live

    def _remove_keys(self, pointer: str | None) -> None:
        """From an Iceberg entry that is to stay. If this fails, the table's next commit does it."""
        with suppress(IceliftError):
            live = self._entry()
            if pointer and live and live.get("PartitionKeys") and self._points_at(pointer)(live):
                bare = {key: value for key, value in live.items() if key != "PartitionKeys"}
                self._update(bare, live, self._holds(bare))

    def _entry_that(self, expected: Landed) -> Raw:
        if (entry := self._entry()) is None or not expected(entry):
            raise self._lost(entry)
        return entry

    def _update(self, entry: Raw, live: Raw, landed: Landed) -> None:
        arguments = {"TableInput": as_input(self._client, "TableInput", entry), "VersionId": live["VersionId"]}
        self._call("update", arguments, landed, _TRY_RECREATE)

    def _create(self, entry: Raw, landed: Landed | None, indexes: Sequence[Raw] = ()) -> None:
        """Without `landed` it is a trial, which passes if only the name is in the way."""
        arguments = {"TableInput": as_input(self._client, "TableInput", entry)}
        if indexes:
            arguments["PartitionIndexes"] = [index_input(index) for index in indexes]
        self._call("create", arguments, landed, "Mend that, then run the command again with --switch recreate --yes.")

    def _delete(self) -> None:
        self._call("delete", {"Name": self._name}, lambda entry: entry is None, "Try without --switch recreate.")

    def _call(self, verb: str, arguments: Raw, landed: Landed | None, remedy: str) -> None:
        call = partial(getattr(self._client, f"{verb}_table"), DatabaseName=self._database, **arguments)
        with self._explaining():
            try:
                if landed:
                    self._write(call, landed)
                else:
                    with suppress(self._client.exceptions.AlreadyExistsException):
                        call()
            except Exception as error:
                if isinstance(error, ClientError) and error.response["Error"].get("Code") in _CONFLICTS:
                    message = (
                        f"The catalog entry of {self} changed just now ({detail_of(error)}). Run the command again."
                    )
                    raise LostRaceError(message) from error
                if cause_of(error) is Cause.REJECTED:
                    message = f"Glue would not {verb} the entry of {self}: {detail_of(error)}. {remedy}"
                    raise RefusedError.because(fault(Code.SWITCH_REJECTED, message)) from error
                raise

    def _is_certain(self, error: Exception) -> bool:
        """The "no" to a client's retry says nothing about its first attempt."""
        retried = isinstance(error, ClientError) and error.response.get("ResponseMetadata", {}).get("RetryAttempts")
        return super()._is_certain(error) and not retried


def _unfinished(entry: Raw) -> Raw:
    return {**entry, "Parameters": {**entry.get("Parameters", {}), _UNFINISHED: "true"}}


def _reference_of(entry: Raw) -> Raw:
    return reference_of(entry.get("StorageDescriptor", {}))


def _iceberg_entry(saved: SavedEntry, metadata: TableMetadata, metadata_location: str) -> Raw:
    parameters = carried_over(saved.table.get("Parameters", {}), metadata.properties)
    kept = {key: saved.table[key] for key in ("Description", "Owner") if saved.table.get(key)}
    return dict(fitted({**kept, **_construct_table_input(saved.name, metadata_location, parameters, metadata)}))
