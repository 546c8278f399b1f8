"""The other tables that use a table's folders, and so would lose files once it collects its garbage."""

from icelift.switching.neighbours.search import find_neighbours
from icelift.switching.neighbours.tables import folder_searched

__all__ = ["find_neighbours", "folder_searched"]
