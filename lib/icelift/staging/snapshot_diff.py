"""The files that came and went between two snapshots, which can then be applied to a third."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pyiceberg.manifest import DataFile, DataFileContent, ManifestFile
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.live_files import live_count
from icelift.catalogs.manifest_entries import entries_of
from icelift.core.locations import canonical
from icelift.core.values import encode_value
from icelift.storage import Stores


class Placed(NamedTuple):
    spec_id: int
    file: DataFile

    @property
    def path(self) -> str:
        return canonical(self.file.file_path)

    @property
    def partition(self) -> tuple[str | None, ...]:
        """As text, in which a NaN equals itself."""
        return tuple(encode_value(self.file.partition[index]) for index in range(len(self.file.partition)))


@dataclass(frozen=True)
class Change:
    added: tuple[Placed, ...] = ()
    removed: tuple[Placed, ...] = ()  # data files only: a delete file that has lost its data does no harm

    def __bool__(self) -> bool:
        return bool(self.added or self.removed)

    @property
    def adds_deletes(self) -> bool:
        return any(placed.file.content != DataFileContent.DATA for placed in self.added)

    def meets(self, other: Change) -> bool:
        """Whether the two may touch one partition. Across specs there is no telling."""
        ours, theirs = ({(p.spec_id, p.partition) for p in (*one.added, *one.removed)} for one in (self, other))
        return bool(ours and theirs and (ours & theirs or len({spec_id for spec_id, _ in ours | theirs}) > 1))


def change_between(stores: Stores, before: Snapshot | None, after: Snapshot | None) -> Change:
    """Reads only the manifests that the two do not share."""
    io = stores.file_io()
    old, new = (
        {m.manifest_path: m for m in (snapshot.manifests(io) if snapshot else ()) if live_count(m)}
        for snapshot in (before, after)
    )

    def files(manifests: dict[str, ManifestFile], others: dict[str, ManifestFile]) -> dict[str, Placed]:
        own = (manifest for path, manifest in manifests.items() if path not in others)
        placed = (Placed(m.partition_spec_id, entry.data_file) for m in own for entry in entries_of(m, io))
        return {one.path: one for one in placed}

    went, came = files(old, new), files(new, old)
    return Change(
        tuple(placed for path, placed in came.items() if path not in went),
        tuple(p for path, p in went.items() if path not in came and p.file.content == DataFileContent.DATA),
    )
