"""One Spark application's event log as a job: what each of its plans does, and to which tables.

A log has no SQL, and keeps its plans as text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from icelift.consumers.sql_trees import Name
from icelift.consumers.usage import ColumnUse, Job, Operation, Session, Statement, TableAccess
from icelift.consumers.workloads.codecs import DamagedError
from icelift.core.redaction import redact

_EVENT = re.compile(rb'\{\s*"Event"\s*:\s*"(?:[\w.]+[.$])?(\w+)"')
_STREAM_END = re.compile(r"(?:FileStreamSource|DeltaSource|FileSink|DeltaSink)\[(.+)\]")
_RDD_PATH = re.compile(r"(?:[a-z][a-z0-9+.-]*:)?/\S+")
_SAVES = (Operation.SAVE_APPEND, Operation.SAVE_OVERWRITE)
_SHOWN = 200

_SECTION = re.compile(r"^\(\d+\) (.*)\n", re.MULTILINE)
_TREE_LINE = re.compile(r"^[ :|+*-]*(?:\(\d+\) )?'?(Execute \w+|(?:File)?Scan \w+|\w*) ?(.*)", re.MULTILINE)
_QUOTED_NAME = re.compile(r"`(?:[^`]|``)+`(?:\.`(?:[^`]|``)+`)+")
_OTHER_NAMES = (
    re.compile(r"Database: ([^\s,]+)[,\s]+Table(?:Name)?: ([^\s,\]]+)"),
    re.compile(r"Catalog@\w+, (?:\w+\.)?(\w+)\.(\w+)"),
    re.compile(r"\bspark_catalog\.(\w+)\.(\w+)"),
)
_PATH = r"(?:[a-z][a-z0-9+.-]*:)?/(?:(?!, )[^\]\n])+"
_WRITTEN_PATH = re.compile(rf"(?:^|path=|Location: |DeltaTableV2\([^,]*,)({_PATH}?)(?:, |,Some|,None|[\])]|$)")
_LOCATION = re.compile(r"Location: (\w+)[^\[\n]*\[(.*?)\](?:,|$)", re.MULTILINE)
_PADDING = re.compile(
    r"static_invoke\(CharVarcharCodegenUtils\.\w+\(([^,()]+), \d+\)\)"
    r"|staticinvoke\([^()]*?(?:readSidePadding|TypeWriteSideCheck), ([^,()]+), [^()]*\)"
)
_COLUMN = re.compile(r"(\w+\()?(\w+)#\d+L?((?:\.\w+)*)")
_COMPARISON = re.compile(r" (?:<=>|[<>]=?|=) ([^()]*)\)| IN \(([^()]*)\)| INSET ([^()\]\n]*)")
_CONSTANT_FIRST = re.compile(r"\(([^()#]*) (?:<=>|[<>]=?|=) $")
_ONLY_PASSES = ("isnull(", "isnotnull(", "count(", "partial_count(", "hashpartitioning(", "empty2null(")

_OPERATIONS = {
    "ShowPartitionsCommand": Operation.SHOW_PARTITIONS,
    "AlterTableAddPartitionCommand": Operation.ADD_PARTITION,
    "AlterTableRenamePartitionCommand": Operation.ADD_PARTITION,
    "AlterTableDropPartitionCommand": Operation.DROP_PARTITION,
    "AlterTableSetLocationCommand": Operation.SET_LOCATION,
    **dict.fromkeys(("InsertIntoDataSourceDirCommand", "InsertIntoHiveDirCommand"), Operation.OVERWRITE),
    "LoadDataCommand": Operation.LOAD_DATA,
    "SaveAsV1TableCommand": Operation.SAVE_APPEND,
    **dict.fromkeys(("RepairTableCommand", "AlterTableRecoverPartitionsCommand"), Operation.REPAIR),
    **dict.fromkeys(("AnalyzeTableCommand", "AnalyzeColumnCommand", "AnalyzePartitionCommand"), Operation.ANALYZE),
    **dict.fromkeys(("DropTableCommand", "DropTable", "AlterTableRenameCommand", "RenameTable"), Operation.DROP_TABLE),
    **dict.fromkeys(("AppendDataExecV1", "AppendData"), Operation.APPEND),
    **dict.fromkeys(
        ("DeleteCommand", "UpdateCommand", "MergeIntoCommand", "TruncateTableCommand"), Operation.CHANGE_ROWS
    ),
    **dict.fromkeys(("OptimizeTableCommand", "VacuumTableCommand", "RestoreTableCommand"), Operation.DELTA_UPKEEP),
    **dict.fromkeys(("LogicalRelation", "HiveTableRelation", "Relation"), Operation.READ),
}
_SAVED = {Operation.APPEND: Operation.SAVE_APPEND, Operation.OVERWRITE: Operation.SAVE_OVERWRITE}
_OVERWRITES = re.compile(r", Overwrite\b")
_UNTOLD = {"OverwriteByExpressionExecV1": "the log hides whether it has replaceWhere, which Iceberg would ignore"}
_HARMLESS = re.compile(
    r"Describe(?!Delta)|Show|Refresh|Cache|Uncache|AlterTable(AddColumns|SetProperties|UnsetProperties|ChangeColumn)"
    r"|CreateTable(Like)?(Command)?$|CreateDataSourceTableCommand"
)
_NO_ACCESS = re.compile(r"CommandResult|SubqueryAlias|View|SetCommand|InMemory|ResolvedTable|ResolvedIdentifier")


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
        accesses = _accesses_in(plan, event.get("details", "").partition("\n")[0], session.dynamic_overwrite)
        if outer := self._writing.get(event.get("rootExecutionId", own)):
            # It carries out the outer statement's write. In Spark 3, only it shows the mode of a Hive saveAsTable.
            untold = {access.table for access in outer.accesses if access.operation is Operation.UNKNOWN}
            told = [access for access in accesses if access.table in untold and access.operation in _SAVES]
            if told:
                self.statements.pop(outer, None)
            accesses = (*told, *(access for access in accesses if access.operation is Operation.READ))
        if accesses:
            text = redact(" ".join(str(event.get("description") or "").split()))[:_SHOWN]
            statement = Statement(text, accesses, _columns_in(plan), session)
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


class _Node(NamedTuple):
    name: str
    text: str


class _Use(NamedTuple):
    """The fields of a `TableAccess` that a node's kind and arguments settle."""

    operation: Operation
    static_keys: frozenset[str] = frozenset()
    dynamic: bool | None = None


def _accesses_in(plan: str, caller: str, dynamic_session: bool) -> tuple[TableAccess, ...]:
    """`caller` is the method that the job called, such as DataFrameWriter.saveAsTable."""
    found = (access for node in _nodes(plan) for access in _accesses(node, caller, dynamic_session))
    return tuple(dict.fromkeys(found))


def _columns_in(plan: str) -> ColumnUse:
    text = re.sub(r"(Data|Partition) Cols: \[[^\]]*\]", "", plan)
    for _ in range(2):  # a write's check may wrap a read's padding
        text = _PADDING.sub(lambda found: found[1] or found[2], text)
    shown, computed, trimmed, compared = set[str](), set[str](), set[str](), set[tuple[str, str]]()
    for found in _COLUMN.finditer(text):
        function, name = found[1], found[2].lower()
        shown.add(name)
        after = _COMPARISON.match(text, found.end())
        before = _CONSTANT_FIRST.search(text, max(0, found.start() - 80), found.start())
        if function in ("trim(", "rtrim("):
            trimmed.add(name)
        elif other := after or before:
            constants = next(group for group in other.groups() if group is not None)
            if "#" in constants:
                computed.add(name)
            else:  # Spark has padded a constant that is compared with a CHAR
                compared |= {(name, constant.strip()) for constant in constants.split(",")}
        elif (function and function not in _ONLY_PASSES) or (not function and _is_argument(text, found.start())):
            computed.add(name)
    return ColumnUse(frozenset(shown), frozenset(computed), frozenset(compared), frozenset(trimmed))


def _is_argument(text: str, at: int) -> bool:
    """Of a function or an operator, or a key of a join."""
    line = text[max(text.rfind("\n", 0, at) + 1, at - 200) : at]
    inner = line.rpartition("[")[2].rpartition("hashpartitioning(")[2]
    return line.startswith(("Left keys", "Right keys")) or inner.count("(") > inner.count(")")


def _nodes(plan: str) -> Iterator[_Node]:
    """Spark's default has a section for each node. The other values of spark.sql.ui.explainMode have a line."""
    parts = _SECTION.split(plan)
    if parts[1:]:
        for title, body in zip(parts[1::2], parts[2::2], strict=True):
            kind, rest = _TREE_LINE.findall(title)[0]
            yield _Node(kind.removeprefix("Execute "), rest + "\n" + body)
    else:
        for kind, rest in _TREE_LINE.findall(plan.rpartition("== Physical Plan ==")[2]):
            yield _Node(kind.removeprefix("Execute ").removeprefix("File"), rest)


def _accesses(node: _Node, caller: str, dynamic_session: bool) -> Iterator[TableAccess]:
    if node.name.startswith("Scan "):
        yield from _scanned(node)
        return
    text = (node.text.partition("Arguments: ")[2] or node.text).strip()
    table = _table_in(text)
    is_command = table or node.name.startswith(("InsertInto", "SaveInto", "Delta")) or node.name in _OPERATIONS
    if _NO_ACCESS.search(node.name) or not (is_command or "DeltaTableV2(" in text):
        return
    written = None if table else _WRITTEN_PATH.search(text)
    if table or written:
        operation, static_keys, dynamic = _use_of(node.name, text, caller, dynamic_session)
        detail = (
            _UNTOLD.get(node.name, f"it is not known what Spark's {node.name} does")
            if operation is Operation.UNKNOWN
            else ""
        )
        yield TableAccess(operation, table, written[1] if written else None, static_keys, dynamic, detail)


def _scanned(node: _Node) -> Iterator[TableAccess]:
    if node.name.startswith(("Scan ExistingRDD", "Scan OneRow", "Scan In", "Scan JDBC")):
        return
    if named := re.match(r"(?:\S+\.)?([^\s.\[]+)\.([^\s.\[]+)", node.text.replace("`", "")):
        yield TableAccess(Operation.READ, (named[1].lower(), named[2].lower()))
    elif table := _table_in(node.text):
        yield TableAccess(Operation.READ, table)
    elif (location := _LOCATION.search(node.text)) and location[1] not in ("DeltaLogFileIndex", "TahoeBatchFileIndex"):
        for path in re.findall(_PATH, location[2]):
            yield TableAccess(Operation.READ, path=re.sub(r"\.\.\.$", "*", path))
    elif not location and (cut := re.search(rf"Location: \w+[^\[\n]*\[({_PATH})\.\.\.", node.text)):
        yield TableAccess(Operation.READ, path=f"{cut[1]}*")


def _table_in(text: str) -> Name:
    if quoted := _QUOTED_NAME.search(text):
        return tuple(part.replace("``", "`").lower() for part in quoted[0][1:-1].split("`.`"))[-2:]
    found = next(filter(None, (pattern.search(text) for pattern in _OTHER_NAMES)), None)
    return (found[1].lower(), found[2].lower()) if found else ()


def _use_of(kind: str, text: str, caller: str, dynamic_session: bool) -> _Use:
    saves_table = "saveAsTable" in caller
    if re.search(r"replacewhere=", text, re.IGNORECASE):
        return _Use(Operation.REPLACE_WHERE)
    if kind == "InsertIntoHiveTable":
        operation, keys, dynamic = _hive_insert(text)
        return _Use(_SAVED.get(operation, operation) if saves_table else operation, keys, dynamic)
    if kind in ("InsertIntoHadoopFsRelationCommand", "SaveIntoDataSourceCommand") and not saves_table:
        return _datasource_insert(text, dynamic_session)
    if kind == "DeltaDynamicPartitionOverwriteCommand":
        return _Use(Operation.OVERWRITE, dynamic=True)
    if kind == "OverwriteByExpressionExecV1":  # the log leaves out writeTo's options; Delta's insertInto takes none
        operation = Operation.UNKNOWN if "DataFrameWriterV2" in caller else Operation.OVERWRITE
        return _Use(operation, dynamic=dynamic_session)
    if "ReplaceTable" in kind:
        return _Use(Operation.REPLACE_TABLE)
    if kind == "SaveAsV1TableCommand" or "AsSelect" in kind or kind == "InsertIntoHadoopFsRelationCommand":
        return _Use(_save_mode(text, hides_mode=saves_table and "HiveTable" in kind))
    if kind == "TruncateTableCommand" and re.search(r"Map\(|\[\w+=", text):
        return _Use(Operation.DROP_PARTITION)
    return _Use(_OPERATIONS.get(kind, Operation.DESCRIBE if _HARMLESS.match(kind) else Operation.UNKNOWN))


def _save_mode(text: str, *, hides_mode: bool) -> Operation:
    if _OVERWRITES.search(text):
        return Operation.SAVE_OVERWRITE
    if re.search(r", Append\b", text):
        return Operation.SAVE_APPEND
    return Operation.UNKNOWN if hides_mode else Operation.DESCRIBE


def _datasource_insert(text: str, dynamic_session: bool) -> _Use:
    clause = re.match(r".*?, (?:(?:\[|Map\()(.*?)[\])], )?(true|false), ", text)
    partition = (clause[1] or "").lower() if clause else ""
    keys = frozenset(re.findall(r"(?:^|, )(\w+)(?:=| -> )", partition))
    option = re.search(r"partitionOverwriteMode(?:=| -> )(\w+)", text, re.IGNORECASE)
    is_dynamic = option[1].lower() == "dynamic" if option else dynamic_session
    overwrite = Operation.OVERWRITE_IF_ABSENT if clause and clause[2] == "true" else Operation.OVERWRITE
    return _Use(overwrite if _OVERWRITES.search(text) else Operation.APPEND, keys, is_dynamic)


def _hive_insert(text: str) -> _Use:
    flags = re.search(r"(?:(?:\[|Map\()([^\[\]]*)[\])], )?(true|false), (true|false), ", text)
    if flags is None:
        return _Use(Operation.UNKNOWN)
    keys = frozenset(re.findall(r"(\w+)(?:=| -> )some\(", (flags[1] or "").lower()))
    overwrite = Operation.OVERWRITE_IF_ABSENT if flags[3] == "true" else Operation.OVERWRITE
    return _Use(overwrite if flags[2] == "true" else Operation.APPEND, keys, dynamic=True)
