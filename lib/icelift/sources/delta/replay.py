"""Reading a log: the newest sound checkpoint, then the commits after it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from icelift.core.errors import RefusedError, RetryableError
from icelift.core.file_tables import total
from icelift.core.findings import Code, fault
from icelift.core.locations import join, scheme_of
from icelift.core.progress import Progress, Silent
from icelift.core.units import counted
from icelift.formats.json_documents import MALFORMED
from icelift.sources.delta.actions import Actions, DamagedLogError, TableAction, damaged, fields_of
from icelift.sources.delta.log_files import read_json_actions, read_parquet_actions
from icelift.sources.delta.log_folder import LOG_FOLDER, Checkpoint, LogFolder, list_log
from icelift.sources.delta.paths import locate
from icelift.sources.delta.snapshot import Snapshot, snapshot_of
from icelift.storage import Entry, Stores

_REMOTE_THREADS = 8
_Item = TypeVar("_Item")


def read_snapshot(stores: Stores, root: str, version: int | None) -> Snapshot:
    """The table at `version`, or at its latest."""
    return Replay(stores, root, Silent(), row_counts=True).snapshot(version)


@dataclass(frozen=True)
class Replay:
    """Rebuilds a version from a checkpoint and the commits after it."""

    stores: Stores
    root: str
    progress: Progress
    row_counts: bool  # without them a checkpoint's statistics, most of its bytes, stay unread

    def snapshot(self, version: int | None) -> Snapshot:
        try:
            log = list_log(self.stores, self.root)
            version = log.latest if version is None else version
            snapshot = snapshot_of(self.root, version, self._actions(log, version))
            if version in log.checksums:
                self._check_totals(snapshot, log.checksums[version])
        except FileNotFoundError as error:
            message = f"A file of the log of {self.root} was removed while it was read. Run the command again."
            raise RetryableError(message) from error
        except ConnectionError as error:
            raise RetryableError(
                f"Cannot read the log of {self.root}: {error.strerror or error}. Run the command again."
            ) from error
        except OSError as error:
            place = str(error.filename or join(self.root, LOG_FOLDER))
            message = f"Cannot read {place}: {error.strerror or error}. Mend that, then run this again."
            raise RefusedError.because(fault(Code.UNREADABLE_FILE, message, file=place)) from error
        return snapshot

    def _actions(self, log: LogFolder, version: int) -> Actions:
        first_damage: DamagedLogError | None = None
        for segment in log.segments(version):
            try:
                actions = self._checkpoint(segment.checkpoint) if segment.checkpoint else Actions()
            except DamagedLogError as error:  # a checkpoint only repeats the commits, which may still be there
                first_damage = first_damage or error
                continue
            for done, commit in enumerate(self._each(self._file, segment.commits), 1):
                actions.extend(commit)
                self.progress.advance(done, len(segment.commits))
            return actions
        raise first_damage or log.why_not(version)

    def _checkpoint(self, checkpoint: Checkpoint) -> Actions:
        actions, path = Actions(), checkpoint.parts[0].path
        for part in self._each(self._file, checkpoint.parts):
            actions.extend(part)
        if not (actions.of_kind("protocol") and actions.of_kind("metaData")):
            raise damaged(path, "lacks the table's protocol or its metadata")
        versions = [mark.fields.get("version") for mark in actions.of_kind("checkpointMetadata")]
        if (versions or path.endswith(".json")) and versions != [checkpoint.version]:
            raise damaged(path, f"does not say that it is the checkpoint of version {checkpoint.version}")
        for sidecar in self._each(self._sidecar, actions.of_kind("sidecar")):
            actions.files += sidecar.files
        _check_file_count(actions)
        return actions

    def _file(self, entry: Entry) -> Actions:
        storage = self.stores.at(entry.path)
        if entry.path.endswith(".json"):
            return read_json_actions(storage, self.root, entry)
        return read_parquet_actions(storage, self.root, entry.path, row_counts=self.row_counts)

    def _sidecar(self, action: TableAction) -> Actions:
        # Sidecars always lie in the table's own log, so the name alone finds one even after the table has moved.
        with fields_of(action) as fields:
            path = locate(join(self.root, LOG_FOLDER, "_sidecars"), fields["path"].rpartition("/")[2])
        try:
            return read_parquet_actions(self.stores.at(path), self.root, path, row_counts=self.row_counts)
        except FileNotFoundError as error:
            raise damaged(path, f"is missing, and the checkpoint {action.file} needs it") from error

    def _each(self, read: Callable[[_Item], Actions], items: Sequence[_Item]) -> Iterator[Actions]:
        """In order. Threads hide a remote store's latency; on local disk they would only contend."""
        if scheme_of(self.root) == "file":
            yield from map(read, items)
            return
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            yield from pool.map(read, items)

    def _check_totals(self, snapshot: Snapshot, checksum: Entry) -> None:
        """The writer's own totals are all that can show a commit that was cut off at the end of a line."""
        try:
            stated = json.loads(self.stores.at(checksum.path).read(checksum.path))
            files, size = int(stated["numFiles"]), int(stated["tableSizeBytes"])
        except (*MALFORMED, FileNotFoundError):  # the file is optional
            return
        found_files, found_size = snapshot.files.num_rows, total(snapshot.files, "size")
        if (files, size) != (found_files, found_size):
            raise damaged(
                checksum.path,
                f"says that the table has {counted(files, 'file')} of {size:,} bytes, "
                f"but the log gives {counted(found_files, 'file')} of {found_size:,} bytes",
            )


def _check_file_count(checkpoint: Actions) -> None:
    """A v2 checkpoint may count its files, which shows if it has lost a line."""
    found = sum(batch.num_rows - batch["size"].null_count for batch in checkpoint.files)
    for mark in checkpoint.of_kind("checkpointMetadata"):
        with fields_of(mark) as fields:
            stated = int(dict(fields.get("tags") or ()).get("numOfAddFiles", found))
        if stated != found:
            raise damaged(mark.file, f"counts {counted(stated, 'file')}, but lists {found:,}")
