"""What a plan in an event log does, and to which tables. A log has no SQL, and keeps its plans as text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from icelift.consumers.sql_trees import Name
from icelift.consumers.usage import ColumnUse, Operation, TableAccess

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


class _Node(NamedTuple):
    name: str
    text: str


class _Use(NamedTuple):
    """The fields of a `TableAccess` that a node's kind and arguments settle."""

    operation: Operation
    static_keys: frozenset[str] = frozenset()
    dynamic: bool | None = None


def accesses_in(plan: str, caller: str, dynamic_session: bool) -> tuple[TableAccess, ...]:
    """`caller` is the method that the job called, such as DataFrameWriter.saveAsTable."""
    found = (access for node in _nodes(plan) for access in _accesses(node, caller, dynamic_session))
    return tuple(dict.fromkeys(found))


def columns_in(plan: str) -> ColumnUse:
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
