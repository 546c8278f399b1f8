"""Other people's SQL as sqlglot's trees, and the tables that those name."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator

import sqlglot
from sqlglot import exp

Name = tuple[str, ...]
_FILE_FORMATS = ("parquet", "orc", "csv", "json", "text", "avro", "delta", "binaryfile")
# What engines take and sqlglot does not, as a statement that it takes and that uses the same tables.
_RESPELLINGS = (
    (r"\b(union|intersect|except|minus|all|distinct|as)(\s*\(?\s*)table\s+(?=[\w`\"])", r"\1\2 select * from "),
    (r"^\s*table\s+", "select * from "),
    (r"(\bpartition\s*\([^()]*\))\s*if\s+not\s+exists\b", r"\1"),
    (r"(\bdirectory\s+'[^']*')\s*using\s+\w+(\s*options\s*\([^()]*\))?", r"\1"),
    (r"^\s*unload\s*\((.*)\)\s*to\s*('[^']*')\s*with\s*\(.*\)\s*$", r"insert overwrite directory \2 \1"),
)

# Without a handler, Python would print sqlglot's remarks on a statement next to ours.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def parse_sql(sql: str, dialect: str) -> exp.Expr:
    """One statement. A ValueError says that it is none. What sqlglot knows only by its first word is a Command."""
    try:
        return sqlglot.parse_one(sql, read=dialect)
    except Exception:  # on some bad SQL, sqlglot fails with an error that is not its own
        for pattern, replacement in _RESPELLINGS:
            sql = re.sub(pattern, replacement, sql, flags=re.IGNORECASE | re.DOTALL)
    try:
        return sqlglot.parse_one(sql, read=dialect)
    except Exception as error:
        raise ValueError("it could not be parsed") from error


def tables_named(sql: str, *, standard: bool) -> set[Name]:
    """Those that a view's query reads, in lower case."""
    tree = parse_sql(sql, "trino" if standard else "spark")
    if isinstance(tree, exp.Command):
        raise ValueError("it is no query")
    return {name for table in tables_in(tree) if not path_of(table) and (name := name_of(table))}


def tables_in(tree: exp.Expr) -> Iterator[exp.Table]:
    """Without the names of WITH clauses."""
    return (table for table in tree.find_all(exp.Table) if not _is_cte(table))


def name_of(table: exp.Table) -> Name:
    """Empty for a table function. A part that only the running job knows is `*`."""
    this = table.this
    if isinstance(this, exp.Func):
        if not (isinstance(this, exp.Anonymous) and this.name.lower() == "identifier" and this.expressions):
            return ()
        given = this.expressions[0]
        return tuple(given.name.lower().replace("`", "").split(".")) if given.is_string else ("*", "*")
    parts = (part.name if isinstance(part, exp.Identifier) else "*" for part in table.parts)
    return tuple(name for part in parts for name in part.lower().split("."))  # Hive before 3 reads `db.t` as two


def path_of(table: exp.Table) -> str | None:
    """As in parquet.`/lake/orders`."""
    return table.name if table.db.lower() in _FILE_FORMATS and "/" in table.name else None


def _is_cte(table: exp.Table) -> bool:
    """A WITH clause's name holds after its own definition, so `WITH t AS (SELECT * FROM t)` still reads a table."""
    if table.db:
        return False
    inside = table.find_ancestor(exp.CTE)
    for node in _ancestors(table):
        clause = node.args.get("with_")
        is_written = isinstance(node, exp.Insert) and (node.this is table or node.this.this is table)
        if clause and not is_written:
            while inside and inside.depth > clause.depth + 1:
                inside = inside.find_ancestor(exp.CTE)
            is_within = not clause.args.get("recursive") and inside is not None and inside.parent is clause
            known = list(node.args["with_"].expressions)[: inside.index if inside and is_within else None]
            if any(cte.alias.lower() == table.name.lower() for cte in known):
                return True
    return False


def _ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent is not None:
        node = node.parent
        yield node
