"""The signs that writers leave, and what each says about how their tables read. See docs/reference/parquet.md."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15


class Calendar(Enum):
    """The calendar in which a writer stored its dates."""

    GREGORIAN = auto()
    JULIAN = auto()  # until 1582-10-04, as in java.sql.Date
    UNKNOWN = auto()  # engines that leave these same signs use either


class NullFolder(Enum):
    """What a folder such as `store=NULL` stands for."""

    TEXT = auto()
    NULL = auto()
    UNKNOWN = auto()


class Marker(Enum):
    """What a file among the data files is."""

    UNFINISHED = auto()
    JOB_STARTED = auto()
    JOB_COMMITTED = auto()
    FILE_LIST = auto()


@dataclass(frozen=True)
class Habits:
    """The defaults are those of a writer that keeps to the format's specification."""

    dates: Calendar = Calendar.GREGORIAN
    int96: Calendar = Calendar.GREGORIAN
    rebases_in_zone: bool = False  # timestamps up to 1900, by their zone's history, and INT64 ones as its dates
    whole_microseconds: bool = False  # in INT96
    int96_instants: bool = False  # it has already turned local times into UTC
    int96_zone: str | None = None  # of those local times
    shows_nan: bool = False  # a NaN spoils or removes the bounds, so sound bounds prove that there is none
    sorts_decimal_bytes: bool = True
    stale_byte_bounds: bool = False
    stale_categorical_statistics: bool = False
    retypes_columns: bool = False  # some readers go by a key of its footers, and not by the schema
    reads_by_position: str = ""  # the format in which its engine does not look at the names of columns
    null_folder: NullFolder | None = None  # None where its footers do not say
    row_deletes: bool = False  # its files hold the positions or keys of deleted rows


class Signs(NamedTuple):
    """What is known of one file, or of one table."""

    created_by: str = ""
    root: str = ""  # the name of a Parquet schema
    keys: tuple[tuple[str, str], ...] = ()  # of a footer, or a catalog's parameters


@dataclass(frozen=True)
class Writer:
    """A row applies where all of its patterns match."""

    name: str
    habits: Mapping[str, Any] = field(default_factory=dict)
    created_by: str | None = None
    since: tuple[int, ...] = ()  # the first version, and the first that no longer has the habit
    before: tuple[int, ...] | None = None
    root: str | None = None
    key: str | None = None
    value: str = ".*"
    markers: Mapping[Marker, str] = field(default_factory=dict)  # by the names of files

    def left(self, signs: Signs) -> bool:
        version = _version(signs.created_by)
        return bool(
            (self.created_by is None or re.fullmatch(self.created_by, signs.created_by, re.DOTALL))
            and self.since <= version
            and (self.before is None or version < self.before)
            and self.root in (None, signs.root)
            and (
                self.key is None
                or any(re.fullmatch(self.key, key) and re.fullmatch(self.value, value) for key, value in signs.keys)
            )
        )


def _both(calendar: Calendar) -> dict[str, Calendar]:
    return {"dates": calendar, "int96": calendar}


_MR, _ARROW = r"parquet-mr( .*)?", r"parquet-cpp(-arrow)? .*"
_SPARK, _SPARK_VERSION = r"org\.apache\.spark\..*", r"org\.apache\.spark\.version"
_JULIAN, _GREGORIAN, _UNKNOWN = Calendar.JULIAN, Calendar.GREGORIAN, Calendar.UNKNOWN

# Later rows override earlier ones.
WRITERS = (
    Writer("parquet-mr", {"null_folder": NullFolder.TEXT}, r"parquet-mr.*"),
    Writer("parquet-mr", {"shows_nan": True}, _MR, since=(1, 10)),
    Writer("parquet-mr with PARQUET-251", {"stale_byte_bounds": True}, f"({_MR})?", before=(1, 8)),
    Writer("Arrow", {"sorts_decimal_bytes": False}, _ARROW, before=(4,)),
    Writer("Arrow", {"stale_categorical_statistics": True}, _ARROW, before=(12,)),
    Writer("fastparquet", {"stale_categorical_statistics": True}, r"fastparquet.*"),
    Writer("DuckDB", {"null_folder": NullFolder.NULL}, r"DuckDB.*"),
    # It has since written nulls as Hive does and the text NULL as it is, and still reads both as null.
    Writer("DuckDB", {"null_folder": NullFolder.UNKNOWN}, r"DuckDB.*", since=(1, 5)),
    Writer("GeoParquet", {"retypes_columns": True}, key="geo"),
    Writer("Iceberg", {"row_deletes": True}, key="delete-type", value="position|equality"),
    # Hive 2 wrote Julian dates. Hive 3.1, Presto and Athena wrote Gregorian ones under the same schema name.
    Writer("Hive, Presto or Athena", _both(_UNKNOWN), _MR, root="hive_schema"),
    Writer("Hive", {"dates": _JULIAN}, key=r"writer\.date\.proleptic", value="false"),
    Writer("Hive", {"dates": _GREGORIAN}, key=r"writer\.date\.proleptic", value="true"),
    Writer("Hive 3", {"int96_instants": True}, key=r"writer\.time\.zone", value=r"(?!((Etc/)?(UTC|GMT|UCT)|Z)$).+"),
    # Spark has recorded its version since 2.4, so a file of Spark's without one is older.
    Writer("Spark", {**_both(_JULIAN), "whole_microseconds": True}, r"parquet-mr.*", key=_SPARK),
    Writer("Spark", {"rebases_in_zone": True}, key=_SPARK),
    Writer("Spark", _both(_GREGORIAN), key=_SPARK_VERSION),
    Writer("Spark 2", _both(_JULIAN), key=_SPARK_VERSION, value=r"[0-2]\..*"),
    Writer("Spark 3.0", {"int96": _JULIAN}, key=_SPARK_VERSION, value=r"3\.0\..*"),
    Writer("Spark", {"dates": _JULIAN}, key=r"org\.apache\.spark\.legacyDateTime"),
    Writer("Spark", {"int96": _JULIAN}, key=r"org\.apache\.spark\.legacyINT96"),
    Writer("Impala", {"reads_by_position": "parquet"}, r"impala.*"),
    Writer("Impala", {"reads_by_position": "parquet"}, key=r"impala\.lastComputeStatsTime"),
    Writer("Presto, Trino or Athena", {"reads_by_position": "orc"}, r"(presto|trino) orc"),
    Writer("Presto, Trino or Athena", {"reads_by_position": "orc"}, key=r"(presto|trino)_(query_id|version)"),
    Writer("Hadoop's put and cp", markers={Marker.UNFINISHED: r".*\._COPYING_"}),
    Writer("Redshift", markers={Marker.FILE_LIST: r".*manifest"}),
    Writer("Databricks", markers={Marker.JOB_STARTED: r"_started_\d+", Marker.JOB_COMMITTED: r"_committed_\w+"}),
)
DUCKDB_FILE = re.compile(r"data_\d+\.parquet")  # the name that stays when another tool has written the file again
DATABRICKS_JOB = re.compile(r"tid-(\d+)-")

_KEYS = re.compile("|".join(writer.key for writer in WRITERS if writer.key))
_MARKERS = re.compile("|".join(f"(?P<{m.name}>{name})" for writer in WRITERS for m, name in writer.markers.items()))
_LONGEST_VALUE = 40


def signs_in(keys: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Without what no row looks at, so that the files of one writer have equal signs."""
    return tuple((key, value if len(value) <= _LONGEST_VALUE else "") for key, value in keys if _KEYS.fullmatch(key))


@lru_cache(maxsize=1024)
def habits_of(signs: Signs) -> Habits:
    habits = Habits()
    for writer in WRITERS:
        if writer.habits and writer.left(signs):
            habits = replace(habits, **writer.habits)
    if habits.int96_instants:
        habits = replace(habits, int96_zone=dict(signs.keys).get("writer.time.zone"))
    return habits


def marker_of(name: str) -> Marker | None:
    found = _MARKERS.fullmatch(name)
    return Marker[found.lastgroup] if found and found.lastgroup else None


def _version(created_by: str) -> tuple[int, ...]:
    found = re.search(r"version v?(\d{1,9})\.(\d{1,9})", created_by)
    return (int(found[1]), int(found[2])) if found else (0, 0)
