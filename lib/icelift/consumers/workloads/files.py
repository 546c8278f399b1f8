"""From the paths of --workload to its jobs. Each file is read by what it holds, or is named as unread."""

from __future__ import annotations

import io
import json
import re
import threading
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from icelift.consumers.usage import EngineName, Gap, Job, Statement, Workload
from icelift.consumers.workloads.codecs import CutOffError, DamagedError, decompressed, lines_of
from icelift.consumers.workloads.event_logs import Application, is_event_log
from icelift.consumers.workloads.query_history import read_history
from icelift.consumers.workloads.sql_scripts import read_script
from icelift.core.errors import UsageError
from icelift.core.locations import parent, resolve
from icelift.core.results.impact import Unread
from icelift.core.units import MB
from icelift.sources.listing import explaining_listing
from icelift.spark.session import Engine
from icelift.spark.shards import DRIVER_LIMIT, spread
from icelift.storage import Stores
from icelift.storage.base import Entry

_ROLLED = re.compile(r"events_(\d+)_.*")
_NO_JOB = re.compile(r"\..*|_SUCCESS|appstatus_.*|.*\.md|.*\$folder\$", re.IGNORECASE)
_SQL = re.compile(r".*\.(sql|hql|q|ddl|dml)(\.(j2|jinja2?|gz))?", re.IGNORECASE)
_SHARED_NAME = re.compile(r"pyspark-?shell|spark shell|sparksql::|thrift|livy|zeppelin|spark connect", re.IGNORECASE)
_DRIVER_BYTES = 64 * MB
_MAX_TEXT = 1024 * MB
_READING = threading.Lock()
_LAST: dict[object, Workload] = {}  # an estate's tables each ask for the same one


class _Unit(NamedTuple):
    """A file, or the files of a rolling event log."""

    name: str  # below the path that was given
    files: tuple[Entry, ...]
    is_running: bool


def read_workload(engine: Engine, stores: Stores, typed: Sequence[str], dialect: EngineName | None) -> Workload:
    paths = tuple(dict.fromkeys(map(resolve, typed)))
    units = tuple({unit.files: unit for path in paths for unit in _units(stores, path)}.values())
    with _READING:
        if (key := (paths, units, dialect)) not in _LAST:
            files = [file for unit in units for file in unit.files]
            logs = sum(not _SQL.fullmatch(file.path) for file in files)
            is_large = logs > DRIVER_LIMIT or sum(file.size for file in files) > _DRIVER_BYTES
            parts = spread(engine, list(units), on_executors=is_large).collect(partial(_read, stores, dialect))
            jobs = _merged(job for part in parts for job in part.jobs)
            _LAST.clear()
            _LAST[key] = Workload(jobs, tuple(gap for part in parts for gap in part.gaps), paths, len(files))
        return _LAST[key]


def _units(stores: Stores, path: str) -> list[_Unit]:
    storage = stores.at(path)
    with explaining_listing(path):
        if file := storage.stat(path):
            return [_Unit(_name(path), (file,), path.endswith(".inprogress"))]
        if not storage.is_folder(path):
            raise UsageError(f"--workload: {path} does not exist. Check the path.")
        files = sorted(storage.walk(path, lambda folder: not _name(folder).startswith(".")), key=lambda file: file.path)
    running = {parent(file.path) for file in files if re.fullmatch(r"appstatus_.*\.inprogress", _name(file.path))}
    units, rolled = [], defaultdict(list)
    for file in (file for file in files if not _NO_JOB.fullmatch(_name(file.path))):
        if _name(parent(file.path)).startswith("eventlog_v2_") and _ROLLED.fullmatch(_name(file.path)):
            rolled[parent(file.path)].append(file)
        else:
            units.append(_Unit(file.path[len(path) + 1 :], (file,), file.path.endswith(".inprogress")))
    units += [_Unit(_name(at), tuple(sorted(parts, key=_number)), at in running) for at, parts in rolled.items()]
    if not units:  # an empty folder must not prove that no job is harmed
        raise UsageError(f"--workload: {path} holds no event logs, SQL or query history. Check the path.")
    return units


def _read(stores: Stores, dialect: EngineName | None, unit: _Unit) -> Workload:
    path = unit.files[0].path
    try:
        with closing(_chunks(stores, path)) as chunks:
            head = _at_least(100, chunks)
            if is_event_log(head) or unit.files[1:]:
                return _read_log(stores, unit)
            if head.startswith(b"PK\3\4"):
                return _unread(path, "it is a zip archive or a workbook. Unpack it, or save it as CSV")
            content = _at_least(_MAX_TEXT + 1, chain([head], chunks))
        if len(content) > _MAX_TEXT:
            return _unread(path, "it holds over 1 GB of text. Split it")
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except DamagedError:
        return _unread(path, "it is cut off or damaged")
    except UnicodeDecodeError:
        return _unread(path, "it is not UTF-8 text. Save it as UTF-8")
    except (ConnectionError, TimeoutError):
        raise
    except OSError as error:
        return _unread(path, str(error.strerror or error))
    return _read_text(text, dialect, unit)


def _at_least(size: int, chunks: Iterator[bytes]) -> bytes:
    """Whole chunks up to that size, or all that there are."""
    content = io.BytesIO()
    while content.tell() < size and (chunk := next(chunks, None)) is not None:
        content.write(chunk)
    return content.getvalue()


def _read_text(text: str, dialect: EngineName | None, unit: _Unit) -> Workload:
    path = unit.files[0].path
    if "\0" in text:
        return _unread(path, "it is not text")
    if _SQL.fullmatch(path):
        return read_script(text, path, unit.name, dialect)
    if not text.strip():
        return _unread(path, "its application has not flushed a block yet" if unit.is_running else "it is empty")
    why = "it is no Spark event log, no .sql file, and no history with a field named query"
    return read_history(text, path, dialect) or _unread(path, why)


def _read_log(stores: Stores, unit: _Unit) -> Workload:
    is_rolled = bool(_ROLLED.fullmatch(_name(unit.files[0].path)))
    application = Application(parent(unit.files[0].path) if is_rolled else unit.files[0].path)
    problems = []
    for file in unit.files:
        try:
            application.read(lines_of(_chunks(stores, file.path)))
        except DamagedError as error:
            # A running application has not finished its last line or block.
            if not (unit.is_running and file is unit.files[-1] and application.name and isinstance(error, CutOffError)):
                problems.append(Unread(file.path, "it is cut off or damaged, and was read only up to there"))
        if file.path.endswith(".compact"):
            problems.append(Unread(file.path, "the history server has compacted it, and left out finished statements"))
    if is_rolled and {*map(_number, unit.files)} != {*range(1, _number(unit.files[-1]) + 1)}:
        problems.append(Unread(application.origin, "some of its numbered files are missing"))
    if application.unplanned:
        why = "it has plans that are cut short. Raise the job's spark.sql.maxPlanStringLength"
        problems.append(Unread(application.origin, why))
    return Workload((application.job(),), tuple(map(Gap, problems)))


def _chunks(stores: Stores, path: str) -> Generator[bytes]:
    with stores.at(path).open(path) as file:
        yield from decompressed(io.BufferedReader(file, MB))


def _merged(runs: Iterable[Job]) -> tuple[Job, ...]:
    """A job's runs as one. Where a later run has the same statement, its settings are the ones that count."""
    jobs: dict[tuple[object, ...], list[Job]] = defaultdict(list)
    for run in runs:
        jobs[run.name, run.engine, run.owner, run.last_run is None and run.origin].append(run)
    merged = []
    for same in jobs.values():
        same.sort(key=lambda run: run.last_run or "", reverse=True)
        is_one_program = same[0].engine == "spark" and not _SHARED_NAME.match(same[0].name)
        statements: dict[Statement, None] = {}
        later: set[object] = set()
        for run in same:
            statements |= dict.fromkeys(one for one in run.statements if _shape(one) not in later)
            later |= {_shape(one) for one in run.statements if is_one_program}
        merged.append(replace(same[0], statements=tuple(statements)))
    return tuple(merged)


def _shape(statement: Statement) -> object:
    accesses = tuple(replace(access, dynamic=None) for access in statement.accesses)
    return accesses, replace(
        statement.columns, compared=frozenset((c, "x" * len(text)) for c, text in statement.columns.compared)
    )


def _unread(path: str, why: str) -> Workload:
    return Workload(gaps=(Gap(Unread(path, why)),))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _number(file: Entry) -> int:
    return int(_name(file.path).split("_")[1])
