"""Files and folders, behind one interface for every kind of storage."""

from icelift.storage.base import Entry, Storage
from icelift.storage.stores import Stores

__all__ = ["Entry", "Storage", "Stores"]
