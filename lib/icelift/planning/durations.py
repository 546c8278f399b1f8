"""The unit of a column that holds durations. Parquet and Iceberg both have only bare numbers for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from icelift.core.columns import NUMBERS, Column, Kind, Path, Unit, dotted, walk_keys
from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.options import Options
from icelift.core.remedies import cast_flag
from icelift.planning.footer_survey import LayoutUse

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
