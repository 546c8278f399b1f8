"""A file of SQL as a job: its statements in order, under the settings that it makes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from icelift.consumers.usage import (
    EVERY,
    VARIABLE,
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
from icelift.consumers.workloads.sql_statements import read_statement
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
            accesses, columns = read_statement(sql, first, self.database)
        except ValueError:
            if not others:
                raise
            accesses, columns = read_statement(sql, others[0], self.database)
        if self.engine == "sql" and '"' in sql:  # "x" is a text to Spark, and a column to Trino
            try:
                columns |= read_statement(sql, "trino", self.database)[1]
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
