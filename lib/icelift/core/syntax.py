"""A scanner for the small languages of the options: names, types, lists and quoted text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from icelift.core.columns import Path, fold
from icelift.core.errors import UsageError

T = TypeVar("T")

_WORD = re.compile(r"[^\s,.;:=()<>!`\"'/\[\]]+")
_NUMBER = re.compile(r"[0-9]+\b")
_BLANK = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)
_QUOTED = {mark: re.compile(f"{mark}((?:[^{mark}]|{mark}{mark})*){mark}") for mark in "`\"'"}
_SQL_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`|\w+|.""", re.DOTALL)


class Scanner:
    def __init__(self, text: str, option: str) -> None:
        self._text = text
        self._option = option
        self.position = 0

    def fail(self, expected: str) -> NoReturn:
        rest = self._rest().strip()
        found = repr(rest[:40]) if rest else "the end"
        line = f" on line {self._text.count(chr(10), 0, self.position) + 1}" if "\n" in self._text else ""
        hint = " Put backticks around a name with spaces or punctuation." if rest else ""
        raise UsageError(f"{self._option}: expected {expected}{line} but found {found}.{hint}")

    def _rest(self) -> str:
        self._skip_blank()
        return self._text[self.position : self.position + 80]

    def _skip_blank(self) -> None:
        if blank := _BLANK.match(self._text, self.position):
            self.position = blank.end()

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._skip_blank()
        found = pattern.match(self._text, self.position)
        if found:
            self.position = found.end()
        return found

    @property
    def done(self) -> bool:
        return not self._rest()

    def accept(self, *choices: str) -> str | None:
        """Take one of these marks or keywords, in any case, if it comes next."""
        for choice in choices:
            ending = r"(?!\w)" if choice[-1].isalnum() else ""
            if self.match(re.compile(r"\s+".join(map(re.escape, choice.split())) + ending, re.IGNORECASE)):
                return choice
        return None

    def expect(self, *choices: str) -> str:
        return self.accept(*choices) or self.fail(" or ".join(map(repr, choices)))

    def quoted(self, marks: str) -> str | None:
        for mark in marks:
            if found := self.match(_QUOTED[mark]):
                return found[1].replace(mark * 2, mark)
        return None

    def name(self) -> str:
        if name := self.quoted('`"'):
            return name
        return found[0] if (found := self.match(_WORD)) else self.fail("a name")

    def path(self) -> Path:
        names = [self.name()]
        while self.accept("."):
            names.append(self.name())
        return tuple(names)

    def optional_number(self) -> int | None:
        return int(found[0]) if (found := self.match(_NUMBER)) else None

    def number(self) -> int:
        number = self.optional_number()
        return self.fail("a whole number") if number is None else number

    def sql(self) -> str:
        """A SQL expression, up to the next comma outside brackets and quotes."""
        self._skip_blank()
        start, depth, type_depth, previous = self.position, 0, 0, ""
        for piece in _SQL_PIECE.finditer(self._text, start):
            token = piece[0]
            if token == "," and depth == type_depth == 0:
                break
            depth += (token in ("(", "[")) - (token in (")", "]"))
            type_depth += (token == "<" and previous in ("map", "struct", "array")) - (token == ">" and type_depth > 0)
            previous, self.position = token.lower(), piece.end()
        return self._text[start : self.position].strip() or self.fail("an expression")

    def items(self, read: Callable[[Scanner], T], *separators: str) -> tuple[T, ...]:
        """Read the whole text as a list. A separator after the last item is harmless."""
        items = []
        while not self.done:
            items.append(read(self))
            if not self.done:
                self.expect(*separators or (",",))
        return tuple(items)


def words_in_sql(sql: str) -> Iterator[str]:
    """Every word that could name a column, in lower case."""
    for token in _SQL_PIECE.findall(sql):
        if token.startswith("`"):
            yield fold(token[1:-1].replace("``", "`"))
        elif token[0] not in "'\"":
            yield fold(token)


def show_name(name: str) -> str:
    """A name as the options take it."""
    return name if re.fullmatch(r"\w+", name) else "`" + name.replace("`", "``") + "`"


def show_path(path: Path) -> str:
    return ".".join(map(show_name, path))
