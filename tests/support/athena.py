"""Athena, whose queries really run: sqlglot reads them as Trino's SQL, and DuckDB answers."""

import uuid
from datetime import datetime

import duckdb
import sqlglot
from sqlglot import exp

from support.modelled import ModelledService

_PAGE = 2
_TYPES = {"HUGEINT": "bigint", "TIMESTAMP WITH TIME ZONE": "timestamp with time zone"}


class Athena(ModelledService):
    service = "athena"

    def __init__(self, read):
        """`read` gives the Arrow table that a name in three parts stands for."""
        super().__init__()
        self.read, self.queries, self.failure = read, {}, None

    def start_query_execution(self, **given):
        self.queries[query_id := str(uuid.uuid4())] = {"sql": given["QueryString"], "states": ["QUEUED", "RUNNING"]}
        return {"QueryExecutionId": query_id}

    def stop_query_execution(self, **_):
        pass

    def get_query_execution(self, **given):
        waiting = self.queries[given["QueryExecutionId"]]["states"]
        status = {"State": waiting.pop(0)} if waiting else self.failure or {"State": "SUCCEEDED"}
        return {"QueryExecution": {"Status": status, "Statistics": {"DataScannedInBytes": 10}}}

    def get_query_results(self, **given):
        query, start = self.queries[given["QueryExecutionId"]], int(given.get("NextToken", 0))
        if "rows" not in query:
            query["columns"], query["rows"] = self._run(query["sql"])
        cells = query["rows"][start : start + _PAGE]
        rows = [{"Data": [{} if cell is None else {"VarCharValue": _text(cell)} for cell in row]} for row in cells]
        more = {"NextToken": str(start + _PAGE)} if start + _PAGE < len(query["rows"]) else {}
        return {"ResultSet": {"Rows": rows, "ResultSetMetadata": {"ColumnInfo": query["columns"]}}, **more}

    def _run(self, sql):
        query, engine = sqlglot.parse_one(sql, read="trino"), duckdb.connect()
        [table] = query.find_all(exp.Table)
        engine.register("rows", self.read(table.catalog, table.db, table.name))
        table.replace(exp.table_("rows", quoted=True))
        answer = engine.sql(query.sql("duckdb"))
        kinds = (_TYPES.get(str(kind), str(kind).lower().partition("(")[0]) for kind in answer.types)
        columns = [{"Name": name, "Type": kind} for name, kind in zip(answer.columns, kinds, strict=True)]
        return columns, [answer.columns, *(list(row.values()) for row in answer.to_arrow_table().to_pylist())]


def _text(cell):
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M:%S.%f}" + " UTC" * bool(cell.tzinfo)
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
