"""Single values in Iceberg's own terms: days and microseconds since 1970, Decimal, text and bytes."""

from __future__ import annotations

import re
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal, Inexact, InvalidOperation
from zoneinfo import ZoneInfo

from icelift.core.columns import BYTES, FLOATS, Column, Kind

Value = bool | int | float | Decimal | str | bytes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_SUB_MICROSECOND = re.compile(r"[.,][0-9]{6}0*[1-9]")
_DAY = re.compile(r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})(?:[ T]00:00(?::00(?:[.]0*)?)?)?")
_BITS = {Kind.INT: 32, Kind.LONG: 64}


def parse_value(text: str, column: Column, timezone: str = "UTC") -> Value:
    """The value that a partition's text stands for. Raises ValueError if the column cannot hold it."""
    match column.kind:
        case Kind.STRING:
            return text.rstrip(" ") if column.trimmed else text.ljust(column.width)
        case Kind.BINARY:
            return text.encode()
        case Kind.BOOLEAN if text.lower() in ("true", "false"):
            return text.lower() == "true"
        case Kind.INT | Kind.LONG if _INTEGER.fullmatch(text):
            limit = 1 << (_BITS[column.kind] - 1)
            if -limit <= int(text) < limit:
                return int(text)
        case Kind.FLOAT | Kind.DOUBLE if _NUMBER.fullmatch(text) or text in ("NaN", "Infinity", "-Infinity"):
            return float(text) if column.kind is Kind.DOUBLE else _to_float32(float(text))
        case Kind.DECIMAL if _NUMBER.fullmatch(text):
            return _to_decimal(text, column)
        case Kind.DATE:
            day = date(*map(int, found.groups())) if (found := _DAY.fullmatch(text)) else date.fromisoformat(text)
            return (day - _EPOCH.date()).days
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ if not _SUB_MICROSECOND.search(text):
            moment = datetime.fromisoformat(text)
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=ZoneInfo(timezone) if column.kind is Kind.TIMESTAMPTZ else UTC)
            return (moment - _EPOCH) // timedelta(microseconds=1)
    raise ValueError(f"{text!r} is no {column.type_name}")


def _to_float32(value: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError as error:
        raise ValueError(f"{value} is too large for a float") from error


def _to_decimal(text: str, column: Column) -> Decimal:
    exact = Context(prec=column.precision, traps=[Inexact, InvalidOperation])
    try:
        return Decimal(text).quantize(Decimal(f"1e-{column.scale}"), context=exact)
    except ArithmeticError as error:
        raise ValueError(f"{text!r} does not fit {column.type_name}") from error


def parses(text: str, column: Column) -> bool:
    try:
        parse_value(text, column)
    except ValueError:
        return False
    return True


def prints_back(text: str, column: Column) -> bool:
    """Whether an integer or date column holds the text with nothing lost, not even a leading zero."""
    if not parses(text, column):
        return False
    return text == show_value(encode_value(parse_value(text, column)), column)


def encode_value(value: Value | None) -> str | None:
    """The text under which values travel to Spark and into the ledger. spark/sql.py holds the SQL twin."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def decode_value(encoded: str | None, column: Column) -> Value | None:
    if encoded is None or column.kind in (Kind.STRING, Kind.UUID):
        return encoded
    if column.kind is Kind.BOOLEAN:
        return encoded == "true"
    if column.kind in BYTES:
        return bytes.fromhex(encoded)
    if column.kind is Kind.DECIMAL:
        return Decimal(encoded)
    return float(encoded) if column.kind in FLOATS else int(encoded)


def show_value(encoded: str | None, column: Column) -> str:
    if encoded is None:
        return "null"
    try:
        if column.kind is Kind.DATE:
            return (_EPOCH + timedelta(days=int(encoded))).date().isoformat()
        if column.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return (_EPOCH + timedelta(microseconds=int(encoded))).replace(tzinfo=None).isoformat(" ")
    except OverflowError:  # outside Python's calendar
        return encoded
    return repr(encoded) if column.kind is Kind.STRING else encoded
