"""Athena's partition projection: partitions are the folders that fit a template, and the catalog lists none.

A folder names a moment by a pattern of Java's DateTimeFormatter, and a range steps between such moments.
"""

from __future__ import annotations

import calendar
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from icelift.core.columns import TIMESTAMPS, Column, Kind, fold
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, Finding, fault, note
from icelift.core.inventory import FolderValues
from icelift.core.locations import join, parent
from icelift.core.partition_filter import Condition, matches, may_match
from icelift.metastore.table import HiveTable
from icelift.sources.folder_values import is_hidden, unescape
from icelift.sources.hive.locations import Places
from icelift.sources.hive.partition_layout import Slot, null_or, show

# The values that Athena's partition projection gives to one key. Each is tested, and none is enumerated.

# From a piece of a path to the key's value, or to None if the projection has no such value.
Projected = Callable[[str], str | None]

_INTEGER = re.compile(r"-?[0-9]+")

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
_TIME_UNITS = ("year", "month", "week", "day", "hour", "minute", "second", "millisecond")
_RELATIVE = re.compile(rf"\s*NOW\s*(?:([+-])\s*([0-9]+)\s*({'|'.join(_TIME_UNITS)})S?\s*)?", re.IGNORECASE)


def injected(text: str) -> str | None:
    return text


def projected_key(column: Column, settings: Mapping[str, str], now: datetime) -> Projected:
    """`settings` are what follows `projection.KEY.`. Raises KeyError for a missing one, ValueError for a wrong one."""
    match settings["type"].strip().lower():
        case "enum":
            values = frozenset(settings["values"].split(","))
            return lambda text: text if text in values else None
        case "integer":
            return _integers(settings)
        case "date":
            return _dates(column, settings, now)
        case "injected":
            return injected
    raise ValueError(f"the type {settings['type']!r} is none of enum, integer, date and injected")


def _integers(settings: Mapping[str, str]) -> Projected:
    low, high = (_integer(end, "range") for end in _ends(settings))
    values, digits = range(low, high + 1, _interval(settings)), _integer(settings.get("digits", "1"), "digits")

    def value(text: str) -> str | None:
        return text if _INTEGER.fullmatch(text) and int(text) in values and text == f"{int(text):0{digits}d}" else None

    return value


def _dates(column: Column, settings: Mapping[str, str], now: datetime) -> Projected:
    form = _DateFormat(settings["format"])
    low, high = (_moment(end, form, now) for end in _ends(settings))
    interval, unit = _interval(settings), settings.get("interval.unit", form.unit).strip().lower().removesuffix("s")
    unit = "millisecond" if unit == "milli" else unit
    if unit not in _TIME_UNITS:
        raise ValueError(f"the interval.unit {settings['interval.unit']!r} is unknown")

    def value(text: str) -> str | None:
        moment = form.parse(text)
        if moment is None or not low <= moment <= high:
            return None
        try:
            if form.print(_first_step_from(moment, low, interval, unit)) != text:
                return None
        except (ValueError, OverflowError):  # the step lies beyond the year 9999
            return None
        if column.kind is Kind.DATE:
            return moment.date().isoformat()
        return moment.isoformat(" ") if column.kind in TIMESTAMPS else text

    return value


def _moment(text: str, form: _DateFormat, now: datetime) -> datetime:
    """An end of the range, cut to the format's precision."""
    if relative := _RELATIVE.fullmatch(text):
        text = form.print(_add_time(now, int(relative[1] + relative[2]), relative[3].lower()) if relative[1] else now)
    if (moment := form.parse(text) or form.parse(text.strip())) is None:
        raise ValueError(f"{text!r} in the range is not in the key's format")
    return moment


def _ends(settings: Mapping[str, str]) -> list[str]:
    if len(ends := settings["range"].split(",")) != 2:
        raise ValueError(f"the range {settings['range']!r} does not have two ends")
    return ends


def _interval(settings: Mapping[str, str]) -> int:
    if (interval := _integer(settings.get("interval", "1"), "interval")) < 1:
        raise ValueError("the interval is not positive")
    return interval


def _integer(text: str, setting: str) -> int:
    if not _INTEGER.fullmatch(text.strip()):
        raise ValueError(f"{text!r} in the {setting} is no integer")
    return int(text)


_TEMPLATE = "storage.location.template"
_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")


class _Fit(NamedTuple):
    values: FolderValues
    rest: str | None  # the subfolders below the partition, or None if the path ends before the template does


class Projection:
    """The partitions are the folders that fit Athena's template."""

    stray_advice = (
        "They lie outside the template or the ranges of its partition projection, so Athena does not read them either. "
        "To include them, widen the projection."
    )

    def __init__(
        self,
        table: HiveTable,
        keys: Sequence[Column],
        places: Places,
        conditions: Sequence[Condition],
        source: str,
        now: datetime,
    ) -> None:
        self._descriptor, self._conditions, self._source = table.descriptor, conditions, source
        self._keys = {key.key: _projected(table, key, source, now) for key in keys}
        self._moves = any(key.lower().endswith(".range") and _moves(text) for key, text in table.parameters.items())
        custom = table.parameter(_TEMPLATE).strip()
        self._escaped = not custom
        self.template = custom or join(places.root, *(f"{key}=${{{key}}}" for key in self._keys))
        top = parent(self.template.partition("${")[0])
        # Literals at the even places, and keys between them.
        self._parts = _PLACEHOLDER.split(re.sub("/+", "/", f"{self.template[len(top) :]}/"))
        self._parts[1::2] = map(fold, self._parts[1::2])
        if set(self._parts[1::2]) != self._keys.keys():
            raise _invalid(source, f"{_TEMPLATE} must name each of {', '.join(self._keys)}, and nothing else")
        if top.endswith(":/"):
            raise _invalid(source, f"{_TEMPLATE} has a key in the bucket's name, so there is no one folder to list")
        self._top = places.locate(top, f"The {_TEMPLATE} of {source}")
        self.tops = (self._top,)
        self._fits = lru_cache(maxsize=256)(self._fits_of)

    @property
    def finding(self) -> Finding:
        message = (
            f"Listed from the partition projection's template, {self.template}. Registered partitions are ignored."
        )
        if self._moves:
            message += " A range starts relative to NOW, so a later run drops the partitions that have left it."
        return note(Code.PARTITION_PROJECTION, message)

    def slot_of(self, path: str) -> Slot | None:
        folder = parent(path)
        fits = [(values, rest) for values, rest in self._fits(folder) if rest is not None]
        if len(fits) > 1:
            message = (
                f"{path} fits the projection of {self._source} as both {show(fits[0][0])} and {show(fits[1][0])}. "
                "Narrow the projection's values, so that each folder is one partition."
            )
            raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message, file=path))
        if not fits:
            return None
        values, rest = fits[0]
        return Slot(folder[: len(folder) - len(rest)], values, self._descriptor, matches(self._conditions, values))

    def is_superseded(self, path: str) -> bool:
        return False

    def may_hold_wanted(self, folder: str) -> bool:
        fits = self._fits(folder)
        return not fits or any(may_match(self._conditions, fit.values) for fit in fits)

    def names(self, folder: str) -> bool:
        return any(not fit.rest for fit in self._fits(folder))

    def _fits_of(self, folder: str) -> list[_Fit]:
        return list(self._fit(f"{folder[len(self._top) :]}/", 0, {}))

    def _fit(self, text: str, at: int, values: FolderValues, *, whole_name: bool = False) -> Iterator[_Fit]:
        """Every way in which `text` fits the template from its part `at` on. Values can adjoin, and hold slashes."""
        if at == len(self._parts) or not text:
            yield _Fit(values, text if at == len(self._parts) else None)
        elif at % 2 == 0:
            literal = self._parts[at]
            if text.startswith(literal):
                yield from self._fit(text[len(literal) :], at + 1, values, whole_name=literal.endswith("/"))
            elif literal.startswith(text):
                yield _Fit(values, None)
        else:
            key, following = self._parts[at], self._parts[at + 1][:1]
            projected = self._keys[key]
            if projected is injected and whole_name and is_hidden(text.partition("/")[0], folder=True):
                return  # a job's scratch folder, not a value
            for end in range(1, text.index("/") + 1 if projected is injected else len(text)):
                if not text.startswith(following, end):
                    continue
                value = projected(unescape(text[:end]) if self._escaped else text[:end])
                if value is not None and values.get(key, null_or(value)) == null_or(value):
                    yield from self._fit(text[end:], at + 1, {**values, key: null_or(value)})


def _projected(table: HiveTable, key: Column, source: str, now: datetime) -> Projected:
    prefix = f"projection.{key.key}."
    settings = {fold(name)[len(prefix) :]: v for name, v in table.parameters.items() if fold(name).startswith(prefix)}
    try:
        return projected_key(key, settings, now)
    except KeyError as error:
        raise _invalid(source, f"{prefix}{error.args[0]} is not set") from error
    except (ValueError, OverflowError) as error:
        raise _invalid(source, f"for {key.name!r}, {error}") from error


def _moves(text: str) -> bool:
    return text.lstrip().upper().startswith("NOW")


def _invalid(source: str, problem: str) -> RefusedError:
    message = (
        f"Cannot follow the partition projection of {source}: {problem}. "
        "Mend that, or register the partitions and set projection.enabled to false."
    )
    return RefusedError.because(fault(Code.UNSUPPORTED_FEATURE, message))


class _DateFormat:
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


def _add_time(moment: datetime, count: int, unit: str) -> datetime:
    """As in Java, a day that the new month lacks becomes its last."""
    if unit not in _MONTHS_IN:
        return moment + timedelta(**{f"{unit}s": count})
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS_IN[unit], 12)
    return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))


def _first_step_from(moment: datetime, start: datetime, interval: int, unit: str) -> datetime:
    """The first of `start`, `start` + `interval` and so on that is not before `moment`."""
    if unit in _MONTHS_IN:
        steps = ((moment.year - start.year) * 12 + moment.month - start.month) // (interval * _MONTHS_IN[unit])
    else:
        steps = (moment - start) // timedelta(**{f"{unit}s": interval})
    reached = _add_time(start, max(steps, 0) * interval, unit)
    return reached if reached >= moment else _add_time(start, (steps + 1) * interval, unit)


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
