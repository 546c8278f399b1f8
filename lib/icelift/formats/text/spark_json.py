"""Spark's `USING json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import FLOATS, INTEGERS, TEMPORAL, Column, Kind
from icelift.formats.text.dialect import Settings, encoding_of, is_on
from icelift.formats.text.json_lines import JsonLines, Object, decode, decoder
from icelift.formats.text.lines import Framing
from icelift.formats.text.spark_options import BLANK_LINE, check_options, line_separator, spark_spellings
from icelift.formats.text.spellings import spoiled
from icelift.formats.text.times import from_epoch

_INFINITIES = {"+INF": "Infinity", "-INF": "-Infinity"}
_NON_NUMBERS = {*_INFINITIES, "NaN", "Infinity", "+Infinity", "-Infinity"}


class SparkJson(JsonLines):
    has_multirow_lines = True  # an array of objects is a row for each

    def __init__(self, columns: Sequence[Column], options: Settings) -> None:
        super().__init__(columns)
        check_options(options, columns)
        self.encoding = encoding_of(options, "encoding", "charset")
        self.framing = Framing(line_separator(options, self.encoding), BLANK_LINE)
        self.spellings = spark_spellings(options, columns, _INFINITIES)
        self._non_numbers = _NON_NUMBERS if is_on(options, "allownonnumericnumbers", default=True) else set()
        self._decoder = decoder(strict=not is_on(options, "allowunquotedcontrolchars"))

    def count(self, lines: pa.Array) -> int:
        arrays = lines.filter(pc.match_substring_regex(lines, r"^\s*\["))
        return len(lines) - len(arrays) + sum(len(self.objects(arrays[at : at + 1])) for at in range(len(arrays)))

    def rows(self, line: str) -> list[Object]:
        value = decode(line, self._decoder)
        if isinstance(value, dict):
            return [value]
        if not isinstance(value, list) or not all(isinstance(row, dict) for row in value):
            raise ValueError("it is neither a JSON object nor an array of them")
        return value

    def fields(self, objects: list[Object], columns: Sequence[Column], wanted: Sequence[int]) -> list[list[Any]]:
        return [[fields.get(name) for fields in objects] for name in (columns[index].name for index in wanted)]

    def reshaped(self, value: Any, column: Column) -> Any:
        return None if value == "" else super().reshaped(value, column)

    def text(self, values: list[Any], column: Column) -> pa.Array:
        """Spark takes no number or boolean from a string, and of numbers only whole seconds as a time."""
        kind = column.kind
        if kind in (*INTEGERS, *FLOATS, Kind.BOOLEAN):
            allowed = self._non_numbers if kind in FLOATS else ()
            values = [spoiled(v, kind) if type(v) is str and v not in allowed else v for v in values]
            if kind in FLOATS and b"-0" in values:  # an integer to Spark, so it has no sign
                values = [b"0" if value == b"-0" else value for value in values]
        elif kind in TEMPORAL and bytes in set(map(type, values)):
            numbers = pa.array([_time(v.decode(), kind) if type(v) is bytes else None for v in values], pa.string())
            return pc.coalesce(numbers, super().text(values, column))
        return super().text(values, column)


def _time(number: str, kind: Kind) -> str:
    return (kind is Kind.TIMESTAMPTZ and "." not in number and from_epoch(number, kind)) or spoiled(number, kind)
