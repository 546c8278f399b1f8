"""The values that Athena's partition projection gives to one key. Each is tested, and none is enumerated."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import datetime

from icelift.core.columns import TIMESTAMPS, Column, Kind
from icelift.sources.hive.java_dates import UNITS, DateFormat, add, first_step_from

# From a piece of a path to the key's value, or to None if the projection has no such value.
Projected = Callable[[str], str | None]

_INTEGER = re.compile(r"-?[0-9]+")
_RELATIVE = re.compile(rf"\s*NOW\s*(?:([+-])\s*([0-9]+)\s*({'|'.join(UNITS)})S?\s*)?", re.IGNORECASE)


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
    form = DateFormat(settings["format"])
    low, high = (_moment(end, form, now) for end in _ends(settings))
    interval, unit = _interval(settings), settings.get("interval.unit", form.unit).strip().lower().removesuffix("s")
    unit = "millisecond" if unit == "milli" else unit
    if unit not in UNITS:
        raise ValueError(f"the interval.unit {settings['interval.unit']!r} is unknown")

    def value(text: str) -> str | None:
        moment = form.parse(text)
        if moment is None or not low <= moment <= high:
            return None
        try:
            if form.print(first_step_from(moment, low, interval, unit)) != text:
                return None
        except (ValueError, OverflowError):  # the step lies beyond the year 9999
            return None
        if column.kind is Kind.DATE:
            return moment.date().isoformat()
        return moment.isoformat(" ") if column.kind in TIMESTAMPS else text

    return value


def _moment(text: str, form: DateFormat, now: datetime) -> datetime:
    """An end of the range, cut to the format's precision."""
    if relative := _RELATIVE.fullmatch(text):
        text = form.print(add(now, int(relative[1] + relative[2]), relative[3].lower()) if relative[1] else now)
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
