"""Which partition a folder belongs to, however the table says so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

from icelift.core.columns import Column, fold
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.globs import exclude_flag
from icelift.core.inventory import FolderValues
from icelift.core.locations import contains, parent
from icelift.core.partition_filter import Condition, matches, may_match
from icelift.metastore.table import Descriptor, Partition
from icelift.sources.folder_values import NULL_FOLDER, is_hidden, parse_folder_name
from icelift.sources.hive.locations import Places


class Slot(NamedTuple):
    """A partition, or the whole of a table that has no keys."""

    location: str
    values: FolderValues
    descriptor: Descriptor
    wanted: bool  # by the partition filter


class PartitionLayout(Protocol):
    """Locations are resolved. The threads of a walk call `may_hold_wanted` and `names`."""

    @property
    def tops(self) -> Sequence[str]:
        """The folders to walk. None lies in another."""

    @property
    def stray_advice(self) -> str:
        """What the user can do about files that have no slot."""

    def slot_of(self, path: str) -> Slot | None: ...

    def is_superseded(self, path: str) -> bool:
        """For a file with no slot: whether its folders name a partition that the table has somewhere else."""

    def may_hold_wanted(self, folder: str) -> bool: ...

    def names(self, folder: str) -> bool:
        """Whether the table itself names this folder, so that a leading _ or dot does not hide it."""


def show(values: FolderValues) -> str:
    return "/".join(f"{key}={'null' if text is None else text}" for key, text in values.items())


def null_or(text: str) -> str | None:
    return None if text == NULL_FOLDER else text


class RegisteredPartitions:
    """Each partition is where the catalog says, whatever its folder is called."""

    stray_advice = (
        "Hive does not read them either. To include them, register their folders with MSCK REPAIR TABLE "
        "or ALTER TABLE ... ADD PARTITION, and run this again."
    )

    def __init__(self, root: str, slots: Iterable[Slot], conditions: Sequence[Condition]) -> None:
        self._root, self._conditions = root, conditions
        self._slots: dict[str, list[Slot]] = {}
        for slot in slots:
            self._slots.setdefault(slot.location, []).append(slot)
        self.wanted = [slot for slots in self._slots.values() for slot in slots if slot.wanted]
        self._wanted = {slot.location for slot in self.wanted}
        self._on_the_way = {above for location in self._wanted for above in _upwards(location)}
        walked = {root, *self._wanted}
        self.tops = sorted(top for top in walked if walked.isdisjoint(_upwards(parent(top))))
        self._last: tuple[str, list[Slot]] = ("", [])
        self._is_registered = lru_cache(maxsize=256)(self._names_a_partition)

    @cached_property
    def _partitions(self) -> set[frozenset[tuple[str, str | None]]]:
        return {frozenset(slot.values.items()) for slots in self._slots.values() for slot in slots}

    def is_superseded(self, path: str) -> bool:
        return self._is_registered(parent(path))

    def _names_a_partition(self, folder: str) -> bool:
        try:
            return frozenset(_folder_values(self._root, folder).items()) in self._partitions
        except RefusedError:
            return False

    def slot_of(self, path: str) -> Slot | None:
        folder, claims = self._last  # files come a folder at a time
        if folder != parent(path):
            claims = list(self._claims(parent(path)))
            self._last = parent(path), claims
        claims = self._slots.get(path, []) + claims  # a location can be one file
        if len(claims) > 1 and any(slot.wanted for slot in claims):
            message = (
                f"{path} lies in the locations of both partition {show(claims[0].values)} and partition "
                f"{show(claims[1].values)}, so its rows would count twice. Drop one, or give it a folder of its own."
            )
            raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message, file=path))
        return claims[0] if claims else None

    def _claims(self, folder: str) -> Iterator[Slot]:
        for above in _upwards(folder):
            yield from self._slots.get(above, ())
            if is_hidden(above.rpartition("/")[2], folder=True):
                return  # from any partition further up

    def may_hold_wanted(self, folder: str) -> bool:
        if folder in self._on_the_way or not self._wanted.isdisjoint(_upwards(folder)):
            return True
        try:  # an unregistered folder that the filter would take is worth a warning
            return folder not in self._slots and may_match(self._conditions, _folder_values(self._root, folder))
        except (UsageError, RefusedError):
            return True

    def names(self, folder: str) -> bool:
        return folder in self._on_the_way


def registered_slots(
    partitions: Iterable[Partition],
    keys: Sequence[Column],
    places: Places,
    conditions: Sequence[Condition],
    source: str,
) -> Iterator[Slot]:
    names = [key.key for key in keys]
    for texts, location, descriptor in partitions:
        if len(texts) != len(names):
            message = (
                f"{source} has the keys ({', '.join(names)}), but a partition with the values ({', '.join(texts)}). "
                "Drop that partition, and add it again."
            )
            raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))
        values = dict(zip(names, map(null_or, texts), strict=True))
        wanted = matches(conditions, values)
        try:
            yield Slot(places.locate(location, f"Partition {show(values)} of {source}"), values, descriptor, wanted)
        except RefusedError:
            if wanted:
                raise


class DiscoveredPartitions:
    """Partitions are the `key=value` folders, as in a Spark table whose partitions the catalog does not track."""

    stray_advice = "To include them, move them below a key=value folder for each partition column."

    def __init__(
        self, root: str, keys: Sequence[Column], descriptor: Descriptor, conditions: Sequence[Condition]
    ) -> None:
        self._root, self._descriptor, self._conditions = root, descriptor, conditions
        self._keys = [key.key for key in keys]
        self._slot_at = lru_cache(maxsize=256)(self._find_slot)
        self.tops = (root,)

    def slot_of(self, path: str) -> Slot | None:
        return self._slot_at(parent(path))

    def is_superseded(self, path: str) -> bool:
        return False

    def may_hold_wanted(self, folder: str) -> bool:
        return may_match(self._conditions, self._values(folder))

    def names(self, folder: str) -> bool:
        return False

    def _find_slot(self, folder: str) -> Slot | None:
        values = self._values(folder)
        if len(values) < len(self._keys):
            return None
        while self._values(parent(folder)) == values:
            folder = parent(folder)
        return Slot(folder, values, self._descriptor, matches(self._conditions, values))

    def _values(self, folder: str) -> FolderValues:
        found = _folder_values(self._root, folder)
        return {key: found[key] for key in self._keys if key in found}


def _upwards(location: str) -> Iterator[str]:
    """The location, then each folder above it."""
    while location and not location.endswith("/"):
        yield location
        location = parent(location)


def _folder_values(root: str, folder: str) -> FolderValues:
    values: dict[str, str | None] = {}
    names = folder[len(root) :].split("/") if contains(root, folder) else []
    for name, text in filter(None, map(parse_folder_name, names)):
        if values.setdefault(fold(name), text) != text:
            message = f"{folder} gives {name!r} two values. Rename one, or pass {exclude_flag(folder)}."
            raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message, file=folder, column=name))
    return values
