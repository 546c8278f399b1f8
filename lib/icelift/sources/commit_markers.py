"""Which files a folder's writer has committed: by Databricks' markers, a Spark stream's log or Redshift's manifest."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.globs import exclude_flag
from icelift.core.limits import MAX_FOOTER_BYTES
from icelift.core.locations import join, parent
from icelift.formats.json_documents import MALFORMED, text_of
from icelift.formats.writer_signs import DATABRICKS_JOB, Marker, marker_of
from icelift.storage import Storage, Stores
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


_BATCH = re.compile(r"/(\d+)(\.compact)?$")
_VERSION = b"v1"


def committed_names(storage: Storage, root: str) -> frozenset[str] | None:
    """The base names of committed files, which are unique and survive a move of the folder; None without a log."""
    folder = join(root, "_spark_metadata")
    if not storage.is_folder(folder):
        return None
    batches = [(int(m[1]), bool(m[2]), e.path) for e in storage.walk(folder) if (m := _BATCH.search(e.path))]
    newest_compaction = max((number for number, compact, _ in batches if compact), default=0)
    needed = [(number, path) for number, _, path in batches if number >= newest_compaction]
    for expected, number in enumerate(sorted({number for number, _ in needed}), newest_compaction):
        if number != expected:
            raise _unknown(join(folder, str(expected)), "is missing")
    return frozenset(name for _, path in needed for name in _names(storage, path))


def _names(storage: Storage, path: str) -> list[str]:
    try:
        version, *entries = storage.read(path).splitlines()
        if version != _VERSION:
            raise ValueError("an unknown version")
        return [unquote(text_of(json.loads(entry)["path"])).rpartition("/")[2] for entry in entries]
    except MALFORMED as error:
        raise _unknown(path, "is damaged") from error


def _unknown(path: str, complaint: str) -> RefusedError:
    message = f"{path} {complaint}, so the committed files are unknown. Restore it from a backup."
    return RefusedError.because(fault(Code.DAMAGED_FILE, message, file=path))


_START = re.compile(rb'\s*\{\s*"entries"\s*:\s*\[')
_PART = r"\d{4}_part_\d+(\.\w+)*"


def manifest_urls(storage: Storage, path: str) -> list[str] | None:
    """None for a file that only has such a name."""
    if not _START.match(storage.read(path, 0, 256)):
        return None
    try:
        return [str(entry["url"]) for entry in json.loads(storage.read(path, 0, MAX_FOOTER_BYTES))["entries"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def check_no_leftovers(manifests: Mapping[str, list[str]], paths: Iterable[str]) -> None:
    """ALLOWOVERWRITE keeps the further parts of an earlier, larger unload. COPY skips those, and Athena reads them."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        by_folder.setdefault(parent(path), []).append(path)
    for manifest, urls in manifests.items():
        top, _, name = manifest.rpartition("/")
        part = re.compile(re.escape(name.removesuffix("manifest")) + _PART)
        listed = {_moved(url, top) for url in urls}
        for path in (path for folder in sorted(set(map(parent, listed))) for path in by_folder.get(folder, ())):
            if path not in listed and part.fullmatch(path.rpartition("/")[2]):
                message = (
                    f"Redshift's {manifest} lists the files beside {path} but not that one, so it may be left from "
                    f"an earlier UNLOAD. To leave it out, pass {exclude_flag(path)}. To take every file, pass "
                    f"{exclude_flag(manifest)}."
                )
                raise RefusedError.because(fault(Code.UNCOMMITTED_FILE, message, file=path))


def _moved(url: str, top: str) -> str:
    """Where the file is now. The folder may have been copied, with its partition folders."""
    *folders, name = url.split("/")
    below = [name]
    while folders and "=" in folders[-1] and not top.endswith(f"/{folders[-1]}"):
        below.insert(0, folders.pop())
    return "/".join((top, *below))
