"""What Glue adds to a switch: keys that go and come back, partition indexes, the Schema Registry, and `recreate`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from botocore.exceptions import ClientError
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.failures import Cause, cause_of, detail_of
from icelift.catalogs.schema_registry import reference_of
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import IceliftError, LostRaceError, RefusedError, UsageError
from icelift.core.findings import Code, Finding, fault, warning
from icelift.metastore.field_names import Raw
from icelift.metastore.glue import GlueMetastore
from icelift.metastore.glue_indexes import PartitionIndexes, index_input, names_of
from icelift.metastore.port import Check, TableName
from icelift.metastore.retry import error_code, is_conflict
from icelift.metastore.saved_entry import SavedEntry
from icelift.metastore.switch import EntryTest, Holder, LocationTest, NameSwitch, Verb

_UNFINISHED = "icelift.unfinished"  # marks an entry that is still being given its partitions
_REMEDIES: dict[Verb, str] = {
    "update": "Run the command again with --switch recreate --yes, which deletes the entry and creates it anew: "
    "the name is missing for a moment, and Lake Formation grants on the table are lost.",
    "create": "Mend that, then run the command again with --switch recreate --yes.",
    "delete": "Try without --switch recreate.",
}


class GlueSwitch(NameSwitch):
    """A switch that can also delete the entry and create it anew, where Glue rejects the update."""

    _metastore: GlueMetastore

    def __init__(self, spec: CatalogSpec, name: TableName) -> None:
        super().__init__(spec, GlueMetastore(spec), name)

    def save(self, earlier: SavedEntry | None = None) -> SavedEntry:
        saved = super().save(earlier)
        if not (keys := {key["Name"] for key in saved.table.get("PartitionKeys", ())}):
            return saved
        with self._explaining():
            known = (*(earlier.indexes if earlier else ()), *self._indexes.live())
        indexes = {index["IndexName"]: index for index in known if keys.issuperset(index_input(index)["Keys"])}
        return replace(saved, indexes=tuple(indexes[name] for name in sorted(indexes)))

    def switch(
        self, saved: SavedEntry, metadata: TableMetadata, metadata_location: str, *, recreate: bool = False
    ) -> None:
        exists, pointer = self._holder(live := self._entry())
        if pointer == metadata_location:
            return
        if exists or not recreate:
            self._require(live, self._holds(saved.table))
            with self._explaining():
                if names_of(self._indexes.live()) - names_of(saved.indexes):
                    raise self._lost(live)
        if recreate:
            entry = self._metastore.iceberg_entry(self._name, saved.table, metadata, metadata_location)
            self._switch_by_creating(saved, entry, live)
        else:
            with self._without_indexes(saved):
                self._switch_in_place(saved, metadata, metadata_location)

    def restore(
        self, wanted: SavedEntry, expected_pointer: str | None, is_ours: LocationTest, *, recreate: bool = False
    ) -> None:
        self._require(live := self._entry(), self._points_at(expected_pointer))
        if live and recreate and expected_pointer:
            self._rehearse(live, wanted)
            self._require(live := self._entry(), self._points_at(expected_pointer))  # a delete asserts no version
            wanted, expected_pointer = replace(wanted, displaced=live), None
            self._delete()
        with self._on_failure(lambda error: self._put_back_displaced(wanted, error)):
            self._minding_the_registry(wanted, lambda entry: self._restore(entry, expected_pointer, is_ours))
        self.mend_old_entry(wanted)

    def mend_old_entry(self, saved: SavedEntry) -> None:
        """Create the partition indexes that the old entry lacks."""
        if saved.indexes and self.holder() == Holder(True, None):
            with self._explaining():
                self._indexes.create_missing(saved.indexes)

    def losses(self, saved: SavedEntry) -> list[Finding]:
        if not _reference_of(saved.table) or _reference_of(self._entry() or saved.table):
            return []
        message = (
            f"{self} now has columns of its own, as its schema in the Schema Registry is deleted or lacks some of "
            "them. To link the two again, register a version with every column, and update the table."
        )
        return [warning(Code.NOT_CARRIED_OVER, message)]

    @property
    def _indexes(self) -> PartitionIndexes:
        return self._metastore.indexes(self._name)

    def _holder(self, entry: Raw | None) -> Holder:
        """An unfinished entry counts as missing, or else a rerun would save it in place of the whole one."""
        return super()._holder(None if entry and _UNFINISHED in entry.get("Parameters", {}) else entry)

    @contextmanager
    def _without_indexes(self, saved: SavedEntry) -> Iterator[None]:
        """They freeze the keys, which the Iceberg entry lacks. After a certain "no" they are put back."""
        try:
            if saved.indexes:
                with self._explaining():
                    self._indexes.delete(self._indexes.live())
            yield
        except (RefusedError, UsageError, LostRaceError):
            with suppress(IceliftError):  # they stay in the saved entry, for a rerun
                self.mend_old_entry(saved)
            raise

    def _switch_by_creating(self, saved: SavedEntry, entry: Raw, live: Raw | None) -> None:
        with self._on_failure(lambda _: self._put_back_saved(saved)):
            if live is not None:
                self._rehearse(entry, saved)
                if self._holder(live).exists:
                    self._require_unchanged(saved)
                self._delete()
            self._create_iceberg(entry)

    def _require_unchanged(self, saved: SavedEntry) -> None:
        """A delete asserts no version, and takes along the partitions that were added since the entry was saved."""
        with self._explaining():
            partitions = self._metastore.partition_entries(self._name) if saved.table.get("PartitionKeys") else []
        live = self._entry_that(self._holds(saved.table))
        if any(saved.edits_from(partitions, lambda location: True)):
            raise self._lost(live)

    def _rehearse(self, iceberg: Raw, old: SavedEntry) -> None:
        """Asks for both entries while the name is taken, which shows a denial or a bad input and changes nothing."""
        self._try_creating(iceberg)
        self._minding_the_registry(old, lambda entry: self._try_creating(_unfinished(entry).table, entry.indexes))
        if old.partitions:
            with self._explaining():
                self._metastore.check_may_add_partitions(self._name)

    def _try_creating(self, entry: Raw, indexes: Sequence[Raw] = ()) -> None:
        """It passes if only the name is in the way."""
        with self._explaining_write("create"):
            try:
                self._metastore.create(self._name, entry, indexes=indexes)
            except ClientError as error:
                if error_code(error) != "AlreadyExistsException":
                    raise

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
                self._create(_unfinished(entry))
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
                edits = wanted.edits_from(self._metastore.partition_entries(self._name), lambda location: True)
            if edits.drop or not edits.add:  # a writer has registered its own, or none is missing
                return
            self._delete()
        self._create_iceberg(wanted.displaced)

    def _minding_the_registry(self, saved: SavedEntry, write: Callable[[SavedEntry], None]) -> None:
        """Glue takes no reference to a schema that has been deleted since, but it takes the columns that it had."""
        try:
            write(saved)
        except (RefusedError, UsageError, LostRaceError):
            parts = (saved.table, *saved.partitions)
            references = {str(reference): reference for part in parts if (reference := _reference_of(part))}
            if not any(map(self._metastore.is_schema_deleted, references.values())):
                raise
            write(saved.detached())

    def _restore(self, wanted: SavedEntry, expected_pointer: str | None, is_ours: LocationTest) -> None:
        try:
            super()._restore(wanted, expected_pointer, is_ours)
        except (RefusedError, UsageError):
            self._remove_keys(expected_pointer)
            raise

    def _restore_partitions(
        self, wanted: SavedEntry, live: Raw | None, expected: EntryTest, is_ours: LocationTest, keep_lock: Check
    ) -> Raw:
        """Gives the entry as this leaves it: with the keys, if it needed them, but still the table that it was."""
        if live is None:
            live = self._entry_that(self._holds(wanted.table))
        if not (keys := wanted.table.get("PartitionKeys")):
            return live
        if live.get("PartitionKeys") != keys:
            leftover = self._metastore.leftover_partitions(self._name)
            # If there seem to be none, the keys may bring some back.
            if leftover and not any(wanted.edits_from(leftover, is_ours)):
                return live
            keyed = {**live, "PartitionKeys": keys}
            self._replace(live, keyed, self._holds(keyed))
            live = self._entry_that(self._holds(keyed))
        self._edit_partitions(wanted, is_ours, partial(self._require_version, live["VersionId"]))
        return live

    def _require_version(self, version: str) -> None:
        self._entry_that(lambda entry: entry is not None and entry["VersionId"] == version)

    def _remove_keys(self, pointer: str | None) -> None:
        """From an Iceberg entry that is to stay. If this fails, the table's next commit does it."""
        with suppress(IceliftError):
            live = self._entry()
            if pointer and live and live.get("PartitionKeys") and self._points_at(pointer)(live):
                bare = {key: value for key, value in live.items() if key != "PartitionKeys"}
                self._replace(live, bare, self._holds(bare))

    def _delete(self) -> None:
        self._write("delete", partial(self._metastore.delete, self._name), lambda entry: entry is None)

    def _write(self, verb: Verb, write: Callable[[], None], landed: EntryTest) -> None:
        with self._explaining_write(verb):
            super()._write(verb, write, landed)

    @contextmanager
    def _explaining_write(self, verb: Verb) -> Iterator[None]:
        with self._explaining():
            try:
                yield
            except Exception as error:
                if isinstance(error, ClientError) and is_conflict(error):
                    message = (
                        f"The catalog entry of {self} changed just now ({detail_of(error)}). Run the command again."
                    )
                    raise LostRaceError(message) from error
                if cause_of(error) is Cause.REJECTED:
                    message = f"Glue would not {verb} the entry of {self}: {detail_of(error)}. {_REMEDIES[verb]}"
                    raise RefusedError.because(fault(Code.SWITCH_REJECTED, message)) from error
                raise

    def _is_certain(self, error: Exception) -> bool:
        """The "no" to a client's retry says nothing about its first attempt."""
        retried = isinstance(error, ClientError) and error.response.get("ResponseMetadata", {}).get("RetryAttempts")
        return super()._is_certain(error) and not retried


def _unfinished(saved: SavedEntry) -> SavedEntry:
    parameters = {**saved.table.get("Parameters", {}), _UNFINISHED: "true"}
    return replace(saved, table={**saved.table, "Parameters": parameters})


def _reference_of(entry: Raw) -> Raw:
    return reference_of(entry.get("StorageDescriptor", {}))
