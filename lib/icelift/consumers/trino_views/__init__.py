"""The Trino and Athena views that read a table, kept to their types and answers when it becomes an Iceberg table.

Where a view names the table, it gets a subquery that gives the table's old types. So its filters keep their meaning
too, and the views above it need no change.
"""

from icelift.consumers.trino_views.references import UnsupportedViewError
from icelift.consumers.trino_views.saved_view import SavedView, put_back, recreate, rewritten
from icelift.consumers.trino_views.search import affected, readers_of

__all__ = ["SavedView", "UnsupportedViewError", "affected", "put_back", "readers_of", "recreate", "rewritten"]
