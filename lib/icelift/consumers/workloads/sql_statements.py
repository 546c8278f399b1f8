"""What one statement of SQL does, and to which tables and columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from icelift.consumers.sql_trees import Name, name_of, parse_sql, path_of, tables_in
from icelift.consumers.usage import EVERY, VARIABLE, ColumnUse, Operation, TableAccess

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


def read_statement(sql: str, dialect: str, database: str | None) -> tuple[tuple[TableAccess, ...], ColumnUse]:
    """`sql` has no comments. A ValueError says that it cannot be told."""
    if wrapped := _WRAPPED.fullmatch(sql):
        return read_statement(wrapped[1], dialect, database)
    if immediate := _IMMEDIATE.match(sql):
        return read_statement(immediate[1].replace("''", "'").strip(), dialect, database)
    if exchange := _EXCHANGE.fullmatch(sql):  # the other table loses the partition
        giving = read_statement(f"alter table {exchange[2]} drop partition", dialect, database)[0]
        return (*read_statement(exchange[1], dialect, database)[0], *giving), ColumnUse()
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
