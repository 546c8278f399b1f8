"""The files that a writer's markers disown: those of Databricks jobs that died or were overwritten."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.globs import exclude_flag
from icelift.core.limits import MAX_FOOTER_BYTES
from icelift.core.locations import parent
from icelift.formats.writer_signs import DATABRICKS_JOB, Marker, marker_of
from icelift.storage import Stores
from icelift.storage.parallel import for_each


@dataclass
class _Folder:
    """What the markers of one folder say. They speak of no other."""

    started: set[str] = field(default_factory=set)
    added: dict[str, frozenset[str]] = field(default_factory=dict)  # by the job that committed them
    removed: set[str] = field(default_factory=set)

    def disowns(self, name: str) -> bool:
        """Databricks' VACUUM deletes old markers, so a file whose job has none counts."""
        job = found[1] if (found := DATABRICKS_JOB.search(name)) else ""
        return name in self.removed or (name not in self.added[job] if job in self.added else job in self.started)


def uncommitted(stores: Stores, markers: Sequence[str], paths: Iterable[str]) -> Iterator[str]:
    folders: dict[str, _Folder] = defaultdict(_Folder)
    commits = [path for path in markers if marker_of(_name(path)) is Marker.JOB_COMMITTED]
    for path, (added, removed) in zip(commits, for_each(partial(_read_commit, stores), commits), strict=True):
        folders[parent(path)].added[path.rpartition("_")[2]] = added
        folders[parent(path)].removed |= removed
    for path in set(markers) - set(commits):
        folders[parent(path)].started.add(path.rpartition("_")[2])
    return (path for path in paths if parent(path) in folders and folders[parent(path)].disowns(_name(path)))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _read_commit(stores: Stores, path: str) -> tuple[frozenset[str], frozenset[str]]:
    try:
        commit = json.loads(stores.at(path).read(path, 0, MAX_FOOTER_BYTES))
        return frozenset(map(_name, commit["added"])), frozenset(map(_name, commit["removed"]))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        message = (
            f"{path} is not a whole Databricks commit marker, so it is unknown which files beside it count. Wait for "
            f"its job, or restore it. To take that job as failed, pass {exclude_flag(path)}."
        )
        raise RefusedError.because(fault(Code.DAMAGED_FILE, message, file=path)) from error
