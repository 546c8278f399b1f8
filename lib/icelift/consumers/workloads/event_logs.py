"""One Spark application's event log, as a job."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from icelift.consumers.usage import Job, Operation, Session, Statement, TableAccess
from icelift.consumers.workloads.codecs import DamagedError
from icelift.consumers.workloads.spark_plans import accesses_in, columns_in
from icelift.core.redaction import redact

_EVENT = re.compile(rb'\{\s*"Event"\s*:\s*"(?:[\w.]+[.$])?(\w+)"')
_STREAM_END = re.compile(r"(?:FileStreamSource|DeltaSource|FileSink|DeltaSink)\[(.+)\]")
_RDD_PATH = re.compile(r"(?:[a-z][a-z0-9+.-]*:)?/\S+")
_SAVES = (Operation.SAVE_APPEND, Operation.SAVE_OVERWRITE)
_SHOWN = 200


def is_event_log(head: bytes) -> bool:
    return bool(_EVENT.match(head))


@dataclass
class Application:
    """Gathers the events of a log, which may come in several files."""

    origin: str
    name: str | None = None
    owner: str | None = None
    started: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    statements: dict[Statement, None] = field(default_factory=dict)
    unplanned: int = 0  # statements whose plan the log lacks, or has only in part
    _writing: dict[int, Statement] = field(default_factory=dict)  # by their executions

    def read(self, lines: Iterable[bytes]) -> None:
        """Most lines are about tasks, and are not parsed."""
        handlers = {
            b"SparkListenerApplicationStart": self._start,
            b"SparkListenerEnvironmentUpdate": self._environment,
            b"SparkListenerSQLExecutionStart": self._execution,
            b"SparkListenerJobStart": self._rdd_job,
            b"QueryProgressEvent": self._progress,
        }
        for line in filter(None, map(bytes.strip, lines)):
            if not ((kind := _EVENT.match(line)) and line.endswith(b"}")):
                raise DamagedError
            if handler := handlers.get(kind[1]):
                try:
                    handler(json.loads(line))
                except (ValueError, KeyError, TypeError, AttributeError) as error:
                    raise DamagedError from error

    def job(self) -> Job:
        at = self.started and datetime.fromtimestamp(self.started // 1000, UTC).isoformat()
        name = self.name or self.origin.rpartition("/")[2]
        return Job(name, "spark", self.origin, tuple(self.statements), self.owner, at or None)

    def _start(self, event: Mapping[str, Any]) -> None:
        self.name, self.owner, self.started = event["App Name"], event.get("User"), int(event["Timestamp"])

    def _environment(self, event: Mapping[str, Any]) -> None:
        zone = dict(event.get("System Properties", ())).get("user.timezone")
        self.settings = ({"spark.sql.session.timeZone": zone} if zone else {}) | dict(event["Spark Properties"])

    def _execution(self, event: Mapping[str, Any]) -> None:
        plan, own = event["physicalPlanDescription"], event["executionId"]
        if re.match(r"== Physical Plan ==\s+CommandResult", plan):  # the rows of a command that has run
            return
        self.started = self.started or int(event["time"])
        self.unplanned += "== Physical Plan ==" not in plan or bool(re.search(r"more characters\s*$", plan))
        session = _session(self.settings | event.get("modifiedConfigs", {}))
        accesses = accesses_in(plan, event.get("details", "").partition("\n")[0], session.dynamic_overwrite)
        if outer := self._writing.get(event.get("rootExecutionId", own)):
            # It carries out the outer statement's write. In Spark 3, only it shows the mode of a Hive saveAsTable.
            untold = {access.table for access in outer.accesses if access.operation is Operation.UNKNOWN}
            told = [access for access in accesses if access.table in untold and access.operation in _SAVES]
            if told:
                self.statements.pop(outer, None)
            accesses = (*told, *(access for access in accesses if access.operation is Operation.READ))
        if accesses:
            text = redact(" ".join(str(event.get("description") or "").split()))[:_SHOWN]
            statement = Statement(text, accesses, columns_in(plan), session)
            self.statements[statement] = None
            if not outer and any(access.operation is not Operation.READ for access in accesses):
                self._writing[own] = statement

    def _rdd_job(self, event: Mapping[str, Any]) -> None:
        """textFile and its kin name their RDD after the path."""
        for stage in event.get("Stage Infos", ()):
            for rdd in stage.get("RDD Info", ()):
                for path in filter(_RDD_PATH.fullmatch, str(rdd.get("Name")).split(",")):
                    self._by_path(str(rdd.get("Callsite", "")), Operation.READ, path)

    def _progress(self, event: Mapping[str, Any]) -> None:
        progress = event["progress"]
        for operation, ends in ((Operation.READ, progress["sources"]), (Operation.APPEND, [progress["sink"]])):
            for found in filter(None, (_STREAM_END.fullmatch(end["description"]) for end in ends)):
                self._by_path(f"the stream {progress.get('name') or found[0]}", operation, found[1])

    def _by_path(self, text: str, operation: Operation, path: str) -> None:
        self.statements[
            Statement(redact(text), (TableAccess(operation, path=path),), session=_session(self.settings))
        ] = None


def _session(settings: Mapping[str, str]) -> Session:
    return Session(
        settings.get("spark.sql.catalog.spark_catalog", "").strip(),
        settings.get("spark.sql.sources.partitionOverwriteMode", "").strip().lower() == "dynamic",
        settings.get("spark.sql.session.timeZone"),
    )
