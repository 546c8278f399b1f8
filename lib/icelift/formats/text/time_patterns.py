"""The common part of Java's date and time patterns, as parsers that give ISO text."""

from __future__ import annotations

import re
from collections.abc import Callable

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
