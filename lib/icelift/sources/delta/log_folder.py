"""The files in `_delta_log`, and which of them rebuild a version.

The folder is listed whole, so `_last_checkpoint`, a hint that may be stale or wrong, is never read.
Compaction files only repeat commits, so they are not read either.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from icelift.core.errors import IceliftError, UsageError
from icelift.core.locations import join
from icelift.sources.delta.actions import damaged
from icelift.storage import Entry, Stores

LOG_FOLDER = "_delta_log"
_COMMIT = re.compile(r"([0-9]{20})\.json")
_CHECKSUM = re.compile(r"([0-9]{20})\.crc")
_COMPACTION = re.compile(r"[0-9]{20}\.([0-9]{20})\.compacted\.json")
_WHOLE_CHECKPOINT = re.compile(r"([0-9]{20})\.checkpoint\.(?:parquet|[^.]+\.(?:json|parquet))")
_CHECKPOINT_PART = re.compile(r"([0-9]{20})\.checkpoint\.([0-9]{10})\.([0-9]{10})\.parquet")


@dataclass(frozen=True)
class Checkpoint:
    """The files of one checkpoint."""

    version: int
    parts: tuple[Entry, ...]


@dataclass(frozen=True)
class Segment:
    """One way to rebuild a version: a checkpoint, unless it starts from nothing, and the commits after it."""

    checkpoint: Checkpoint | None
    commits: tuple[Entry, ...]


@dataclass(frozen=True)
class LogFolder:
    """What `_delta_log` holds."""

    root: str
    latest: int  # the newest version that any file proves was committed
    commits: Mapping[int, Entry]
    checkpoints: tuple[Checkpoint, ...]  # the complete ones, newest first
    checksums: Mapping[int, Entry]

    def segments(self, version: int) -> Iterable[Segment]:
        """Every way to rebuild the version, shortest first."""
        missing = self._last_missing(version)
        for checkpoint in self.checkpoints:
            if missing <= checkpoint.version <= version:
                yield Segment(checkpoint, self._commits(checkpoint.version + 1, version))
        if missing < 0 <= version:
            yield Segment(None, self._commits(0, version))

    def why_not(self, version: int) -> IceliftError:
        """The error for a version that has no segment. Below a checkpoint, missing commits are mere cleanup."""
        cleaned_up = any(checkpoint.version > version for checkpoint in self.checkpoints)
        if (cleaned_up or not 0 <= version <= self.latest) and (spans := self._available()):
            listed = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in spans)
            state = "can no longer rebuild" if 0 <= version <= self.latest else "has no"
            return UsageError(f"--source-version: the log of {self.root} {state} version {version}. It has {listed}.")
        missing = self._last_missing(min(max(version, 0), self.latest))
        path = join(self.root, LOG_FOLDER, f"{missing:020}.json")
        return damaged(path, "is missing, and no complete checkpoint stands in for it")

    def _commits(self, first: int, last: int) -> tuple[Entry, ...]:
        return tuple(self.commits[version] for version in range(first, last + 1))

    def _last_missing(self, version: int) -> int:
        while version in self.commits:
            version -= 1
        return version

    def _available(self) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        checkpointed = {checkpoint.version for checkpoint in self.checkpoints}
        for version in sorted(checkpointed | set(self.commits)):
            if spans and spans[-1][1] == version - 1:
                spans[-1] = (spans[-1][0], version)
            elif version == 0 or version in checkpointed:
                spans.append((version, version))
        return spans


def is_delta(stores: Stores, root: str) -> bool:
    return stores.at(root).is_folder(join(root, LOG_FOLDER))


def list_log(stores: Stores, root: str) -> LogFolder:
    if not is_delta(stores, root):
        raise UsageError(f"{root} is not a Delta table: it has no {LOG_FOLDER} folder. Check the path.")
    return _sort_out(root, stores.at(root).walk(join(root, LOG_FOLDER), lambda _: False))


def _sort_out(root: str, entries: Iterable[Entry]) -> LogFolder:
    commits: dict[int, Entry] = {}
    checksums: dict[int, Entry] = {}
    checkpoints: list[Checkpoint] = []
    parts: dict[tuple[int, int], dict[int, Entry]] = defaultdict(dict)
    latest = -1
    for entry in entries:
        name = entry.path.rpartition("/")[2]
        if match := _COMMIT.fullmatch(name):
            commits[int(match[1])] = entry
        elif match := _CHECKPOINT_PART.fullmatch(name):
            parts[int(match[1]), int(match[3])][int(match[2])] = entry
        elif match := _WHOLE_CHECKPOINT.fullmatch(name):
            checkpoints.append(Checkpoint(int(match[1]), (entry,)))
        elif match := _CHECKSUM.fullmatch(name):
            checksums[int(match[1])] = entry
            continue  # often left behind by those who undo a commit by deleting it
        elif not (match := _COMPACTION.fullmatch(name)):
            continue
        latest = max(latest, int(match[1]))
    for (version, count), found in parts.items():
        if len(found) == count and all(1 <= number <= count for number in found):
            checkpoints.append(Checkpoint(version, tuple(found[number] for number in sorted(found))))
    if latest < 0:
        raise damaged(join(root, LOG_FOLDER), "holds no commit, so the table's live files are unknown")
    checkpoints.sort(key=lambda checkpoint: (-checkpoint.version, checkpoint.parts[0].path))
    return LogFolder(root, latest, commits, tuple(checkpoints), checksums)
