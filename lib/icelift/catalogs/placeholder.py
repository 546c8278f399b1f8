"""Where a new table starts, and the empty table that may hold its place until the first commit."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.sorting import SortOrder

PENDING = "icelift-pending"
Shape = tuple[Schema, PartitionSpec, SortOrder]
Creator = Callable[[Shape, Mapping[str, str]], None]  # makes an empty table with these properties


@dataclass(frozen=True)
class Start:
    """Where a new table's files go, and what its first commit must keep to."""

    location: str
    table_uuid: uuid.UUID | None  # the creating commit must assign this one, where it is given
    grants: dict[str, str] = field(repr=False)
    table: Table | None = field(default=None, repr=False)  # a placeholder, which the first commit must build on


def is_placeholder(table: Table) -> bool:
    return PENDING in table.metadata.properties and not table.metadata.snapshots
