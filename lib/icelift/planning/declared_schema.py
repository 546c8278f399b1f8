"""A declared schema wins over the files. They add only their spellings, and notes on how they depart from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from icelift.core.columns import Column, Path, by_key, dotted
from icelift.core.findings import Code, Finding, note, warning
from icelift.core.inventory import Inventory
from icelift.core.redaction import redact
from icelift.core.units import counted
from icelift.planning.chosen_types import narrowed
from icelift.planning.footer_survey import LayoutUse


class _Held(NamedTuple):
    """The fields of one struct, or of the table, as some files hold them."""

    columns: dict[str, Column]
    use: LayoutUse


def declared_columns(inventory: Inventory, uses: Sequence[LayoutUse]) -> tuple[tuple[Column, ...], list[Finding]]:
    assert inventory.declared
    keys = {column.key for column in inventory.partition_columns}
    held = [_Held(by_key(use.layout.columns), use) for use in uses if use.amount.rows]
    findings: list[Finding] = []
    columns = _with_spellings(inventory.declared.columns, held, (), findings)
    # A partition's value is never in doubt.
    partition_names = {column.name for column in inventory.partition_columns}
    findings = [
        finding
        for finding in findings
        if finding.column not in partition_names
        and not (finding.code is Code.UNDECLARED_COLUMN and inventory.kind.tracks_columns)
    ]
    return tuple(replace(column, cast=column.key in keys) for column in _narrowed(columns, (), uses)), findings


def _narrowed(columns: Sequence[Column], parent: Path, uses: Sequence[LayoutUse]) -> Iterator[Column]:
    for column in columns:
        keys = (*parent, column.key)
        yield narrowed(column, keys, uses).with_children(_narrowed(column.children, keys, uses))


def _with_spellings(
    declared: Sequence[Column], held: Sequence[_Held], parent: Path, findings: list[Finding]
) -> tuple[Column, ...]:
    columns = []
    for column in declared:
        path = (*parent, column.name)
        stored = [(found, one.use) for one in held if (found := one.columns.get(column.key))]
        if lacking := [one.use for one in held if column.key not in one.columns]:
            count = sum(use.amount.files for use in lacking)
            message = f"Column {dotted(path)!r} is not in {counted(count, 'file')}, so it is null for their rows."
            findings.append(
                note(Code.COLUMN_MISSING, message, file=lacking[0].example, column=dotted(path), count=count)
            )
        spellings = (name for found, _ in stored if not found.origin for name in (found.name, *found.spellings))
        inner = [_Held(by_key(found.children), use) for found, use in stored if found.kind is column.kind]
        children = _with_spellings(column.children, inner, path, findings) if column.nested else ()
        doc = column.doc and redact(column.doc)
        columns.append(replace(column, doc=doc, spellings=tuple(dict.fromkeys(spellings)), children=children))
    known = by_key(declared)
    extra = {c.name: one.use.example for one in reversed(held) for c in one.columns.values() if c.key not in known}
    for name, file in extra.items():
        message = (
            f"Files such as {file} hold a column {dotted((*parent, name))!r} that the table does not declare, so it "
            "is left out. To keep it, add it to the source table first."
        )
        findings.append(warning(Code.UNDECLARED_COLUMN, message, file=file, column=dotted((*parent, name))))
    return tuple(columns)
