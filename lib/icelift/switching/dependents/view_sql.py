"""The tables that a view's SQL names. Not a parser: it only follows where a table's name can stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

_COMMENT = r"--[^\n]*|/\*.*?\*/"
_QUOTED = r"`(?:[^`]|``)*`"
# Hive and Spark take double quotes for a string, with backslash escapes. Standard SQL takes them for a name.
_HIVE = re.compile(rf"""({_COMMENT})|r'[^']*'|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|({_QUOTED}|\w+)|\S""", re.DOTALL)
_STANDARD = re.compile(rf"""({_COMMENT})|'[^']*'|("(?:[^"]|"")*"|{_QUOTED}|\w+)|\S""", re.DOTALL)
_ENDS_FROM = {"select", "where", "group", "having", "order", "sort", "cluster", "distribute", "window", "values"}
_TAKES_FROM = {"extract", "trim", "substring", "substr", "overlay"}  # as in extract(year FROM day)


@dataclass
class _Level:
    """One depth of parentheses."""

    opener: str = ""
    in_from: bool = False


def tables_named(sql: str, *, standard: bool) -> set[tuple[str, ...]]:
    """In lower case. A WITH clause's own names are among them."""
    tables, levels = set(), [_Level()]
    expected, previous = False, ("", "")
    for word, path in _terms(sql.lower(), _STANDARD if standard else _HIVE):
        level = levels[-1]
        if word == "(":
            levels.append(_Level(previous[1], in_from=expected))
        elif word == ")":
            levels, expected = levels[:-1] or levels, False
        elif word == "from":
            compares = previous in (("is", "distinct"), ("not", "distinct"))
            expected = not compares and level.opener not in _TAKES_FROM
            level.in_from |= expected
        elif word in _ENDS_FROM and not (expected and previous[1] != "("):  # some are also names of tables
            level.in_from = expected = False
        else:
            if expected and path:
                tables.add(path)
            expected = word in ("join", "table") or (word == "," and level.in_from)
        previous = (previous[1], word)
    return tables


def _terms(sql: str, tokens: re.Pattern[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each term as written, so that a quoted or dotted name is no keyword, and its parts if it is a name."""
    text = ""
    path: tuple[str, ...] = ()
    for token in tokens.finditer(sql):
        comment, name = token.groups()
        if comment:
            continue
        if path and (token[0] == "." or (name and text.endswith("."))):
            text, path = text + token[0], path + _parts(name)
            continue
        if text:
            yield text, path
        text, path = token[0], _parts(name)
    yield text, path


def _parts(name: str | None) -> tuple[str, ...]:
    if name and name[0] in '`"':
        return tuple(name[1:-1].replace(name[0] * 2, name[0]).split("."))  # Hive before 3 reads `db.t` as two names
    return (name,) if name else ()
