"""Athena's partition projection: partitions are the folders that fit a template, and the catalog lists none."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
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
from icelift.sources.hive.java_dates import UNITS, DateFormat, add, first_step_from
from icelift.sources.hive.locations import Places
from icelift.sources.hive.partition_layout import Slot, null_or, show

# The values that Athena's partition projection gives to one key. Each is tested, and none is enumerated.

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
