"""Where a new table goes, and where its state does."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from itertools import chain, count, filterfalse

from icelift.catalogs.capabilities import capabilities_of, delegates_access
from icelift.catalogs.spec import CatalogSpec
from icelift.core.locations import as_spelled, contains, join
from icelift.storage import Storage

STATE_FOLDER = "_icelift"
OWNED = "_owned"  # in that: a mark for each source folder whose files a finalized table has taken over
WORKING_SUFFIX = "_icelift"  # of the name that a table has until it takes its source's


def folder_name(name: str) -> str:
    """The name itself where every reader's path parser takes it. No table's folder starts with _."""
    if re.fullmatch(r"[A-Za-z0-9][\w-]{0,127}", name, re.ASCII):
        return name
    slug = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:64]
    return f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("-")


def table_folder(spec: CatalogSpec | None, name: str) -> str:
    """A working name passes, and the folder stays. No Hive name has a hyphen, so no other table's default is this."""
    is_working = capabilities_of(spec).is_metastore and name.endswith(WORKING_SUFFIX)
    return folder_name(f"{name.removesuffix(WORKING_SUFFIX)}-iceberg" if is_working else name)


def namespace_folder(spec: CatalogSpec, warehouse: str, namespace: tuple[str, ...]) -> str:
    return join(warehouse, *map(folder_name, namespace)) + ("" if spec.kind == "sql" else ".db")


def declared_warehouse(spec: CatalogSpec) -> str | None:
    """A REST catalog's warehouse may instead be a name, a table bucket, or a place that only the catalog can write."""
    warehouse = as_spelled(spec.properties.get("warehouse", "")).rstrip("/")
    if spec.kind in ("rest", "s3tables"):
        is_folder = re.match(r"/|\w+://[^/]+/.", warehouse)
        return warehouse if is_folder and spec.kind == "rest" and not delegates_access(spec) else None
    return warehouse or None


def in_table_bucket(location: str, properties: Mapping[str, str]) -> bool:
    bucket = re.match(r"s3://([^/]+)", location)
    return bool(bucket and (bucket[1].endswith("--table-s3") or bucket[1] == properties.get("prefix")))


def occupant(
    storage: Storage, folder: str, *, strict: bool, unborn: Callable[[str], bool] = lambda _: False
) -> str | None:
    """A file that shows the folder to be another's. What an unfinished run of ours leaves does not count."""
    data, metadata = join(folder, "data"), join(folder, "metadata")
    used = (entry.path for entry in storage.walk(metadata) if entry.path.endswith(".metadata.json"))
    if (found := next(filterfalse(unborn, used), None)) or not strict:
        return found
    if storage.stat(folder):
        return folder
    others = storage.walk(folder, lambda below: below not in (data, metadata))
    return next((e.path for e in others if e.size and not (contains(data, e.path) or contains(metadata, e.path))), None)


def free_folder(storage: Storage, usual: str, *, strict: bool) -> str:
    """A table that was renamed, or dropped without a purge, still lives under its old name."""
    folders = chain([usual], (f"{usual}.{number}" for number in count(2)))
    return next(folder for folder in folders if not occupant(storage, folder, strict=strict))
