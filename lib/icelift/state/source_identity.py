"""Sources and files by what they are, since a link or a mount gives one of them two names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.inventory import rows_of, table_of
from icelift.core.locations import as_known, join, parent
from icelift.state.model import State, TrackedSource

_ALIASES = pa.schema([("path", pa.string()), ("twin", pa.string())])


def recorded_name(state: State | None, source: str) -> str:
    """The name under which the table has migrated this source, if it has."""
    if state is None or state.tracked_source(source):
        return source
    return next((tracked.source for tracked in state.sources if as_known(source, tracked.source) != source), source)


def find_tracked(state: State, source: str) -> TrackedSource | None:
    return state.tracked_source(recorded_name(state, source))


def aliases(files: pa.Table, known: pa.Table) -> pa.Table:
    """Each of `files` that is one of `known`, its `twin`, by another path."""
    known = known.filter(pc.is_in(known["size"], value_set=files["size"].combine_chunks()))
    twins = {inode: path for path, inode in _inodes(known)}
    found = ((path, twins.get(inode, path)) for path, inode in _inodes(files)) if twins else ()
    return table_of(((path, twin) for path, twin in found if path != twin), _ALIASES)


def _inodes(files: pa.Table) -> Iterator[tuple[str, tuple[int, int]]]:
    for (path,) in rows_of(_local(files), "path"):
        with suppress(OSError):
            if (status := os.stat(path)).st_ino:  # some mounts number no files
                yield path, (status.st_dev, status.st_ino)


def _local(files: pa.Table) -> pa.Table:
    return files.filter(pc.starts_with(files["path"], "/"))


def folders_of(paths: pa.ChunkedArray) -> list[str]:
    return sorted(pc.replace_substring_regex(paths, "/[^/]*$", "").unique().to_pylist())


def real_folders(paths: pa.ChunkedArray) -> list[str]:
    """Where the files lie, by their paths and behind any links."""
    local = _local(pa.table({"path": paths}))["path"]
    return sorted({*folders_of(paths), *map(parent, _real_paths(local.to_pylist()))})


def not_needed_for(files: pa.Table, needed: pa.ChunkedArray) -> pa.Table:
    """Those of `files` that can be deleted while every one of `needed` stays readable."""
    if not _local(files).num_rows:
        return files
    kept, real = set(_real_paths(_local(pa.table({"path": needed}))["path"].to_pylist())), cache(os.path.realpath)
    entries = (join(real(parent(path)), os.path.basename(path)) for (path,) in rows_of(files, "path"))
    return files.filter(pa.array([entry not in kept for entry in entries], pa.bool_()))


def _real_paths(paths: Iterable[str]) -> Iterator[str]:
    """A link's own place, and then that of what it leads to."""
    real = cache(os.path.realpath)
    for path in paths:
        yield join(real(parent(path)), os.path.basename(path))
        if os.path.islink(path):
            yield os.path.realpath(path)
