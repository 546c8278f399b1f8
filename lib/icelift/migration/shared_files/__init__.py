"""The other tables that use a table's folders, and so would lose files once it collects its garbage."""

from icelift.migration.shared_files.folders import Folders, Use
from icelift.migration.shared_files.iceberg_use import IcebergSearch
from icelift.migration.shared_files.search import find_neighbours
from icelift.migration.shared_files.tables import folder_searched

__all__ = ["Folders", "IcebergSearch", "Use", "find_neighbours", "folder_searched"]
