"""The log that Structured Streaming's file sink keeps. Files that it does not name are failed attempts."""

from __future__ import annotations

import json
import re
from urllib.parse import unquote

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.locations import join
from icelift.storage import Storage

_BATCH = re.compile(r"/(\d+)(\.compact)?$")


def committed_names(storage: Storage, root: str) -> frozenset[str] | None:
    """The base names of committed files, which are unique and survive a move of the folder; None without a log."""
    folder = join(root, "_spark_metadata")
    if not storage.is_folder(folder):
        return None
    batches = [(int(m[1]), bool(m[2]), e.path) for e in storage.walk(folder) if (m := _BATCH.search(e.path))]
    newest_compaction = max((number for number, compact, _ in batches if compact), default=0)
    names: set[str] = set()
    for number, _, path in batches:
        if number >= newest_compaction:
            try:
                entries = map(json.loads, storage.read(path).splitlines()[1:])
                names.update(unquote(entry["path"]).rpartition("/")[2] for entry in entries)
            except (ValueError, KeyError, TypeError) as error:
                message = f"{path} is damaged, so the committed files are unknown. Restore it from a backup."
                raise RefusedError.because(fault(Code.DAMAGED_FILE, message, file=path)) from error
    return frozenset(names)
