"""The rules of a switch that are the same in a metastore and in Glue."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import TypeVar

from icelift.catalogs.failures import Cause, cause_of, detail_of, explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import IceliftError, LostRaceError, OutcomeUnknownError
from icelift.core.findings import Finding
from icelift.metastore.field_names import SHAPES, Raw, Values
from icelift.metastore.port import Holder
from icelift.metastore.saved_entry import SavedEntry

Landed = Callable[[Raw | None], bool]
_Item = TypeVar("_Item")


class Board(ABC):
    def __init__(self, spec: CatalogSpec, identifier: tuple[str, ...]) -> None:
        self._spec, self._shape = spec, SHAPES[spec.kind]
        self._database, self._name = (part.lower() for part in identifier)
        self._reached = False

    def __str__(self) -> str:
        return f"{self._spec.name}.{self._database}.{self._name}"

    @abstractmethod
    def _read_entry(self) -> Raw | None: ...

    @abstractmethod
    def _saved(self, entry: Raw, earlier: SavedEntry | None) -> SavedEntry: ...

    @abstractmethod
    def _partitions_left(self) -> Sequence[Raw]:
        """Those of the old table, once its entry is the Iceberg one."""

    @abstractmethod
    def _drop_partitions(self, values: Sequence[Values]) -> None:
        """No file is deleted."""

    def holder(self) -> Holder:
        return self._holder(self._entry())

    def save(self, earlier: SavedEntry | None = None) -> SavedEntry:
        entry = self._entry()
        if entry is None or self._holder(entry) != Holder(True, None):
            raise self._lost(entry)
        with self._explaining():
            return self._saved(entry, earlier)

    def refresh(self, saved: SavedEntry, is_ours: Callable[[str], bool] = lambda _: False) -> SavedEntry:
        exists, pointer = self._holder(entry := self._entry())
        if entry and pointer:
            with self._explaining():
                left = self._partitions_left() if saved.table.get(self._shape.keys) else ()
            return saved.beside(entry, (one for one in left if not is_ours(self._shape.location_of(one))))
        return self.save(saved) if exists else saved

    def drop_leftovers(self) -> None:
        if self.holder().pointer:
            with self._explaining():
                self._drop_partitions([self._shape.values_of(one) for one in self._partitions_left()])

    def displacing(self, wanted: SavedEntry) -> SavedEntry:
        return replace(wanted, displaced=self._entry())

    def losses(self, saved: SavedEntry) -> list[Finding]:
        return []

    def _explaining(self) -> AbstractContextManager[None]:
        return explaining(self._spec, reached_before=self._reached)

    def _entry(self) -> Raw | None:
        with self._explaining():
            entry = self._read_entry()
        self._reached = True
        return entry

    def _holder(self, entry: Raw | None) -> Holder:
        return Holder(False, None) if entry is None else Holder(True, self._shape.pointer_of(entry))

    def _points_at(self, pointer: str | None) -> Landed:
        return lambda entry: self._holder(entry).pointer == pointer

    def _holds(self, table: Raw) -> Landed:
        return lambda entry: entry is not None and self._shape.same_table(entry, table)

    def _require(self, entry: Raw | None, expected: Landed) -> None:
        if not expected(entry):
            raise self._lost(entry)

    def _lost(self, entry: Raw | None) -> LostRaceError:
        exists, pointer = self._holder(entry)
        now = f"is now the Iceberg table at {pointer}" if pointer else "has changed" if exists else "is gone"
        return LostRaceError(f"The catalog entry of {self} {now}, so it was left as it is. Run the command again.")

    def _write(self, write: Callable[[], object], landed: Landed) -> None:
        """A write that fails may yet have happened, so the entry decides. A certain "no" is raised as it came."""
        try:
            write()
        except IceliftError:
            raise
        except Exception as error:
            with suppress(IceliftError):
                if landed(self._entry()):
                    return
            if self._is_certain(error):
                raise
            raise OutcomeUnknownError(
                f"The change to the catalog entry of {self} gave no clear answer ({detail_of(error)}). "
                "It may have happened. Run the command again."
            ) from error

    def _is_certain(self, error: Exception) -> bool:
        return cause_of(error) in (Cause.DENIED, Cause.REJECTED)


def batches(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
