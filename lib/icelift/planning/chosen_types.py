"""The source's types that Iceberg has no twin for: Hive's timestamp and CHAR, durations, and too wide decimals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from icelift.core.columns import (
    INT96S,
    MAX_PRECISION,
    NUMBERS,
    Column,
    Kind,
    Path,
    Stored,
    Unit,
    dotted,
    is_within,
    map_leaves,
    walk,
    walk_keys,
)
from icelift.core.findings import Code, Finding, fault, note, warning
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.remedies import cast_flag
from icelift.formats.footer import Digits, Layout
from icelift.planning.footer_survey import LayoutUse
from icelift.readers.carrier_types import is_too_wide


def as_chosen(
    columns: Sequence[Column], inventory: Inventory, options: Options, uses: Sequence[LayoutUse] = ()
) -> tuple[Column, ...]:
    """The source's columns before any cast. Only a raw folder needs `uses`: its files show its Hive timestamps."""
    chosen = map_leaves(columns, lambda column: replace(column, trimmed=options.trim_char and bool(column.width)))
    if not options.local_timestamps or inventory.kind.has_zoned_timestamps:
        return chosen
    if inventory.declared:
        named = {keys for keys, column in walk_keys(columns) if not column.zoned}
    else:
        stored = ((keys, column, use.layout) for use in uses for keys, column in walk_keys(use.layout.columns))
        named = {keys for keys, column, layout in stored if is_hive_timestamp(column, layout)}
    return _localised(chosen, named, ())


def is_hive_timestamp(stored: Column, layout: Layout) -> bool:
    """ORC's has no zone where Arrow is to read the file."""
    by_arrow = layout.format == "orc" and (stored.kind, stored.stored) == (Kind.TIMESTAMP, Stored.NANOS)
    return by_arrow or stored.stored in (*INT96S, Stored.WALL_CLOCK)


def _localised(columns: Sequence[Column], named: set[Path], parent: Path) -> tuple[Column, ...]:
    def localised(column: Column, keys: Path) -> Column:
        if column.kind is Kind.TIMESTAMPTZ and keys in named:
            return replace(column, kind=Kind.TIMESTAMP, local=True)
        return column.with_children(_localised(column.children, named, keys))

    return tuple(localised(column, (*parent, column.key)) for column in columns)


def instants_left(columns: Sequence[Column], options: Options) -> Iterator[Finding]:
    """Columns that the source itself calls instants. Where there are only those, the option would do nothing."""
    parts = list(walk(columns)) if options.local_timestamps else []
    typed = (path for path, _ in (*options.casts, *options.partition_types))
    asked = (*typed, *((name,) for name, _ in options.computed))
    instants = [
        path
        for path, column in parts
        if column.kind is Kind.TIMESTAMPTZ and not is_within(options.source_path(path), asked)
    ]
    is_idle = not any(column.local for _, column in parts)
    for path in instants[:1] if is_idle else instants:
        found = f"Column {dotted(path)!r} is an instant by the source's own type, and no Hive timestamp"
        remedy = f"For its time in UTC without a zone, pass {cast_flag(options.source_path(path), 'timestamp')}."
        if is_idle:
            message = f"{found}, so --timestamps local has nothing to change. Give this table --timestamps instant."
            yield fault(Code.INSTANT_KEPT, f"{message} {remedy}", column=dotted(path))
        else:
            yield note(Code.INSTANT_KEPT, f"{found}, so it stays timestamptz. {remedy}", column=dotted(path))


def padding_notes(columns: Sequence[Column]) -> Iterator[Finding]:
    for path, column in walk(columns):
        if column.width and column.kind is Kind.STRING:
            found = f"Column {dotted(path)!r} is CHAR({column.width}), and Iceberg has only strings."
            if column.trimmed:
                yield note(Code.CHAR_PADDING, f"{found} Its values lose their trailing spaces.", column=dotted(path))
                continue
            message = (
                f"{found} Its values keep the padding to {column.width} characters that Spark reads from the source, "
                "so a filter must now spell out the spaces. To trim them, pass --char trim."
            )
            yield warning(Code.CHAR_PADDING, message, column=dotted(path))


_DOCS = {unit: f"A duration in {unit}." for unit in Unit}


def unit_in(doc: str | None) -> Unit | None:
    """A column's comment ends with its unit, for its readers and for the files that come later."""
    return next((unit for unit, text in _DOCS.items() if doc and doc.endswith(text)), None)


def with_units(
    columns: Sequence[Column], uses: Sequence[LayoutUse], options: Options, anew: str, *, is_ours: bool
) -> tuple[tuple[Column, ...], list[Finding]]:
    """`anew` follows the flag in a remedy. The comments of a table that is not ours are left alone."""
    examples, findings = _examples(uses), []

    def settled(column: Column, keys: Path, path: Path, has_doc: bool) -> Column:
        keys, path = (*keys, column.key), (*path, column.name)
        if column.nested or not (found := examples.get(keys)):
            return column.with_children(settled(c, keys, path, column.kind is Kind.STRUCT) for c in column.children)
        unit, is_new, name = column.unit or next(iter(found)), column.field_id is None, dotted(path)
        remedy = f"For microseconds, pass {cast_flag(options.source_path(path), 'long')}{anew}."
        if column.unit is None and (len(found) > 1 or (is_new and not has_doc)):
            listed = " and ".join(f"{one} in {file}" for one, file in found.items())
            why = "" if len(found) > 1 else ", and a part of a list or map cannot record its unit"
            findings.append(
                fault(Code.TYPE_CONFLICT, f"Column {name!r} has durations in {listed}{why}. {remedy}", column=name)
            )
        elif column.unit is None:
            message = f"Column {name!r} is a duration, which Iceberg lacks, so it is a number of {unit}. {remedy}"
            findings.append(warning(Code.DURATION_AS_NUMBER, message, file=found[unit], column=name))
        if has_doc and (is_new or is_ours) and column.kind in NUMBERS and not unit_in(column.doc):
            return replace(column, unit=unit, doc=f"{column.doc or ''} {_DOCS[unit]}".strip())
        return column

    return tuple(settled(column, (), (), True) for column in columns) if examples else tuple(columns), findings


def _examples(uses: Sequence[LayoutUse]) -> dict[Path, dict[Unit, str]]:
    """A file for each unit of each column. Files with no values count only where there are no others, and as one."""
    filled: dict[Path, dict[Unit, str]] = defaultdict(dict)
    empty: dict[Path, dict[Unit, str]] = {}
    for use in uses:
        for keys, column in walk_keys(use.layout.columns):
            unit = Unit.MICROS if column.unit is Unit.MIXED else column.unit
            if unit and use.amount.rows and keys not in use.always_null:
                filled[keys].setdefault(unit, use.example)
            elif unit:
                empty.setdefault(keys, {unit: use.example})
    return empty | filled


_WHOLE_DIGITS = 20  # the fewest that a declared scale must leave for later files
_USUAL_SCALES = (9, 18)  # 9 is that of BigQuery's NUMERIC


def narrowed(column: Column, keys: Path, uses: Iterable[LayoutUse]) -> Column:
    """Values that no 38 digits hold are left for the audit to name."""
    if not is_too_wide(column):
        return column
    whole, fraction = reduce(or_, (use.digits.get(keys, Digits()) for use in uses), Digits())
    if fraction <= column.scale <= MAX_PRECISION - max(whole, _WHOLE_DIGITS):
        return replace(column, precision=MAX_PRECISION)
    usual = next((scale for scale in _USUAL_SCALES if scale >= fraction), fraction)
    scale = min(MAX_PRECISION, max(fraction, min(usual, MAX_PRECISION - whole)))
    return replace(column, precision=MAX_PRECISION, scale=scale)
