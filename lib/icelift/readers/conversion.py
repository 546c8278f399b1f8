"""SQL that turns a file's column into the table's, with a check for every way in which that can lose a value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from icelift.core.columns import BYTES, INT96S, INTEGERS, Column, Kind, Path, Stored, Unit, by_key, walk
from icelift.formats.engine_formats import SERDE
from icelift.formats.footer import Layout
from icelift.readers.calendar import in_julian_calendar
from icelift.readers.carrier_types import decode, is_too_wide, padded
from icelift.readers.casts import cast_scalar, counted_for
from icelift.spark import sql

_MOMENT = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
_HIVE_TIMESTAMP = "^ *[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([ T][0-9:.]+)? *$"  # Spark would take far more
_JSON_OPTIONS = ", ".join(
    map(sql.text, ("ignoreNullFields", "false", "timestampFormat", f"{_MOMENT}XXX", "timestampNTZFormat", _MOMENT))
)


class Flaw(Enum):
    """A way in which a value could be lost."""

    DOES_NOT_FIT = auto()
    NO_SUCH_CAST = auto()
    UNLIKE_FOLDER = auto()
    NANOSECONDS = auto()
    NULL_IN_REQUIRED = auto()
    CALENDAR = auto()


class Check(NamedTuple):
    """An SQL condition that holds for the values which have a flaw."""

    flaw: Flaw
    path: Path
    source_type: str
    target_type: str
    condition: str  # true for a row with the flaw
    shown: str = "''"  # the value that has it, as text
    holder: str = "string"  # a type that holds every value of the source's, if there is one


class Converted(NamedTuple):
    """SQL for a value in the table's type, with its checks."""

    value: str  # null in place of a value that does not fit
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Converter:
    """Writes the SQL that turns one layout's columns into the table's."""

    timezone: str
    truncate_nanoseconds: bool
    validates_utf8: bool  # Spark 4 has a function for it, and fails on the way that Spark 3 needs
    layout: Layout  # of the files

    def convert(self, x: str, source: Column | None, target: Column, parent: Path = ()) -> Converted:
        """`x` holds `source` in its carrier type. No source means that the file lacks the column."""
        path = (*parent, target.name)
        if source is None:
            result = Converted(sql.default_of(target))
        elif source.kind in (Kind.VOID, Kind.UNSUPPORTED):
            result = Converted(sql.null(target))
        elif source.nested or target.nested:
            result = self._nested(x, source, target, path)
        else:
            result = self._scalar(x, source, target, path)
        if target.required and not (source and source.required and not result.checks):
            null = Check(Flaw.NULL_IN_REQUIRED, path, "", target.type_name, f"{result.value} is null")
            return Converted(result.value, (*result.checks, null))
        return result

    def _scalar(self, x: str, source: Column, target: Column, path: Path) -> Converted:
        is_unchecked = source.stored is Stored.WALL_CLOCK and self.layout.format == SERDE
        if is_unchecked and target.kind is Kind.STRING:
            return Converted(x, ())
        is_instant = self.layout.int96_instants and source.stored in INT96S
        timezone = "UTC" if target.local else self.timezone  # the source stores a wall-clock time as if it were UTC's
        value, logical, has_nanoseconds = decode(x, source, "UTC" if is_instant else timezone)
        if is_instant and target.local and target.kind is not Kind.TIMESTAMPTZ:
            value = f"from_utc_timestamp({value}, {sql.text(self.layout.int96_zone or 'UTC')})"
        shown, checks, tests = _shown(value, logical), [], []
        if is_unchecked:
            shown, tests = x, [f"{x} rlike '{_HIVE_TIMESTAMP}' and {value} is not null"]
        if self._is_in_doubt(source):
            checks.append(Check(Flaw.CALENDAR, path, source.type_name, "", f"{value} < date'1582-10-15'", shown))
        if source.unit:
            if (counted := counted_for(value, source, target)) is None:
                return _unconvertible(x, source, target, path)
            value, logical, has_nanoseconds = counted
            tests.append(f"{value} is not null")
        cast = cast_scalar(value, logical, target, timezone, self.validates_utf8)
        if cast is None:
            return _unconvertible(x, source, target, path, shown)
        value, types = cast.value, (source.type_name, target.type_name)
        if exact := " and ".join(filter(None, (*tests, cast.exact and f"({cast.exact})"))):
            value, misfit = f"if({exact}, {value}, null)", f"{x} is not null and not coalesce({exact}, false)"
            checks.append(Check(Flaw.DOES_NOT_FIT, path, *types, misfit, shown, holder_of(source)))
        if target.kind is Kind.STRING:
            value = _padded_or_trimmed(value, target)
        if has_nanoseconds:
            checks.append(Check(Flaw.NANOSECONDS, path, *types, has_nanoseconds, shown))
            if not self.truncate_nanoseconds:
                value = f"if({has_nanoseconds}, null, {value})"
        return Converted(value, tuple(checks))

    def _is_in_doubt(self, source: Column) -> bool:
        return source.kind in self.layout.calendar_doubts and in_julian_calendar(source, self.layout)

    def _as_json(self, x: str, source: Column, path: Path) -> Converted:
        plain = self.convert(x, source, replace(_printable(source), name=path[-1]), path[:-1])
        return Converted(f"to_json({plain.value}, map({_JSON_OPTIONS}))", plain.checks)

    def _nested(self, x: str, source: Column, target: Column, path: Path) -> Converted:
        if source.nested and target.kind is Kind.STRING and target.cast and holder_of(source):
            return self._as_json(x, source, path)
        if source.kind is not target.kind:
            return _unconvertible(x, source, target, path)
        if source.kind is Kind.STRUCT:
            return self._struct(x, source, target, path)
        item = f"__item{len(path)}"
        parts = [self.convert(item, *pair, path) for pair in zip(source.children, target.children, strict=True)]
        arrays = (x,) if source.kind is Kind.LIST else (f"map_keys({x})", f"map_values({x})")
        checks = tuple(
            check._replace(
                condition=f"exists({array}, {item} -> {check.condition})",
                shown=f"transform(filter({array}, {item} -> {check.condition}), {item} -> {check.shown})[0]",
            )
            for array, part in zip(arrays, parts, strict=True)
            for check in part.checks
        )
        if all(part.value == item for part in parts):
            return Converted(x, checks)
        mapped = [f"transform({array}, {item} -> {part.value})" for array, part in zip(arrays, parts, strict=True)]
        return Converted(mapped[0] if source.kind is Kind.LIST else f"map_from_arrays({', '.join(mapped)})", checks)

    def _struct(self, x: str, source: Column, target: Column, path: Path) -> Converted:
        stored = by_key(source.children)
        parts = []
        for child in target.children:
            found = stored.get(child.key)
            parts.append(self.convert(f"{x}.{sql.name(found.name)}" if found else "", found, child, path))
        checks = tuple(
            check._replace(condition=f"{x} is not null and ({check.condition})") for p in parts for check in p.checks
        )
        untouched = [f"{x}.{sql.name(child.name)}" for child in source.children]
        if [part.value for part in parts] == untouched == [f"{x}.{sql.name(c.name)}" for c in target.children]:
            return Converted(x, checks)
        fields = (f"{sql.text(child.name)}, {part.value}" for child, part in zip(target.children, parts, strict=True))
        return Converted(f"if({x} is null, null, named_struct({', '.join(fields)}))", checks)


def holder_of(source: Column) -> str:
    """The type for a cast that loses nothing. Empty for a nested column that JSON cannot hold."""
    if source.nested:
        parts = [column for _, column in walk([source])]
        has_odd_keys = any(c.kind is Kind.MAP and c.children[0].kind not in (Kind.STRING, *INTEGERS) for c in parts)
        return "" if has_odd_keys or any(column.kind is Kind.UNSUPPORTED for column in parts) else "string"
    if source.kind is Kind.TIME or (source.unit and source.kind is Kind.LONG):
        return "long"
    return "binary" if source.kind in BYTES else "string"


def _printable(column: Column) -> Column:
    """As a table could hold it."""
    if column.kind in (Kind.TIME, Kind.INTERVAL, Kind.VOID) or is_too_wide(column):
        return Column(column.name, Kind.STRING, origin=column.origin)
    return replace(column, required=False, children=tuple(map(_printable, column.children)))


def _shown(value: str, column: Column) -> str:
    return (
        f"concat('0x', hex({value}))"
        if column.kind in BYTES or column.unit is Unit.MIXED
        else f"cast({value} as string)"
    )


def _unconvertible(x: str, source: Column, target: Column, path: Path, shown: str | None = None) -> Converted:
    types, shown = (source.type_name, target.type_name), shown or _shown(x, source)
    check = Check(Flaw.NO_SUCH_CAST, path, *types, f"{x} is not null", shown, holder_of(source))
    return Converted(sql.null(target), (check,))


def _padded_or_trimmed(text: str, target: Column) -> str:
    if target.trimmed:
        return f"rtrim({text})"
    return padded(text, target.width) if target.width else text
