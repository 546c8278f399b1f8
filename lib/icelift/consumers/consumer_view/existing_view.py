"""What a catalog holds under a view's name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from icelift.consumers.consumer_view.definition import Definition
from icelift.metastore.editing import Write

ELSEWHERE = "Put the view in a Hive metastore, in Glue, or in a REST catalog that serves views."


class Found(NamedTuple):
    holder: str | None  # "table" or "view"
    parameters: Mapping[str, str]
    write_for: Callable[[Definition], Write | None]  # None if the view is so already
