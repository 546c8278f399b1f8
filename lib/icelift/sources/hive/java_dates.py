"""The patterns of Java's DateTimeFormatter that name a moment in a folder, and steps between such moments."""

from __future__ import annotations

import calendar
import re
from datetime import datetime, timedelta

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_LETTERS = {  # the field, and the most digits that it can have; coarsest first
    "y": ("year", 4),
    "u": ("year", 4),
    "M": ("month", 2),
    "D": ("yearday", 3),
    "d": ("day", 2),
    "H": ("hour", 2),
    "m": ("minute", 2),
    "s": ("second", 2),
}
_MONTHS_IN = {"year": 12, "month": 1}
UNITS = ("year", "month", "week", "day", "hour", "minute", "second", "millisecond")


class DateFormat:
    """Raises ValueError for a pattern with letters that it does not know."""

    def __init__(self, pattern: str) -> None:
        self._tokens = [token[0] for token in _TOKEN.finditer(pattern)]
        self._fields = [token for token in self._tokens if _is_field(token)]
        unknown = [token for token in self._fields if token[0] not in _LETTERS]
        if unknown or not self._fields:
            raise ValueError(f"the format {pattern!r} has {unknown[0] if unknown else 'no field'}")
        self._regex = re.compile("".join(map(_regex, self._tokens)))
        finest = max((token[0] for token in self._fields), key=list(_LETTERS).index)
        self.unit = _LETTERS[finest][0].replace("yearday", "day")

    def print(self, moment: datetime) -> str:
        return "".join(_print(token, moment) for token in self._tokens)

    def parse(self, text: str) -> datetime | None:
        """The first moment that prints as exactly this text."""
        if not (found := self._regex.fullmatch(text)):
            return None
        read = {_LETTERS[t[0]][0]: _number(t, digits) for t, digits in zip(self._fields, found.groups(), strict=True)}
        try:
            year, month, day = read.get("year", 2000), read.get("month", 1), read.get("day", 1)
            moment = datetime(year, month, day, read.get("hour", 0), read.get("minute", 0), read.get("second", 0))
            if "yearday" in read:
                moment = moment.replace(month=1, day=1) + timedelta(days=read["yearday"] - 1)
        except (ValueError, OverflowError):
            return None
        return moment if self.print(moment) == text else None


def add(moment: datetime, count: int, unit: str) -> datetime:
    """As in Java, a day that the new month lacks becomes its last."""
    if unit not in _MONTHS_IN:
        return moment + timedelta(**{f"{unit}s": count})
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS_IN[unit], 12)
    return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))


def first_step_from(moment: datetime, start: datetime, interval: int, unit: str) -> datetime:
    """The first of `start`, `start` + `interval` and so on that is not before `moment`."""
    if unit in _MONTHS_IN:
        steps = ((moment.year - start.year) * 12 + moment.month - start.month) // (interval * _MONTHS_IN[unit])
    else:
        steps = (moment - start) // timedelta(**{f"{unit}s": interval})
    reached = add(start, max(steps, 0) * interval, unit)
    return reached if reached >= moment else add(start, (steps + 1) * interval, unit)


def _is_field(token: str) -> bool:
    return token[0].isascii() and token[0].isalpha()


def _literal(token: str) -> str:
    return (token[1:-1].replace("''", "'") or "'") if token[0] == "'" else token


def _regex(token: str) -> str:
    if not _is_field(token):
        return re.escape(_literal(token))
    if token.startswith("MMM"):
        return f"({'|'.join(_month_name(token, month) for month in range(1, 13))})"
    most = 2 if token in ("yy", "uu") else _LETTERS[token[0]][1]
    return f"([0-9]{{{len(token)},{max(len(token), most)}}})"


def _month_name(token: str, month: int) -> str:
    return _MONTHS[month - 1][: 3 if token == "MMM" else None]


def _number(token: str, text: str) -> int:
    if token.startswith("MMM"):
        return [name[:3] for name in _MONTHS].index(text[:3]) + 1
    return int(text) + (2000 if token in ("yy", "uu") else 0)


def _print(token: str, moment: datetime) -> str:
    if not _is_field(token):
        return _literal(token)
    if token.startswith("MMM"):
        return _month_name(token, moment.month)
    value = moment.timetuple().tm_yday if token[0] == "D" else getattr(moment, _LETTERS[token[0]][0])
    return f"{value % 100 if token in ('yy', 'uu') else value:0{len(token)}d}"
