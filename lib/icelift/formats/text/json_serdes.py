"""The JSON SerDes: Hive's own, and OpenX's with its loose syntax.

Under ignore.malformed.json a line becomes nulls only if OpenX would reject it, so strict JSON is not enough.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from icelift.core.columns import Column, Kind
from icelift.formats.text import spellings
from icelift.formats.text.dialect import Settings, encoding_of, hive_framing, is_on, unsupported
from icelift.formats.text.json_lines import JsonLines, Object, decode, decoder, path_framing
from icelift.formats.text.times import hive_times, openx_times


class HiveJson(JsonLines):
    """Hive's own JsonSerDe, and HCatalog's."""

    def __init__(self, columns: Sequence[Column], settings: Settings) -> None:
        super().__init__(columns)
        self.encoding = encoding_of(settings, "serialization.encoding")
        self.framing = path_framing(settings, columns, self.encoding, hive_framing(settings))
        self.spellings = {
            **spellings.integers(zero_fraction=True),
            **spellings.floats(),
            **spellings.decimals(),
            **spellings.booleans(null_word=False),
            **hive_times(settings, columns),
        }
        self._decoder = decoder()
        self._allows_empty_lines = is_on(settings, "text.null.empty.line")
        self._binary_format = settings.get("json.binary.format", "base64").lower()
        if self._binary_format not in ("base64", "rawstring"):
            raise unsupported(settings, "json.binary.format")

    def rows(self, line: str) -> list[Object]:
        if not line.strip():
            if self._allows_empty_lines:
                return [{}]
            raise ValueError("it is empty, which Hive's JsonSerDe refuses. Remove it, or set text.null.empty.line")
        if not isinstance(row := decode(line.rstrip(", \t"), self._decoder), dict):
            raise ValueError("it is not a JSON object")
        return [row]

    def fields(self, objects: list[Object], columns: Sequence[Column], wanted: Sequence[int]) -> list[list[Any]]:
        names = [column.name.lower() for column in columns]
        # A key names a column in any case, or by position as Hive's own output does.
        meanings = {name: name for name in names} | {f"_col{index}": name for index, name in enumerate(names)}
        keys = {key: meanings.get(key.lower(), key) for key in set(chain.from_iterable(objects))}
        if any(key != name for key, name in keys.items()):
            objects = [{keys[key]: value for key, value in fields.items()} for fields in objects]
        return [[fields.get(names[index]) for fields in objects] for index in wanted]

    def binary(self, value: Any, column: Column) -> bytes:
        if self._binary_format == "rawstring" and isinstance(value, str):
            return value.encode()
        return super().binary(value, column)


_MAPPING = "mapping."
_NEXT_RECORD = re.compile(r"\}\s*\{")


class OpenxJson(JsonLines):
    """The OpenX JsonSerDe, which Athena and Glue crawlers choose for JSON."""

    def __init__(self, columns: Sequence[Column], settings: Settings) -> None:
        super().__init__(columns)
        self.encoding = encoding_of(settings, "serialization.encoding")
        self.framing = path_framing(settings, columns, self.encoding, hive_framing(settings))
        self.spellings = {
            **spellings.integers(zero_fraction=True, hexadecimal=True),
            **spellings.floats(),
            **spellings.decimals(),
            **spellings.booleans(null_word=False),
            **openx_times(settings, columns),
        }
        self._ignores_malformed = is_on(settings, "ignore.malformed.json")
        self._ignores_case = is_on(settings, "case.insensitive", default=True)
        self._dots_in_keys = is_on(settings, "dots.in.keys")
        self._mapped = {
            name.removeprefix(_MAPPING).lower(): key.lower() if self._ignores_case else key
            for name, key in settings.items()
            if name.startswith(_MAPPING)
        }
        self._decoder = decoder(self._object)

    def rows(self, line: str) -> list[Object]:
        try:
            row = self._parsed(line.strip(spellings.BLANKS))
        except MalformedError as error:
            if _NEXT_RECORD.search(line):
                raise ValueError(f"{error}, and more records follow on the line") from None
            if self._ignores_malformed:
                return [{}]
            raise ValueError(f"{error}. Mend it, or set ignore.malformed.json to read it as a row of nulls") from None
        if isinstance(row, dict):
            return [row]
        if any(isinstance(extra, dict) for extra in row[len(self.columns) :]):
            raise ValueError("it is an array of records, which OpenX cuts to one row. Give the table the jsonPath $[*]")
        return [self._by_position(row, self.columns)]

    def _parsed(self, line: str) -> Any:
        if not line:
            return {}
        if line[0] not in "{[":
            raise MalformedError("it is not a JSON object")
        try:
            return self._decoder.decode(line)
        except json.JSONDecodeError:
            loose = LooseJson(line, self._object)
        row = loose.value()
        if "{" in loose.rest or "[" in loose.rest:
            raise ValueError("it holds several records, but is not strict JSON. Put each on a line of its own")
        return row

    def _object(self, pairs: list[tuple[str, Any]]) -> Object:
        fields = {key.lower(): value for key, value in pairs} if self._ignores_case else dict(pairs)
        if len(fields) < len(pairs):
            raise MalformedError("an object has one key twice" + (", ignoring case" if self._ignores_case else ""))
        return fields

    def _key(self, column: Column) -> str:
        return self._mapped.get(column.name.lower(), column.name.lower())

    def _by_position(self, values: list[Any], columns: Sequence[Column]) -> Object:
        return dict(zip(map(self._key, columns), values, strict=False))

    def fields(self, objects: list[Object], columns: Sequence[Column], wanted: Sequence[int]) -> list[list[Any]]:
        dotted = sorted(key for key in set(chain.from_iterable(objects)) if "." in key) if self._dots_in_keys else []
        values = []
        for column in (columns[index] for index in wanted):
            key = self._key(column)
            if others := [other for other in dotted if other.replace(".", "_") == column.name.lower()]:
                values.append([next((fields[k] for k in (key, *others) if k in fields), None) for fields in objects])
            else:
                values.append([fields.get(key) for fields in objects])
        return values

    def reshaped(self, value: Any, column: Column) -> Any:
        if column.kind is Kind.LIST:
            return None if value == "" else [value]
        if isinstance(value, str) and not value.strip(spellings.BLANKS):
            return None
        if column.kind is Kind.STRUCT and isinstance(value, list):
            return self._by_position(value, column.children)
        return super().reshaped(value, column)


_BLANKS = re.compile(r"[\x01-\x20]*")
_WORD = re.compile(r"""[^\x00-\x1f,:\]}/\\"\[{;=#]*""")
_STRINGS = {mark: re.compile(rf"{mark}((?:[^{mark}\\\x00\r\n]|\\.)*+){mark}", re.DOTALL) for mark in "\"'"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPES = dict(zip("btnfr\"'\\/", "\b\t\n\f\r\"'\\/", strict=True)) | {"a": "\a\t", "v": "\t"}  # as OpenX has them
_CONSTANTS = {"true": True, "false": False, "null": None}


class MalformedError(ValueError):
    """OpenX would reject the line."""


class LooseJson:
    """Parses the loose JSON that OpenX reads, with its bare words, single quotes, `=` and `;`."""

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
