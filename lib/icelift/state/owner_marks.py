"""Marks on the source folders whose files a finalized table has taken over.

Searching every catalog is too slow for each migration, so a mark tells later ones when they must. A mark's name is the
record: a digest of the folder. It holds the folder's path only so that a link can be followed.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from icelift.catalogs.folders import OWNED, STATE_FOLDER, declared_warehouse
from icelift.catalogs.target import Target
from icelift.core.errors import IceliftError
from icelift.core.locations import canonical, join, parent, resolve
from icelift.state.context import Context


@dataclass(frozen=True)
class OwnerMarks:
    """The marks that a run could see."""

    digests: frozenset[str] = frozenset()

    def cover(self, folder: str) -> bool:
        """Whether the folder, or one above it, is marked."""
        while folder and _digest(folder) not in self.digests:
            folder = parent(folder)
        return bool(folder)


def leave_mark(context: Context, target: Target, folder: str) -> None:
    mark = join(target.state_root, OWNED, _digest(folder))
    context.stores.at(mark).write(mark, folder.encode())


def read_marks(context: Context, target: Target) -> OwnerMarks:
    """Those of every catalog's state, as far as this run may look."""
    digests: set[str] = set()
    for root in _state_roots(context, target):
        with suppress(IceliftError, OSError):
            digests.update(_digests_in(context, join(root, OWNED)))
    return OwnerMarks(frozenset(digests))


def _state_roots(context: Context, target: Target) -> list[str]:
    config = context.config
    warehouses = [config.warehouse]
    for name in config.catalog_names:
        with suppress(IceliftError):
            if (spec := config.catalog_named(name)) and (warehouse := declared_warehouse(spec)):
                warehouses.append(warehouse)
    roots = {join(canonical(warehouse), STATE_FOLDER) for warehouse in warehouses}
    with suppress(IceliftError):  # a plan needs no state folder
        roots.add(target.state_root)
    return sorted(roots)


def _digests_in(context: Context, folder: str) -> Iterator[str]:
    storage = context.stores.at(folder)
    for entry in storage.walk(folder):
        yield entry.path.rpartition("/")[2]
        with suppress(OSError, ValueError):  # a damaged mark still counts by its name, and must not hide the others
            if folder.startswith("/") and (marked := storage.read(entry.path).decode()).startswith("/"):
                yield _digest(resolve(marked))  # it may have moved since, and left a link


def _digest(folder: str) -> str:
    return hashlib.sha256(folder.encode()).hexdigest()[:32]
