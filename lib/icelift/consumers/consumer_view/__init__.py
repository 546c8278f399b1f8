"""The view through which consumers read a table, and which is pointed from the old one to the new in one write."""

from icelift.consumers.consumer_view.definition import Dialect, Relation, ViewColumn
from icelift.consumers.consumer_view.replace_view import check_view, point_view, view_relation

__all__ = ["Dialect", "Relation", "ViewColumn", "check_view", "point_view", "view_relation"]
