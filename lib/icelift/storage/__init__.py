"""Files and folders, behind one interface for every kind of storage."""

from icelift.storage.base import ArchivedError, Entry, Storage
from icelift.storage.stores import Stores

__all__ = ["ArchivedError", "Entry", "Storage", "Stores"]
