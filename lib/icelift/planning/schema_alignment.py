"""Fitting the source's columns to a schema that is given: by `--schema`, or by a table that exists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from icelift.core.columns import NOT_IN_FILES, Column, Kind, Path, decimal_bits, dotted, fold, optional
from icelift.core.findings import Code, Finding, note
from icelift.planning.chosen_types import unit_in
from icelift.planning.schema_merge import common_type, keys_of


@dataclass
class Aligner:
    """Fits the source's columns to a given schema, and notes each difference."""

    evolve: bool  # the schema was inferred, so new columns and safe promotions are welcome
    users_types: bool  # the user chose the types, so text may be parsed into them
    former: Mapping[int | None, Sequence[Path]]  # by field id, the folded paths in the table's earlier schemas
    rebuilds: bool
    unmatched: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def align(self, declared: Sequence[Column], source: Sequence[Column], parent: Path = ()) -> tuple[Column, ...]:
        found = {fold(column.name): column for column in source}
        matches = [found.pop(fold(column.name), None) for column in declared]
        for position, column in enumerate(declared):
            old_name = next((path[-1] for path in self.former.get(column.field_id, ()) if path[-1] in found), None)
            if old_name and matches[position] is None:  # the table has renamed it
                renamed = found.pop(old_name)
                matches[position] = replace(renamed, origin=renamed.origin or renamed.name)
        aligned = [self._column(column, match, parent) for column, match in zip(declared, matches, strict=True)]
        for extra in found.values():
            path = (*parent, extra.name)
            dropped = any(keys_of(path) in paths for paths in self.former.values())
            if self.evolve and not dropped:
                aligned.append(optional(extra))
                message = f"Column {dotted(path)!r} is new. It is added as {extra.type_name}, null in earlier rows."
                self.findings.append(note(Code.COLUMN_ADDED, message, column=dotted(path)))
            else:
                self.unmatched.append(path)
        return tuple(aligned)

    def _column(self, declared: Column, source: Column | None, parent: Path) -> Column:
        path = (*parent, declared.name)
        if source is None:
            message = f"Column {dotted(path)!r} is in none of these files, so it is null for their rows."
            self.findings.append(note(Code.COLUMN_MISSING, message, column=dotted(path)))
            return replace(declared, origin=NOT_IN_FILES)
        column = replace(
            declared,
            origin=source.origin,
            spellings=source.spellings,
            cast=source.cast or self.users_types,
            width=source.width,
            trimmed=source.trimmed,
            max_length=source.max_length,
            local=source.local or declared.local,
            unit=unit_in(declared.doc) or source.unit,
        )
        if declared.nested and declared.kind is source.kind:
            return column.with_children(self.align(declared.children, source.children, path))
        if self.evolve and (wider := promotion(declared, source, rebuilds=self.rebuilds)):
            message = f"Column {dotted(path)!r} is widened from {declared.type_name} to {wider.type_name}."
            self.findings.append(note(Code.TYPE_WIDENED, message, column=dotted(path)))
            return column.with_type_of(wider)
        return column


def promotion(declared: Column, source: Column, *, rebuilds: bool) -> Column | None:
    """`rebuilds` allows those that leave the files already in a table unsafe."""
    common = None if declared.nested or source.nested else common_type([declared, source])
    if common is None or common.same_type(declared):
        return None
    same_scale = declared.kind is common.kind is Kind.DECIMAL and declared.scale == common.scale
    change = declared.kind, common.kind
    allowed = same_scale or change in ((Kind.INT, Kind.LONG), (Kind.FLOAT, Kind.DOUBLE))
    return common if allowed and (rebuilds or not outdates_files(declared, common)) else None


def outdates_files(before: Column, after: Column) -> bool:
    """Readers filter floats wrongly under a double, and Trino fails on an integer under a decimal of bytes."""
    if before.kind is after.kind is Kind.DECIMAL:
        return bool(decimal_bits(before.precision) and not decimal_bits(after.precision))
    return (before.kind, after.kind) == (Kind.FLOAT, Kind.DOUBLE)
