"""What a view selects, from where, and the mark that says so."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from itertools import count, takewhile
from typing import Literal, NamedTuple

from icelift.consumers.connectors import HIVE, Connector
from icelift.core.columns import Column, Path
from icelift.metastore.retry import Write

Dialect = Literal["spark", "trino"]
MARK = "icelift.view.part."
ELSEWHERE = "Put the view in a Hive metastore, in Glue, or in a REST catalog that serves views."
_PART_LENGTH = 4000  # a metastore takes no longer value


@dataclass(frozen=True)
class Relation:
    """A table's name of two or three parts, or else a path with its format, parquet or delta."""

    name: tuple[str, ...] = ()
    path: str | None = None
    format: str | None = None


@dataclass(frozen=True)
class ViewColumn:
    """A column of the view, and how it is made from one of the relation."""

    column: Column  # the view's own name, type and doc
    stored_as: str  # the top-level column of the relation that it selects
    cast: bool  # whether that must be cast to the view's type
    stored: Column | None = None  # that column, where it is the Iceberg table's
    zone: str = "UTC"  # in which the migration turned wall-clock times into instants, or the reverse
    instants: frozenset[Path] = (
        frozenset()
    )  # the fields, by their keys, that the engine reads as instants in the source
    connector: Connector = HIVE  # the source's


class Mark(NamedTuple):
    """Kept among a view's parameters, to say which migration made it and what it reads."""

    owner: str
    relation: Relation

    def parameters(self) -> dict[str, str]:
        return in_parts(MARK, json.dumps({"owner": self.owner, **asdict(self.relation)}))


@dataclass(frozen=True)
class ViewDefinition:
    """The view that is wanted, whichever kind of catalog is to hold it."""

    namespace: tuple[str, ...]
    dialect: Dialect
    mark: Mark
    columns: tuple[ViewColumn, ...]
    trino_catalog: str  # Trino finds no table without one
    in_iceberg_view: bool = False  # and not in an entry of a metastore or of Glue


class ExistingView(NamedTuple):
    """What a catalog holds under a view's name."""

    holder: str | None  # "table" or "view"
    parameters: Mapping[str, str]
    write_for: Callable[[ViewDefinition], Write | None]  # None if the view is so already


def mark_in(parameters: Mapping[str, str]) -> Mark | None:
    keys = takewhile(parameters.__contains__, (f"{MARK}{index}" for index in count()))
    try:
        mark = json.loads("".join(parameters[key] for key in keys))
        return Mark(mark["owner"], Relation(tuple(mark["name"]), mark["path"], mark["format"]))
    except (ValueError, LookupError, TypeError):
        return None


def in_parts(prefix: str, text: str) -> dict[str, str]:
    """The text must be ASCII, since the limit counts bytes."""
    starts = range(0, len(text), _PART_LENGTH)
    return {f"{prefix}{index}": text[start : start + _PART_LENGTH] for index, start in enumerate(starts)}
