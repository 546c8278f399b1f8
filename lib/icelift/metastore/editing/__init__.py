"""Small edits to a catalog that are worked out anew from what it holds, so that each can be repeated."""

from icelift.metastore.editing.editor import Editor, editor_of
from icelift.metastore.editing.retry import Write, settle

__all__ = ["Editor", "Write", "editor_of", "settle"]
