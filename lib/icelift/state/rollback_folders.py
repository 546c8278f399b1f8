"""The new folders that a rollback writes to. It never writes among files that the Iceberg table may borrow."""

from __future__ import annotations

import re
import uuid
from collections.abc import Sequence

from icelift.core.errors import UsageError
from icelift.core.locations import contains, join, resolve

STAGING = "_icelift_staging"  # in the source's folder, where readers skip it and a move is cheap
WRITTEN_BACK = "icelift-revert-"  # starts the names of files that a shadow revert puts among a raw source's own
_NAME = re.compile(r"icelift-rollback-[0-9a-f]{12}(/|$)")


def new_folder(root: str, location: str | None, taken: Sequence[str]) -> str:
    """Beside the source's folder, or in `location`. Each attempt has its own."""
    name = f"icelift-rollback-{uuid.uuid4().hex[:12]}"
    if location is None and "/" not in root.partition("://")[2 if "://" in root else 0]:
        raise UsageError(f"{root} is a whole bucket, so there is no place beside it. Give a folder with --location.")
    folder = join(resolve(location), name) if location else f"{root}-{name}"
    if inside := next((other for other in taken if contains(other, folder)), None):
        raise UsageError(f"{folder} would be inside {inside}. Give a --location apart from the source and the table.")
    return folder


def is_written_back(location: str) -> bool:
    return bool(_NAME.search(location))
