"""The ways in which each engine spells dates and timestamps, and the common part of Java's patterns for them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial

from icelift.core.columns import TIMESTAMPS, Column, Kind, leaves
from icelift.formats.text.dialect import Settings, unsupported
from icelift.formats.text.spellings import BLANKS, Spelling, Spellings, is_null_word

Parser = Callable[[str], str | None]
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name: str(number) for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])}
_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_NUMERIC = {"M": "month", "d": "day", "H": "hour", "h": "clock", "m": "minute", "s": "second"}
_SPARK_ZONES = {
    "X": "Z|[+-][0-9]{2}(?:[0-9]{2})?",
    "XX": "Z|[+-][0-9]{4}",
    "XXX": "Z|[+-][0-9]{2}:[0-9]{2}",
    "xx": "[+-][0-9]{4}",
    "xxx": "[+-][0-9]{2}:[0-9]{2}",
    **dict.fromkeys(("Z", "ZZ", "ZZZ"), "[+-][0-9]{4}"),
    "ZZZZZ": "Z|[+-][0-9]{2}:[0-9]{2}",
}
_JODA_ZONES = dict.fromkeys(("Z", "ZZ"), "Z|[+-][0-9]{2}(?::?[0-9]{2})?")


def compile_pattern(pattern: str, *, joda: bool) -> Parser | None:
    """None for a pattern that we cannot follow. Hive's patterns are Joda's, and Spark's are those of java.time."""
    parts = [_expression(token[0], joda) for token in _TOKEN.finditer(pattern)]
    if None in parts:
        return None
    try:
        form = re.compile("".join(filter(None, parts)), re.IGNORECASE | re.ASCII)
    except re.error:  # a field twice, or a bracket without its partner
        return None
    names = form.groupindex
    if "year" not in names or ("clock" in names) != ("half" in names) or {"clock", "hour"} <= names.keys():
        return None
    return lambda text: _iso(found.groupdict()) if (found := form.fullmatch(text)) else None


def _expression(token: str, joda: bool) -> str | None:
    letter, width = token[0], len(token)
    if letter == "'":
        return re.escape(token[1:-1].replace("''", "'") or "'") if width > 1 else None
    if token in ("yyyy", "y") or token == ("YYYY" if joda else "uuuu"):
        return "(?P<year>[0-9]{4})"
    if token == "yy" and not joda:  # Joda's century depends on today's date
        return "(?P<year>[0-9]{2})"
    if token in ("MMM", "MMMM"):
        names = _MONTH_NUMBERS if joda else [name if width == 4 else name[:3] for name in _MONTHS]
        return f"(?P<month>{'|'.join(names)})"
    if letter in _NUMERIC and width <= 2:
        return f"(?P<{_NUMERIC[letter]}>[0-9]{{{1 if joda else width},2}})"
    if letter == "S" and width <= 9:
        return f"(?P<fraction>[0-9]{{1,{width}}})"
    if token == "a":
        return "(?P<half>[AP]M)"
    if zone := (_JODA_ZONES if joda else _SPARK_ZONES).get(token):
        return f"(?P<zone>{zone})"
    if token in "[]" and not joda:
        return "(?:" if token == "[" else ")?"
    return None if letter.isascii() and letter.isalpha() else re.escape(token)


def _iso(fields: dict[str, str | None]) -> str | None:
    year, month, day = fields["year"], fields.get("month") or "1", fields.get("day") or "1"
    hour, minute, second = (int(fields.get(name) or 0) for name in ("hour", "minute", "second"))
    if not year:
        return None
    if clock := fields.get("clock"):
        if not 1 <= int(clock) <= 12:
            return None
        hour = int(clock) % 12 + (12 if (fields["half"] or "").upper() == "PM" else 0)
    date = f"{year if len(year) == 4 else '20' + year}-{_MONTH_NUMBERS.get(month.lower(), month):0>2}-{day:0>2}"
    fraction = f".{fields['fraction']}" if fields.get("fraction") else ""
    zone = (fields.get("zone") or "").upper().replace(":", "")
    zone = f"{zone[:3]}:{zone[3:] or '00'}" if len(zone) > 1 else zone
    return f"{date} {hour:02}:{minute:02}:{second:02}{fraction}{zone}"


_DATE = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
_TIME = r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(?:\.[0-9]{1,9})?"
_JDBC = f"{_DATE} {_TIME}"
_ISO = f"{_DATE}[ T]{_TIME}(?:Z|[+-][0-9]{{2}}:?[0-9]{{2}})?"
_HAS_DIGITS = "[ -~]*[0-9][ -~]*"
_SPARK_PATTERNS = {Kind.DATE: "dateformat", Kind.TIMESTAMPTZ: "timestampformat", Kind.TIMESTAMP: "timestampntzformat"}


def from_epoch(text: str, kind: Kind, *, digits: int = 0) -> str | None:
    """`text` counts seconds, or with three `digits` milliseconds."""
    if not re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,9})?", text):
        return None
    seconds, nanos = divmod(int(Decimal(text).scaleb(9 - digits)), 10**9)
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    except OverflowError:
        return None
    fraction = f".{nanos:09}".rstrip("0") if nanos else ""
    return f"{moment}{fraction}{'Z' if kind is Kind.TIMESTAMPTZ else ''}"


def hive_times(settings: Settings, columns: Sequence[Column]) -> Spellings:
    return {Kind.DATE: Spelling(_DATE), **_timestamps(settings, columns, _JDBC, lambda text, kind: None)}


def athena_csv_times(settings: Settings, columns: Sequence[Column]) -> Spellings:
    """Under OpenCSVSerde, Athena counts days and milliseconds since 1970."""
    return {Kind.DATE: Spelling(_DATE, _from_days), **_timestamps(settings, columns, _JDBC, _from_millis)}


def openx_times(settings: Settings, columns: Sequence[Column]) -> Spellings:
    def from_number(text: str, kind: Kind) -> str | None:
        return from_epoch(text, kind, digits=3 if len(text) >= 13 and "." not in text else 0)

    return {Kind.DATE: Spelling(f"{_DATE}(?:[ T]{_TIME})?"), **_timestamps(settings, columns, _ISO, from_number)}


def spark_times(options: Settings, columns: Sequence[Column]) -> Spellings:
    """Without a pattern, Spark's readers take what its cast takes."""
    spellings = {}
    for kind in _SPARK_PATTERNS.keys() & {leaf.kind for leaf in leaves(columns)}:
        key = _SPARK_PATTERNS[kind]
        parse = compile_pattern(options[key], joda=False) if key in options else str
        if parse is None:
            raise unsupported(options, key, "a pattern that icelift cannot follow")
        zone = options.get("timezone") if kind is Kind.TIMESTAMPTZ else None
        plain = "" if key in options or zone else _HAS_DIGITS
        spellings[kind] = Spelling(plain, partial(_spark_time, parse, kind, zone))
    return spellings


def _spark_time(parse: Parser, kind: Kind, zone: str | None, text: str) -> str | None:
    if is_null_word(text) or (parsed := parse(text)) is None:
        return None
    if kind is Kind.DATE:
        return parsed.removesuffix(" 00:00:00")
    if not zone or re.search(":[0-9.]+ ?[A-Za-z+-]", parsed):
        return parsed
    if not (found := re.fullmatch(f"({_DATE})(?:[ T]([0-9][0-9:.]*))?", parsed.strip(BLANKS))):
        return None
    time = found[2] or "00"
    return f"{found[1]} {time}{':00' * (2 - time.count(':'))} {zone}"


def _from_millis(text: str, kind: Kind) -> str | None:
    return from_epoch(text, kind, digits=3)


def _from_days(text: str) -> str | None:
    days = int(text) + date(1970, 1, 1).toordinal() if re.fullmatch("-?[0-9]{1,7}", text) else 0
    return str(date.fromordinal(days)) if 1 <= days <= date.max.toordinal() else None


def _timestamps(
    settings: Settings, columns: Sequence[Column], usual: str, from_number: Callable[[str, Kind], str | None]
) -> Spellings:
    """The table's own formats come first, then the usual form, then a number."""

    def spelling(kind: Kind) -> Spelling:
        parsers = _own_formats(settings, kind)

        def respell(text: str) -> str | None:
            for parse in parsers:
                if parsed := parse(text):
                    return parsed
            trimmed = text.strip(BLANKS)
            return trimmed if re.fullmatch(usual, trimmed) else from_number(text, kind)

        return Spelling("" if parsers else usual, respell)

    return {kind: spelling(kind) for kind in TIMESTAMPS & {leaf.kind for leaf in leaves(columns)}}


def _own_formats(settings: Settings, kind: Kind) -> list[Parser]:
    parsers: list[Parser] = []
    for escaped in re.findall(r"(?:\\.|[^,])+", settings.get("timestamp.formats", "")):
        pattern = re.sub(r"\\(.)", r"\1", escaped)
        is_millis = pattern.lower() == "millis"
        parser = partial(_from_millis, kind=kind) if is_millis else compile_pattern(pattern, joda=True)
        if parser is None:
            raise unsupported(settings, "timestamp.formats", "a pattern that icelift cannot follow")
        parsers.append(parser)
    return parsers
