"""One JSON value a line, turned into columns: what the three JSON dialects share.

A parsed number is the bytes of its digits, so it is neither rounded nor mistaken for a string.
"""

from __future__ import annotations

import base64
import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from icelift.core.columns import Column, Kind
from icelift.formats.text.arrays import NOT_UTF8, nested
from icelift.formats.text.dialect import Dialect
from icelift.formats.text.json_records import one_record_a_line
from icelift.formats.text.lines import LineBlock
from icelift.formats.text.spellings import Spellings, leaf_text

Object = dict[str, Any]
_LINES_AT_ONCE = 2048  # as Python objects they take many times their size
_NO_FIELDS: Object = {}
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_SHAPES = {dict: "an object", list: "an array", str: "a string", bytes: "a number", bool: "a boolean"}


def decoder(
    on_object: Callable[[list[tuple[str, Any]]], Object] | None = None, *, strict: bool = True
) -> json.JSONDecoder:
    keep = str.encode
    return json.JSONDecoder(
        parse_int=keep, parse_float=keep, parse_constant=keep, object_pairs_hook=on_object, strict=strict
    )


def decode(line: str, json_decoder: json.JSONDecoder) -> Any:
    try:
        return json_decoder.decode(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()} at character {error.pos + 1}"
        raise ValueError(f"it is not whole JSON ({cause}). A record must end on the line that it starts on") from None


def printed(value: Any) -> str:
    """As compact JSON."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{printed(key)}:{printed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(printed, value)) + "]"
    return value.decode() if isinstance(value, bytes) else _ENCODER.encode(value)


class JsonLines(Dialect):
    """The base of the JSON dialects."""

    words = "JSON"
    spellings: Spellings

    @abstractmethod
    def rows(self, line: str) -> list[Object]: ...

    @abstractmethod
    def fields(self, objects: list[Object], columns: Sequence[Column], wanted: Sequence[int]) -> list[list[Any]]:
        """For each wanted column, its value in each object."""

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[LineBlock]:
        for block in super().blocks(chunks):
            yield from [block] if self.framing.cut else one_record_a_line(block, self.encoding)

    def reshaped(self, value: Any, column: Column) -> Any:
        """For a value whose shape is not its nested column's."""
        raise ValueError(f"column {column.name!r} is a {column.kind}, but its value is {_SHAPES[type(value)]}")

    def text(self, values: list[Any], column: Column) -> pa.Array:
        texts = [v if v is None or type(v) is str or type(v) is bytes else printed(v) for v in values]
        try:
            return leaf_text(pa.array(texts, pa.binary()), column, self.spellings)
        except UnicodeError:
            raise ValueError(f"column {column.name!r} holds half of a surrogate pair, which is no character") from None

    def binary(self, value: Any, column: Column) -> bytes:
        try:
            letters = "".join(value.split())
            return base64.b64decode(letters + "=" * (-len(letters) % 4), validate=True)
        except (ValueError, TypeError, AttributeError):
            raise ValueError(f"column {column.name!r} is binary, but its value is not base64") from None

    def parse(self, lines: pa.Array, wanted: Sequence[int]) -> list[pa.Array]:
        parts = []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            objects = self.objects(lines[start : start + _LINES_AT_ONCE])
            parts.append(self._columns(objects, self.columns, wanted))
        return [pa.concat_arrays(arrays) for arrays in zip(*parts, strict=True)]

    def objects(self, lines: pa.Array) -> list[Object]:
        try:
            texts = lines.cast(pa.string()).to_pylist()
        except pa.ArrowInvalid:
            raise ValueError(f"it {NOT_UTF8}") from None
        return list(chain.from_iterable(map(self.rows, texts)))

    def _columns(self, objects: list[Object], columns: Sequence[Column], wanted: Sequence[int]) -> list[pa.Array]:
        values = self.fields(objects, columns, wanted)
        return [self._column(column, columns[index]) for column, index in zip(values, wanted, strict=True)]

    def _column(self, values: list[Any], column: Column) -> pa.Array:
        if column.kind is Kind.BINARY:
            return pa.array([None if value is None else self.binary(value, column) for value in values], pa.binary())
        if not column.nested:
            return self.text(values, column)
        shape = list if column.kind is Kind.LIST else dict
        values = [v if v is None or type(v) is shape else self.reshaped(v, column) for v in values]
        nulls = pa.array([value is None for value in values], pa.bool_())
        values = [value or _NO_FIELDS for value in values]
        if column.kind is Kind.STRUCT:
            return nested(column, self._columns(values, column.children, range(len(column.children))), nulls)
        parts = [values] if column.kind is Kind.LIST else [values, [value.values() for value in values]]
        flat = (list(chain.from_iterable(part)) for part in parts)
        children = list(map(self._column, flat, column.children))
        if column.kind is Kind.MAP and children[0].null_count:
            raise ValueError(f"column {column.name!r} has a key that is empty or null, which no map can hold")
        return nested(column, children, nulls, pa.array(accumulate(map(len, values), initial=0), pa.int32()))
