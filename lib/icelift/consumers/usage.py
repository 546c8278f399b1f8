"""Jobs and their statements, the same whether an event log, a file of SQL or a query history shows them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Literal

from icelift.consumers.sql_trees import Name
from icelift.core.results.impact import Unread

EngineName = Literal["spark", "trino", "athena", "sql"]
EVERY = "*"
VARIABLE = "icelift_variable"  # stands for ${...} and {{ ... }}


class Operation(Enum):
    """What a statement does to a table, as finely as the verdicts differ."""

    READ = auto()
    DESCRIBE = auto()  # looks at the entry, or alters it as Iceberg also can
    APPEND = auto()
    OVERWRITE = auto()
    OVERWRITE_IF_ABSENT = auto()
    REPLACE_WHERE = auto()
    CHANGE_ROWS = auto()  # DELETE, UPDATE, MERGE, or TRUNCATE of the whole table
    SAVE_APPEND = auto()
    SAVE_OVERWRITE = auto()
    REPLACE_TABLE = auto()
    DROP_TABLE = auto()
    SET_LOCATION = auto()
    LOAD_DATA = auto()
    SHOW_PARTITIONS = auto()
    READ_PARTITIONS = auto()  # Trino's "t$partitions"
    ADD_PARTITION = auto()
    DROP_PARTITION = auto()
    REPAIR = auto()
    SYNC_PARTITIONS = auto()  # Trino's procedures
    ANALYZE = auto()
    DELTA_UPKEEP = auto()
    UNKNOWN = auto()

    @property
    def writes(self) -> bool:
        looks = (
            Operation.READ,
            Operation.DESCRIBE,
            Operation.SHOW_PARTITIONS,
            Operation.READ_PARTITIONS,
            Operation.ANALYZE,
        )
        return self not in (*looks, Operation.UNKNOWN)


@dataclass(frozen=True)
class TableAccess:
    """One operation on one table or path."""

    operation: Operation
    table: Name = ()  # a database and a table, in lower case; either may hold `*` for what is not known
    path: str | None = None  # in place of the name; it may be a glob
    static_keys: frozenset[str] = frozenset()  # the partition columns that an overwrite gives a value
    dynamic: bool | None = None  # whether it spared the partitions that got no rows; None if only the table can say
    detail: str = ""  # why it is unknown


@dataclass(frozen=True)
class ColumnUse:
    """By bare names in lower case, whichever of a statement's tables they belong to."""

    shown: frozenset[str] = frozenset()  # passed on as they are; may hold EVERY
    computed: frozenset[str] = frozenset()  # in a function, or compared with what is no text constant
    compared: frozenset[tuple[str, str]] = frozenset()  # each with a constant
    trimmed: frozenset[str] = frozenset()
    aliases: frozenset[tuple[str, str]] = frozenset()  # a new name, and the column that gets it

    def __or__(self, other: ColumnUse) -> ColumnUse:
        return ColumnUse(
            self.shown | other.shown,
            self.computed | other.computed,
            self.compared | other.compared,
            self.trimmed | other.trimmed,
            self.aliases | other.aliases,
        )

    def resolved(self) -> ColumnUse:
        """What is done to a column under another name is done to the column."""
        use = self
        for _ in self.aliases:
            more = replace(
                use,
                computed=use.computed | {old for new, old in self.aliases if new in use.computed},
                trimmed=use.trimmed | {old for new, old in self.aliases if new in use.trimmed},
                compared=use.compared
                | {(old, text) for new, old in self.aliases for name, text in use.compared if name == new},
            )
            if more == use:
                break
            use = more
        return use

    def constants_of(self, column: str) -> list[str]:
        """Those that it is compared with."""
        return sorted(text for name, text in self.compared if name == column)

    def works_on(self, column: str) -> bool:
        return column in self.computed or column in self.trimmed or any(name == column for name, _ in self.compared)

    def touches(self, column: str) -> bool:
        return self.works_on(column) or column in self.shown or EVERY in self.shown


@dataclass(frozen=True)
class Session:
    """None is what the workload does not show."""

    catalog: str | None = None  # the class behind spark_catalog, or empty for Spark's own
    dynamic_overwrite: bool = False
    zone: str | None = None
    insert_overwrites: bool = False  # Trino's insert_existing_partitions_behavior


@dataclass(frozen=True)
class Statement:
    """A statement of a job, with the settings under which it runs."""

    text: str
    accesses: tuple[TableAccess, ...]
    columns: ColumnUse = ColumnUse()
    session: Session = Session()


@dataclass(frozen=True)
class Job:
    """An application, a file of SQL, or one client's queries."""

    name: str
    engine: EngineName
    origin: str
    statements: tuple[Statement, ...]
    owner: str | None = None
    last_run: str | None = None  # in UTC, so that it sorts

    @cached_property
    def tables(self) -> frozenset[str]:
        """Their bare names, with EVERY for a path or a variable. Most jobs are ruled out by these alone."""
        names = (access.table[-1] if access.table else EVERY for one in self.statements for access in one.accesses)
        return frozenset(EVERY if EVERY in name else name for name in names)


@dataclass(frozen=True)
class Gap:
    """A part of the workload that could not be read, and so may use any table that it could name."""

    unread: Unread
    words: frozenset[str] | None = None  # all that it holds, where those are known; it can name no other table
    view: Name | None = None  # if it is the text of one


@dataclass(frozen=True)
class Workload:
    """All that --workload shows."""

    jobs: tuple[Job, ...] = ()
    gaps: tuple[Gap, ...] = ()
    paths: tuple[str, ...] = ()
    files: int = 0


def words_of(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower()))
