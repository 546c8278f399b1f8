"""Delta tables, listed from their log at one pinned version. The data folder is never listed: it holds dead files."""

from icelift.sources.delta.listing import list_delta
from icelift.sources.delta.log_folder import is_delta
from icelift.sources.delta.replay import read_snapshot
from icelift.sources.delta.snapshot import Protocol, Snapshot

__all__ = ["Protocol", "Snapshot", "is_delta", "list_delta", "read_snapshot"]
