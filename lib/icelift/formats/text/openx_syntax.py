"""The loose JSON that OpenX reads: bare words, single quotes, `=` and `;`, and stray commas.

Under ignore.malformed.json a line becomes nulls only if OpenX would reject it, so strict JSON is not enough.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

_BLANKS = re.compile(r"[\x01-\x20]*")
_WORD = re.compile(r"""[^\x00-\x1f,:\]}/\\"\[{;=#]*""")
_STRINGS = {mark: re.compile(rf"{mark}((?:[^{mark}\\\x00\r\n]|\\.)*+){mark}", re.DOTALL) for mark in "\"'"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPES = dict(zip("btnfr\"'\\/", "\b\t\n\f\r\"'\\/", strict=True)) | {"a": "\a\t", "v": "\t"}  # as OpenX has them
_CONSTANTS = {"true": True, "false": False, "null": None}


class MalformedError(ValueError):
    """OpenX would reject the line."""


class LooseJson:
    def __init__(self, line: str, on_object: Callable[[list[tuple[str, Any]]], Any]) -> None:
        self._line = line
        self._on_object = on_object
        self._at = 0

    @property
    def rest(self) -> str:
        return self._line[self._at :]

    def value(self) -> Any:
        if self._takes("{"):
            return self._object()
        if self._takes("["):
            return self._array()
        if self._next() in _STRINGS:
            text = _ESCAPE.sub(self._unescaped, self._match(_STRINGS[self._next()])[1])
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")  # joins the pairs
        if not (word := self._match(_WORD)[0].rstrip(" ")):
            raise self._malformed()
        return word.encode() if re.fullmatch(r"-?[0-9][0-9.eE+-]*", word) else _CONSTANTS.get(word.lower(), word)

    def _object(self) -> Any:
        pairs = []
        while not self._takes("}"):
            key = self.value()
            if not self._takes(":", "=>", "="):
                raise self._malformed()
            name = key.decode() if isinstance(key, bytes) else "null" if key is None else str(key)
            pairs.append((name.lower() if isinstance(key, bool) else name, self.value()))
            if not self._takes(",", ";") and self._next() != "}":
                raise self._malformed()
        return self._on_object(pairs)

    def _array(self) -> list[Any]:
        items = []
        while not self._takes("]"):
            items.append(None if self._next() == "," else self.value())
            if not self._takes(",", ";") and self._next() != "]":
                raise self._malformed()
        return items

    def _next(self) -> str:
        self._match(_BLANKS)
        return self._line[self._at : self._at + 1]

    def _takes(self, *marks: str) -> bool:
        self._match(_BLANKS)
        mark = next((mark for mark in marks if self._line.startswith(mark, self._at)), "")
        self._at += len(mark)
        return bool(mark)

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := pattern.match(self._line, self._at)):
            raise self._malformed()
        self._at = found.end()
        return found

    def _unescaped(self, found: re.Match[str]) -> str:
        if len(found[1]) > 1:
            return chr(int(found[1][1:], 16))
        if found[1] not in _ESCAPES:
            raise self._malformed()
        return _ESCAPES[found[1]]

    def _malformed(self) -> MalformedError:
        return MalformedError(f"it is not valid JSON near character {self._at + 1}")
