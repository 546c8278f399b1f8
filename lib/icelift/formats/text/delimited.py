"""Hive's delimited text: LazySimpleSerDe."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind
from icelift.formats.text import spellings
from icelift.formats.text.arrays import field_at, mended, nested, null_where, split_each
from icelift.formats.text.dialect import (
    Dialect,
    Settings,
    UnsupportedSettingError,
    encoding_of,
    hive_framing,
    is_on,
    unsupported,
)
from icelift.formats.text.times import hive_times

# Below the three levels that a table can name, Hive takes bytes that text is unlikely to hold.
_DEEPER_SEPARATORS = bytes([*range(4, 9), 11, *range(14, 27), *range(28, 32), *range(128, 256)])
_LINE_BREAKS = {b"n": b"\n", b"r": b"\r"}


class Delimited(Dialect):
    """Hive's LazySimpleSerDe."""

    words = "delimited text"

    def __init__(self, columns: Sequence[Column], settings: Settings) -> None:
        super().__init__(columns)
        self.framing = hive_framing(settings)
        self.encoding = encoding_of(settings, "serialization.encoding")
        self._separators = _separators(settings)
        self._escape = _byte(settings["escape.delim"], b"\\") if "escape.delim" in settings else None
        self._null = settings.get("serialization.null.format", "\\N").encode()
        self._last_takes_rest = is_on(settings, "serialization.last.column.takes.rest")
        self._base64 = is_on(settings, "hive.serialization.decode.binary.as.base64", default=True)
        self._spellings = {
            **spellings.integers(zero_fraction=True),
            **spellings.floats(),
            **spellings.decimals(),
            **spellings.booleans(extended=is_on(settings, "hive.lazysimple.extended_boolean_literal")),
            **hive_times(settings, columns),
        }
        levels = 1 + max(map(_levels, columns), default=0)
        if levels > len(self._separators):
            raise UnsupportedSettingError("columns nested more deeply than Hive has separators for")
        if self._escape and self._escape in self._separators[:levels]:
            raise unsupported(settings, "escape.delim", "it is a delimiter too")

    def parse(self, lines: pa.Array, wanted: Sequence[int]) -> list[pa.Array]:
        fields = self._fields(lines, len(self.columns), 0)
        return [self._column(field_at(fields, index), self.columns[index], 1) for index in wanted]

    def _column(self, raw: pa.Array, column: Column, level: int) -> pa.Array:
        raw = null_where(raw, self._null)
        if not column.nested:
            return self._leaf(raw, column)
        if column.kind is Kind.STRUCT:
            fields = self._fields(raw, len(column.children), level)
            parts = [self._column(field_at(fields, i), child, level + 1) for i, child in enumerate(column.children)]
            return nested(column, parts, raw.is_null())
        items = self._split(null_where(raw, b""), level)  # an empty field has no items, not one empty item
        if column.kind is Kind.LIST:
            parts = [self._column(items.values, column.children[0], level + 1)]
        else:
            pairs = self._split(items.values, level + 1, 1)
            parts = [self._column(field_at(pairs, i), child, level + 2) for i, child in enumerate(column.children)]
        return nested(column, parts, raw.is_null(), items.offsets)

    def _leaf(self, raw: pa.Array, column: Column) -> pa.Array:
        if column.kind is Kind.BINARY:
            return mended(raw, raw.is_valid(), spellings.hive_binary) if self._base64 else raw
        if column.kind is Kind.STRING and self._escape:
            escaped = re.compile(re.escape(self._escape) + b"(.)", re.DOTALL)
            raw = mended(raw, pc.match_substring(raw, self._escape), lambda value: escaped.sub(_unescaped, value))
        return spellings.leaf_text(raw, column, self._spellings)

    def _fields(self, raw: pa.Array, count: int, level: int) -> pa.Array:
        return self._split(raw, level, count - 1 if self._last_takes_rest else count)

    def _split(self, raw: pa.Array, level: int, max_splits: int | None = None) -> pa.Array:
        separator = self._separators[level : level + 1]

        def quick(values: pa.Array) -> pa.Array:
            return pc.split_pattern(values, separator, max_splits=max_splits)

        if not self._escape:
            return quick(raw)
        marks = re.compile(re.escape(self._escape) + b".|" + re.escape(separator), re.DOTALL)

        def careful(value: bytes) -> list[bytes]:
            cuts = [mark.start() for mark in marks.finditer(value) if mark[0] == separator][:max_splits]
            return [value[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(value)], strict=True)]

        return split_each(raw, pc.match_substring(raw, self._escape + separator), quick, careful)


def _unescaped(found: re.Match[bytes]) -> bytes:
    """Hive restores line breaks whether or not serialization.escape.crlf is set: that governs only writing."""
    return _LINE_BREAKS.get(found[1], found[1])


def _separators(settings: Settings) -> bytes:
    # Hive 2 misspells the name, and Hive 3 does not.
    collections = {_byte(settings[key], b"\2") for key in ("colelction.delim", "collection.delim") if key in settings}
    if len(collections) > 1:
        raise unsupported(settings, "collection.delim", "colelction.delim differs, and engines disagree on which wins")
    field = _byte(settings.get("field.delim", settings.get("serialization.format", "")), b"\1")
    return field + min(collections, default=b"\2") + _byte(settings.get("mapkey.delim", ""), b"\3") + _DEEPER_SEPARATORS


def _byte(setting: str, default: bytes) -> bytes:
    """A number that fits Java's byte is that byte. Of anything else, only the first character's low byte counts."""
    if not setting:
        return default
    is_number = re.fullmatch("[+-]?[0-9]{1,9}", setting) and -128 <= int(setting) <= 127
    return bytes([(int(setting) if is_number else ord(setting[0])) & 0xFF])


def _levels(column: Column) -> int:
    return (2 if column.kind is Kind.MAP else 1) + max(map(_levels, column.children)) if column.children else 0
