"""SQL that turns a file's column into the table's, with a check for every way in which that can lose a value."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from icelift.core.columns import Column, Kind, Path, by_key
from icelift.engine import sql
from icelift.rows.carriers import decode
from icelift.rows.casts import cast_scalar


class Flaw(Enum):
    DOES_NOT_FIT = auto()
    NO_SUCH_CAST = auto()
    UNLIKE_FOLDER = auto()
    NANOSECONDS = auto()
    NULL_IN_REQUIRED = auto()


class Check(NamedTuple):
    flaw: Flaw
    path: Path
    source_type: str
    target_type: str
    condition: str  # true for a row with the flaw


class Converted(NamedTuple):
    value: str  # null in place of a value that does not fit
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Converter:
    timezone: str
    truncate_nanoseconds: bool
    validates_utf8: bool  # Spark 4 has a function for it, and fails on the way that Spark 3 needs

    def convert(self, x: str, source: Column | None, target: Column, parent: Path = ()) -> Converted:
        """`x` holds `source` in its carrier type. No source means that the file lacks the column."""
        path = (*parent, target.name)
        if source is None or source.kind in (Kind.VOID, Kind.UNSUPPORTED):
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
        value, logical, has_nanoseconds = decode(x, source, self.timezone)
        cast = cast_scalar(value, logical, target, self.timezone, self.validates_utf8)
        if cast is None:
            return _unconvertible(x, source, target, path)
        value, checks = cast.value, []
        if cast.exact:
            value = f"if({cast.exact}, {value}, null)"
            misfit = f"{x} is not null and not coalesce({cast.exact}, false)"
            checks.append(Check(Flaw.DOES_NOT_FIT, path, source.type_name, target.type_name, misfit))
        if target.width and target.kind is Kind.STRING:
            value = f"if(length({value}) < {target.width}, rpad({value}, {target.width}, ' '), {value})"
        if has_nanoseconds:
            checks.append(Check(Flaw.NANOSECONDS, path, source.type_name, target.type_name, has_nanoseconds))
            if not self.truncate_nanoseconds:
                value = f"if({has_nanoseconds}, null, {value})"
        return Converted(value, tuple(checks))

    def _nested(self, x: str, source: Column, target: Column, path: Path) -> Converted:
        if source.kind is not target.kind:
            return _unconvertible(x, source, target, path)
        if source.kind is Kind.STRUCT:
            return self._struct(x, source, target, path)
        item = f"__item{len(path)}"
        parts = [self.convert(item, *pair, path) for pair in zip(source.children, target.children, strict=True)]
        arrays = (x,) if source.kind is Kind.LIST else (f"map_keys({x})", f"map_values({x})")
        checks = tuple(
            check._replace(condition=f"exists({array}, {item} -> {check.condition})")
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


def _unconvertible(x: str, source: Column, target: Column, path: Path) -> Converted:
    check = Check(Flaw.NO_SUCH_CAST, path, source.type_name, target.type_name, f"{x} is not null")
    return Converted(sql.null(target), (check,))
