"""A file of SQL as a job: what each statement does to which tables and columns, under the settings made before it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sqlglot import exp

from icelift.consumers.sql_trees import Name, name_of, parse_sql, path_of, tables_in
from icelift.consumers.usage import (
    EVERY,
    VARIABLE,
    ColumnUse,
    EngineName,
    Gap,
    Job,
    Operation,
    Session,
    Statement,
    TableAccess,
    Workload,
    words_of,
)
from icelift.core.redaction import redact
from icelift.core.results.impact import Unread

_COMMENT = r"--[^\n]*|/\*.*?\*/|\{#.*?#\}"
_NAMES = r'"[^"]*"|`[^`]*`|[\w ]+|.'
_PIECES = {  # Spark escapes with a backslash, and standard SQL does not
    "spark": re.compile(rf"{_COMMENT}|'(?:[^'\\]|\\.)*'|{_NAMES}", re.DOTALL),
    "trino": re.compile(rf"{_COMMENT}|'[^']*'|{_NAMES}", re.DOTALL),
}
_TEMPLATE = re.compile(r"\$\{([^{}]*)\}|\{\{.*?\}\}|\{\w*\}|%\(\w+\)s", re.DOTALL)
_SET = re.compile(r"set\s+(?:session\s+)?(time\s+zone|[\w.:`-]+)\s*=?\s*(.*)", re.IGNORECASE | re.DOTALL)
_RESET = re.compile(r"reset(?:\s+session)?(?:\s+(\S+))?", re.IGNORECASE)
_RESETTABLE = {
    "session.timezone": "zone",
    "partitionoverwritemode": "dynamic_overwrite",
    "insert_existing_partitions_behavior": "insert_overwrites",
}
_USE = re.compile(r"use\s+(?:(?:database|schema|namespace)\s+)?(\S+)", re.IGNORECASE)
_SIGNS: dict[EngineName, re.Pattern[str]] = {
    "spark": re.compile(
        r"\binsert\s+overwrite\b|\blateral\s+view\b|\bset\s+(spark|hive)\.|`|\b(msck|analyze)\s+\w*\s*table\b", re.I
    ),
    "trino": re.compile(r'\bset\s+session\b|\bunnest\s*\(|\bcall\s+[\w.]*system\.|\b(from|join|into)\s+[\w.]*"', re.I),
}
_ANOTHER = re.compile(r"\binsert\s+(overwrite|into)\b|\balter\s+table\b|\bdrop\s+table\b", re.IGNORECASE)
_SHOWN = 200

_PART = r"""(?:`[^`]+`|"[^"]+"|[\w$]+)"""
_NAME = rf"(?P<name>{_PART}(?:\s*\.\s*{_PART})*|'[^']+')"
_ALTER = rf"alter\s+table\s+(?:if\s+exists\s+)?{_NAME}\s+"
# sqlglot knows most of these by their first word alone, and none has a query in it.
_COMMANDS = tuple(
    (re.compile(pattern, re.IGNORECASE | re.DOTALL), operation)
    for pattern, operation in (
        (rf"show\s+partitions\s+(?:from\s+)?{_NAME}", Operation.SHOW_PARTITIONS),
        (rf"(?:msck\s+(?:repair\s+)?|repair\s+)table\s+{_NAME}", Operation.REPAIR),
        (rf"{_ALTER}recover\s+partitions", Operation.REPAIR),
        (rf"{_ALTER}add\s+(?:if\s+not\s+exists\s+)?partition\b", Operation.ADD_PARTITION),
        (rf"{_ALTER}drop\s+(?:if\s+exists\s+)?partition\b", Operation.DROP_PARTITION),
        (rf"{_ALTER}(?:exchange\s+)?partition\b", Operation.ADD_PARTITION),
        (rf"{_ALTER}set\s+location\b", Operation.SET_LOCATION),
        (rf"{_ALTER}rename\s+to\b", Operation.DROP_TABLE),
        (rf"{_ALTER}(?:add\s+columns?|(?:un)?set\s+(?:tbl)?properties|execute\s+optimize)\b", Operation.DESCRIBE),
        (rf"truncate\s+table\s+{_NAME}\s*partition\b", Operation.DROP_PARTITION),
        (rf"truncate\s+table\s+{_NAME}", Operation.CHANGE_ROWS),
        (rf"drop\s+table\s+(?:if\s+exists\s+)?{_NAME}", Operation.DROP_TABLE),
        (rf"load\s+data\b.*?\binto\s+table\s+{_NAME}", Operation.LOAD_DATA),
        (rf"analyze\s+(?:table\s+)?{_NAME}", Operation.ANALYZE),
        (
            rf"(?:optimize|vacuum|restore(?:\s+table)?|desc(?:ribe)?\s+(?:history|detail))\s+{_NAME}",
            Operation.DELTA_UPKEEP,
        ),
        (rf"(?:desc(?:ribe)?|refresh|uncache)\s+(?:(?:table|extended|formatted)\s+)*{_NAME}", Operation.DESCRIBE),
        (rf"show\s+(?:create\s+table|columns\s+(?:from|in)|tblproperties|stats\s+for)\s+{_NAME}", Operation.DESCRIBE),
    )
)
_PROCEDURE = re.compile(
    r"call\s+[\w.\"]*?(sync_partition_metadata|(?:un)?register_partition|create_empty_partition)\b", re.I
)
_WRAPPED = re.compile(r"(?:prepare\s+\S+\s+from|explain\s+analyze(?:\s+verbose)?)\s+(.*)", re.IGNORECASE | re.DOTALL)
_EXCHANGE = re.compile(r"(alter\s.*\sexchange\s+partition\b.*)\swith\s+table\s+(.+)", re.IGNORECASE | re.DOTALL)
_IMMEDIATE = re.compile(r"execute\s+immediate\s+'((?:[^']|'')*)'", re.IGNORECASE)
_NO_TABLE = re.compile(
    r"(show|explain|commit|rollback|start\s+transaction|begin|reset|deallocate|grant|revoke|comment|clear\s+cache"
    r"|add\s+(jar|file|archive)|(create|drop)\s+(temporary\s+)?(function|database|schema|role)|drop\s+view)\b",
    re.IGNORECASE,
)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
_PASSES_ON = (exp.Select, exp.Alias, exp.Group, exp.Ordered, exp.Distinct, exp.Count, exp.Is, exp.Window, exp.Partition)


@dataclass
class Script:
    """Statements that share a session."""

    engine: EngineName
    session: Session = field(default_factory=Session)
    database: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    def read(self, text: str, place: str) -> None:
        for line, typed in _split(text, "trino" if self.engine in ("trino", "athena") else "spark"):
            sql = _TEMPLATE.sub(lambda found: self.variables.get((found[1] or "").rpartition(":")[2], VARIABLE), typed)
            sql = re.sub(rf"^(?:{VARIABLE}\s+)+(?=(?:select|with)\b)", "", sql, flags=re.IGNORECASE)  # dbt's config()
            try:
                self._read_one(sql, redact(" ".join(typed.split()))[:_SHOWN])
            except ValueError as error:
                # A template may stand for any name, and so may a prepared statement or another file.
                is_open = VARIABLE in sql or re.match(r"(execute|source|run)\b|[!@\\]", sql, re.IGNORECASE)
                words = None if is_open else words_of(sql)
                self.gaps.append(Gap(Unread(place.replace("{line}", str(line)), str(error)), words))

    def _read_one(self, sql: str, shown: str) -> None:
        is_setting = _SET.fullmatch(sql) or _USE.match(sql)
        if not re.match(r"(insert|from|with|prepare|explain|execute|merge)\b", sql, re.IGNORECASE) and _ANOTHER.search(
            re.sub(r"'[^']*'", "", sql), 1
        ):
            raise ValueError("it runs into the next statement, so a semicolon is missing")
        if reset := _RESET.fullmatch(sql):  # to the cluster's own setting, which the file does not show
            key = (reset[1] or "").replace("`", "").lower()
            fields = {name for ending, name in _RESETTABLE.items() if key.endswith(ending) or not key}
            self.session = replace(self.session, **{name: getattr(Session(), name) for name in fields})
        elif not is_setting:
            self._add(sql, shown)
        elif used := _USE.match(sql):
            self.database = re.sub(r'[`"]', "", used[1]).lower().rpartition(".")[2]
        else:
            self._set(is_setting[1].replace("`", ""), is_setting[2].strip("'\" "))

    def _add(self, sql: str, shown: str) -> None:
        # Athena's DDL is Hive's, and a file that shows no engine may be for either.
        first, *others = {"spark": ["spark"], "trino": ["trino"], "athena": ["trino", "spark"]}.get(
            self.engine, ["spark", "trino"]
        )
        try:
            accesses, columns = _read_statement(sql, first, self.database)
        except ValueError:
            if not others:
                raise
            accesses, columns = _read_statement(sql, others[0], self.database)
        if self.engine == "sql" and '"' in sql:  # "x" is a text to Spark, and a column to Trino
            try:
                columns |= _read_statement(sql, "trino", self.database)[1]
            except ValueError:
                self.engine = "spark"
        if accesses:
            self.statements.append(Statement(shown, accesses, columns, self.session))

    def _set(self, key: str, value: str) -> None:
        self.variables[key.rpartition(":")[2]] = value
        key = " ".join(key.lower().split())
        if key in ("time zone", "spark.sql.session.timezone"):
            self.session = replace(self.session, zone=None if VARIABLE in value or value.lower() == "local" else value)
        elif key == "spark.sql.sources.partitionoverwritemode":
            self.session = replace(self.session, dynamic_overwrite=value.lower() == "dynamic")
        elif key == "spark.sql.catalog.spark_catalog":
            self.session = replace(self.session, catalog=value)
        elif key.endswith("insert_existing_partitions_behavior"):
            self.session = replace(self.session, insert_overwrites=value.lower() == "overwrite")


def read_script(text: str, path: str, name: str, engine: EngineName | None) -> Workload:
    bare = " ".join(re.sub(r"'[^']*'", "''", sql) for _, sql in _split(text, "spark"))
    script = Script(engine or next((kind for kind, sign in _SIGNS.items() if sign.search(bare)), "sql"))
    if script.engine == "athena":
        script.session = Session(zone="UTC")
    script.read(text, f"{path}, line {{line}}")
    operations = {access.operation for statement in script.statements for access in statement.accesses}
    if operations <= {Operation.READ} and re.search(r"/(compiled/.+/)?models/", path):
        why = "a dbt model's file does not show how dbt writes it. Give dbt's target/run folder"
        model = EVERY, path.rpartition("/")[2].partition(".")[0].lower()
        script.statements.append(Statement(name, (TableAccess(Operation.UNKNOWN, model, detail=why),)))
    owner = re.search(r"^\W*owner\s*[:=]\s*(\S.*?)\s*(?:\*/)?\s*$", text, re.IGNORECASE | re.MULTILINE)
    job = Job(name, script.engine, path, tuple(script.statements), owner[1] if owner else None)
    return Workload((job,), tuple(script.gaps))


def _split(text: str, dialect: str) -> Iterator[tuple[int, str]]:
    """Each statement with its line, and without comments. One that cannot be parsed must not spoil the rest."""
    pieces: list[str] = []
    line = start = 1
    for piece in (*_PIECES[dialect].findall(text), ";"):
        if piece == ";":
            if pieces:
                yield start, "".join(pieces).strip()
            pieces = []
        elif piece.isspace() or piece.startswith(("--", "/*", "{#")):
            pieces += [" "] if pieces else []
        else:
            start = start if pieces else line
            pieces.append(piece)
        line += piece.count("\n")


def _read_statement(sql: str, dialect: str, database: str | None) -> tuple[tuple[TableAccess, ...], ColumnUse]:
    """`sql` has no comments. A ValueError says that it cannot be told."""
    if wrapped := _WRAPPED.fullmatch(sql):
        return _read_statement(wrapped[1], dialect, database)
    if immediate := _IMMEDIATE.match(sql):
        return _read_statement(immediate[1].replace("''", "'").strip(), dialect, database)
    if exchange := _EXCHANGE.fullmatch(sql):  # the other table loses the partition
        giving = _read_statement(f"alter table {exchange[2]} drop partition", dialect, database)[0]
        return (*_read_statement(exchange[1], dialect, database)[0], *giving), ColumnUse()
    if command := _command(sql):
        return (_placed(command, database),), ColumnUse()
    if _NO_TABLE.match(sql):
        return (), ColumnUse()
    tree = parse_sql(sql, dialect)
    if not isinstance(tree, exp.Query | exp.DML | exp.DDL | exp.Cache | exp.MultitableInserts | exp.Values):
        raise ValueError("icelift does not know this kind of statement")
    skips = bool(re.search(r"\)\s*if\s+not\s+exists\b", sql, re.IGNORECASE))
    accesses = (_placed(access, database) for access in _accesses(tree, skips))
    return tuple(dict.fromkeys(accesses)), columns_in(tree)


def columns_in(tree: exp.Expr) -> ColumnUse:
    shown, computed, trimmed, compared = set[str](), set[str](), set[str](), set[tuple[str, str]]()
    aliases = set[tuple[str, str]]()
    shown |= {EVERY for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count)}
    for join in tree.find_all(exp.Join):
        computed |= {key.name.lower() for key in join.args.get("using") or ()}
    for column in tree.find_all(exp.Column):
        names, parent = {part.name.lower() for part in column.parts}, column.parent  # any part may be a struct
        while isinstance(parent, exp.Paren):
            parent = parent.parent
        others = [node for node in parent.iter_expressions() if node.unnest() is not column] if parent else []
        if isinstance(parent, exp.Trim):
            trimmed |= names
        elif isinstance(parent, _COMPARISONS) and all(node.is_string for node in others):
            if not isinstance(parent.parent, exp.Partition):
                compared |= {(name, node.name) for name in names for node in others}
        elif isinstance(parent, _PASSES_ON):
            shown |= names
            aliases |= {(parent.alias.lower(), name) for name in names if isinstance(parent, exp.Alias)}
        else:
            computed |= names
    return ColumnUse(frozenset(shown), frozenset(computed), frozenset(compared), frozenset(trimmed), frozenset(aliases))


def _command(sql: str) -> TableAccess | None:
    if _PROCEDURE.match(sql):
        named = {key.lower(): value for key, value in re.findall(r"(\w+)\s*=>\s*'([^']*)'", sql)}
        database, table, *_ = *re.findall(r"'([^']*)'", sql), EVERY, EVERY
        name = named.get("schema_name", database).lower(), named.get("table_name", table).lower()
        return TableAccess(Operation.SYNC_PARTITIONS, name)
    for pattern, operation in _COMMANDS:
        if found := pattern.match(sql):
            parts = [part.strip("`\"'") for part in re.findall(rf"'[^']+'|{_PART}", found["name"])]
            if "/" in parts[-1]:
                return TableAccess(operation, path=parts[-1])
            return TableAccess(operation, tuple(".".join(parts).lower().split(".")))
    return None


def _accesses(tree: exp.Expr, skips_existing: bool) -> Iterator[TableAccess]:
    written: dict[int, TableAccess] = {}
    for node in tree.find_all(exp.Insert, exp.Delete, exp.Update, exp.Merge, exp.Create, exp.Cache):
        target = node.this.this if isinstance(node.this, exp.Schema) else node.this
        if isinstance(target, exp.Directory):
            yield TableAccess(Operation.OVERWRITE, path=target.name)
        elif isinstance(target, exp.Table):
            written[id(target)] = _write(node, target, skips_existing)
    for table in tables_in(tree):
        access, path = written.get(id(table), TableAccess(Operation.READ)), path_of(table)
        if path:
            yield replace(access, path=path)
        elif name := name_of(table):
            yield replace(access, table=name)
    if isinstance(tree, exp.Create):  # a table or a temporary view over a folder
        own = written.get(id(tree.this.this if isinstance(tree.this, exp.Schema) else tree.this))
        for option in tree.find_all(exp.Property):
            is_path = isinstance(option, exp.LocationProperty) or option.name.lower() in ("path", "external_location")
            value = option.args.get("value") or option.this
            if is_path and own and value and value.is_string:
                yield TableAccess(
                    Operation.OVERWRITE if tree.expression else Operation.READ, path=value.name, detail="location"
                )


def _write(node: exp.Expr, table: exp.Table, skips_existing: bool) -> TableAccess:
    if isinstance(node, exp.Create | exp.Cache):
        replaces = node.args.get("replace") and node.args.get("kind") == "TABLE"
        return TableAccess(Operation.REPLACE_TABLE if replaces else Operation.DESCRIBE)
    if not isinstance(node, exp.Insert) or node.args.get("where"):  # REPLACE WHERE means the same to Iceberg
        return TableAccess(Operation.CHANGE_ROWS)
    if not node.args.get("overwrite"):
        return TableAccess(Operation.APPEND)
    clause = table.args.get("partition") or node.args.get("partition")
    keys = (
        frozenset(term.this.name.lower() for term in clause.expressions if isinstance(term, exp.EQ)) if clause else ()
    )
    return TableAccess(
        Operation.OVERWRITE_IF_ABSENT if skips_existing else Operation.OVERWRITE, static_keys=frozenset(keys)
    )


def _placed(access: TableAccess, database: str | None) -> TableAccess:
    """A catalog's name is dropped, since every engine has its own for this one."""
    if access.path:
        return replace(access, path=access.path.replace(VARIABLE, EVERY))
    name: Name = tuple(part.replace(VARIABLE, EVERY) for part in (database or EVERY, *access.table))[-2:]
    if access.table == (VARIABLE,):  # it may hold the database too
        name = EVERY, EVERY
    table, _, metadata = name[1].partition("$")
    if metadata:
        operation = Operation.READ_PARTITIONS if metadata == "partitions" else Operation.DESCRIBE
        return replace(access, operation=operation, table=(name[0], table))
    return replace(access, table=name)
