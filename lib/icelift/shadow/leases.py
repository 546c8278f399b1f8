"""Keeping batches and changes of the system of record apart, without a lock that a killed process could leave behind.

Each side leaves a lease and then looks for the other's, so at least one sees the other. A lease that is not renewed
lapses. Its holder counts it as lapsed sooner than others do, which allows for clocks that differ a little.
"""

from __future__ import annotations

import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from icelift.core.errors import RetryableError
from icelift.core.locations import join
from icelift.core.units import format_duration
from icelift.state.model import who
from icelift.storage import Stores
from icelift.storage.records import DamagedRecordError, RecordFormat

LIFE_SECONDS = 60
OWN_LIFE_SECONDS = 40
RENEW_SECONDS = 10
POLL_SECONDS = 0.5


@with_config(ConfigDict(extra="ignore"))  # one with a later release's key is no less held
@dataclass(frozen=True)
class _Term:
    until: float
    by: str


_FORMAT = RecordFormat(_Term, "The lease", "Delete it.")


class Lease:
    """A file that says until when its holder is at work, renewed while the block runs."""

    def __init__(self, stores: Stores, folder: str) -> None:
        self._stores, self._path = stores, join(folder, f"{uuid.uuid4().hex}.json")
        self._renewed, self._has_lapsed, self._ended = time.time(), False, threading.Event()
        self._renewer = threading.Thread(target=self._keep, name="icelift-lease", daemon=True)

    def __enter__(self) -> Lease:
        self._renew()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()
        with suppress(OSError):  # it will lapse
            self._stores.delete([self._path])

    @property
    def path(self) -> str:
        return self._path

    @property
    def has_lapsed(self) -> bool:
        return self._has_lapsed or time.time() - self._renewed > OWN_LIFE_SECONDS

    def check(self) -> None:
        if self.has_lapsed:
            raise RetryableError(
                f"This run stood still, or could not renew {self._path}, so others may have gone on. Run it again."
            )

    def _renew(self) -> None:
        started = time.time()
        _FORMAT.write(self._stores, self._path, _Term(started + LIFE_SECONDS, who()))
        self._has_lapsed, self._renewed = self.has_lapsed, started

    def _keep(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(OSError):
                self._renew()


@contextmanager
def writing(stores: Stores, state_folder: str, patience: float) -> Iterator[Lease]:
    """Around a batch. It waits for a change of phase to end."""
    deadline = time.monotonic() + patience
    while True:
        with Lease(stores, _folder(state_folder, "writers")) as lease:
            if not _holders(stores, _folder(state_folder, "holds")):
                yield lease
                return
        _wait_for(
            stores,
            _folder(state_folder, "holds"),
            deadline,
            f"The phase was being changed for {format_duration(patience)}",
        )


@contextmanager
def holding_writers(stores: Stores, state_folder: str, patience: float) -> Iterator[Lease]:
    """Batches under way are finished, and new ones wait."""
    with Lease(stores, _folder(state_folder, "holds")) as lease:
        complaint = f"A batch was still being written after --max-pause {format_duration(patience)}"
        _wait_for(stores, _folder(state_folder, "writers"), time.monotonic() + patience, complaint)
        yield lease


def repairing(stores: Stores, state_folder: str) -> Lease:
    """Batches go on to the source, and leave their syncs to the repair, which would lose every race to them."""
    return Lease(stores, _folder(state_folder, "repairs"))


def is_being_repaired(stores: Stores, state_folder: str) -> bool:
    return bool(_holders(stores, _folder(state_folder, "repairs")))


@contextmanager
def changing_files(stores: Stores, state_folder: str, patience: float) -> Iterator[Lease]:
    """One at a time: two that each replaced the files they had listed would leave both's rows in a partition."""
    folder, deadline = _folder(state_folder, "turns"), time.monotonic() + patience
    while True:
        with Lease(stores, folder) as lease:
            if not _holders(stores, folder, but=lease):
                yield lease
                return
        time.sleep(random.uniform(0, POLL_SECONDS))  # both may have stepped back
        _wait_for(stores, folder, deadline, f"The source's files were being changed for {format_duration(patience)}")


def _folder(state_folder: str, kind: str) -> str:
    return join(state_folder, "shadow", kind)


def _wait_for(stores: Stores, folder: str, deadline: float, complaint: str) -> None:
    while holders := _holders(stores, folder):
        if time.monotonic() >= deadline:
            raise RetryableError(f"{complaint}, by {holders[0]}. Nothing was changed. Run it again.")
        time.sleep(POLL_SECONDS)


def _holders(stores: Stores, folder: str, but: Lease | None = None) -> list[str]:
    """Clears the leases that have lapsed."""
    storage, holders = stores.at(folder), []
    for path in [entry.path for entry in storage.walk(folder) if entry.path.endswith(".json")]:
        if but and path == but.path:
            continue
        with suppress(FileNotFoundError):
            if holder := _holder_in(storage.read(path), path):
                holders.append(holder)
            else:
                storage.delete([path])
    return holders


def _holder_in(content: bytes, path: str) -> str | None:
    with suppress(DamagedRecordError):  # a lease is written in one step, so a damaged one has no holder
        term = _FORMAT.decode(content, path)
        return term.by if term.until > time.time() else None
    return None
