"""One schema over all footers: each column takes the narrowest type that holds every value.

Where a schema is given, by `--schema` or by a table that exists, the source's columns are fitted to it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from icelift.core.columns import (
    BYTES,
    FLOATS,
    INTEGERS,
    MAX_PRECISION,
    NOT_IN_FILES,
    NUMBERS,
    TEMPORAL,
    TIMESTAMPS,
    Column,
    Kind,
    Path,
    Stored,
    decimal_bits,
    dotted,
    fold,
    map_leaves,
    optional,
    walk_keys,
)
from icelift.core.findings import Code, Finding, fault, note, warning
from icelift.core.remedies import cast_flag
from icelift.core.units import counted
from icelift.formats.footer import Layout
from icelift.planning.chosen_types import is_hive_timestamp, narrowed, unit_in
from icelift.planning.footer_survey import LayoutUse
from icelift.readers.casts import whole_digits
from icelift.readers.conversion import holder_of

_PRINTABLE = NUMBERS | BYTES | {Kind.STRING, Kind.BOOLEAN, Kind.DATE, Kind.UUID}


class _Seen(NamedTuple):
    column: Column
    use: LayoutUse
    empty: bool  # no value stands behind this type


@dataclass(frozen=True)
class Merged:
    """One schema for many layouts."""

    columns: tuple[Column, ...]
    # By path of keys. A finding counts only if the column reaches the table with the type that it has here.
    findings: dict[Path, list[Finding]] = field(default_factory=dict)


def merge_layouts(uses: Sequence[LayoutUse]) -> Merged:
    findings: dict[Path, list[Finding]] = defaultdict(list)
    files = [_Seen(Column("", Kind.STRUCT, _as_inferred(use.layout)), use, not use.amount.rows) for use in uses]
    return Merged(_merge_fields(files, (), findings), dict(findings))


def _as_inferred(layout: Layout) -> tuple[Column, ...]:
    """Which reader a file needs has no say in a column's type."""
    return map_leaves(
        layout.columns, lambda c: replace(c, kind=Kind.TIMESTAMPTZ) if is_hive_timestamp(c, layout) else c
    )


def common_type(columns: Sequence[Column]) -> Column | None:
    """The narrowest scalar type for all of these, if there is one."""
    first, kinds = columns[0], {column.kind for column in columns}
    if kinds <= INTEGERS | {Kind.DECIMAL} and Kind.DECIMAL in kinds:
        scale = min(MAX_PRECISION, max(column.scale for column in columns))
        precision = min(MAX_PRECISION, max(map(whole_digits, columns)) + scale)
        return Column("", Kind.DECIMAL, precision=precision, scale=scale)
    if all(column.same_type(first) for column in columns):
        return Column("", first.kind, precision=first.precision, doc=first.doc, unit=first.unit)
    if kinds <= NUMBERS:
        return Column("", Kind.DOUBLE if kinds & FLOATS else Kind.LONG)
    if kinds <= TEMPORAL:
        return Column("", Kind.TIMESTAMPTZ if Kind.TIMESTAMPTZ in kinds else Kind.TIMESTAMP)
    if kinds <= BYTES | {Kind.UUID}:
        return Column("", Kind.BINARY)
    return Column("", Kind.STRING) if Kind.STRING in kinds and kinds <= _PRINTABLE else None


def _merge_fields(structs: Sequence[_Seen], parent: Path, findings: dict[Path, list[Finding]]) -> tuple[Column, ...]:
    fields: dict[str, list[_Seen]] = defaultdict(list)
    for struct in structs:
        for child in struct.column.children:
            keys = (*keys_of(parent), child.key)
            below = (path for path, leaf in walk_keys([child], keys[:-1]) if not leaf.children)
            empty = struct.empty or child.kind is Kind.VOID or struct.use.always_null.issuperset(below)
            fields[child.key].append(_Seen(child, struct.use, empty))
    merged = []
    for seen in fields.values():
        if not parent and all(_is_empty_index(one) for one in seen):
            continue
        path = (*parent, seen[0].column.name)
        merged.append(_merge(seen, path, findings))
        having = {id(one.use) for one in seen}
        if lacking := [s.use for s in structs if id(s.use) not in having and not s.empty]:
            count = sum(use.amount.files for use in lacking)
            message = f"Column {dotted(path)!r} is not in {counted(count, 'file')}, so it is null for their rows."
            finding = note(Code.COLUMN_MISSING, message, file=lacking[0].example, column=dotted(path), count=count)
            findings[keys_of(path)].append(finding)
    return tuple(merged)


def _is_empty_index(seen: _Seen) -> bool:
    """pandas stores the index of a frame with no rows as a column, and that of other frames as a range."""
    return seen.column.name == "__index_level_0__" and bool(seen.use.amount.files) and not seen.use.amount.rows


def _merge(seen: Sequence[_Seen], path: Path, findings: dict[Path, list[Finding]]) -> Column:
    noted, name = findings[keys_of(path)], dotted(path)
    names = list(dict.fromkeys(one.column.name for one in seen))
    if len(names) > 1:
        message = f"Files spell one column as {' and '.join(map(repr, names))}. The table calls it {path[-1]!r}."
        noted.append(note(Code.CASE_DRIFT, message, column=name))
    spellings = dict.fromkeys((*names, *(spelling for one in seen for spelling in one.column.spellings)))
    column = Column(path[-1], Kind.STRING, spellings=tuple(spellings))

    # A writer that had no values guessed the type, so it has a say only if no file has values.
    typed = [one for one in seen if one.column.kind is not Kind.VOID]
    evidence = [one for one in typed if not one.empty] or [
        one for one in typed if one.column.kind is typed[0].column.kind
    ]
    if not evidence:
        message = f"Column {name!r} has no type and no values, so it is a string. --cast gives it another type."
        noted.append(note(Code.NULL_TYPE, message, column=name))
        return column
    if any(one.column.nested for one in evidence):  # footers may not show a guess, but the audit reads the values
        evidence = [one for one in evidence if one.column.nested or keys_of(path) not in one.use.maybe_null]
    if other := next((one for one in evidence if _are_unlike_unions(evidence[0].column, one.column)), None):
        message = (
            f"Column {name!r} is a union whose members have other places in {other.use.example} than in "
            f"{evidence[0].use.example}. Write the files again with one schema, or --drop the column."
        )
        noted.append(fault(Code.TYPE_CONFLICT, message, file=other.use.example, column=name))
        return replace(column, kind=Kind.UNSUPPORTED)
    kinds = {one.column.kind for one in evidence}
    if len(kinds) == 1 and evidence[0].column.nested:
        kind = evidence[0].column.kind
        children = _merge_fields([one for one in typed if one.column.kind is kind], path, findings)
        if kind is Kind.MAP:
            children = (replace(children[0], required=True), children[1])
        return replace(column, kind=kind, children=children)

    uses = [one.use for one in evidence]
    common = common_type([narrowed(one.column, keys_of(path), uses) for one in evidence])
    types = {one.column.type_name: one.use.example for one in reversed(evidence)}
    listed = " and ".join(f"{type_name} in {example}" for type_name, example in reversed(types.items()))
    if common is None:
        can_print = all(holder_of(one.column) for one in evidence)
        remedy = f"Keep its values as text with {cast_flag(path, 'string')}" if can_print else "Write the files again"
        message = f"Column {name!r} is {listed}, and no type holds them all. {remedy}."
        noted.append(fault(Code.TYPE_CONFLICT, message, file=evidence[-1].use.example, column=name))
        return replace(column, kind=Kind.UNSUPPORTED)
    if len(types) > 1:
        zoned = kinds >= TIMESTAMPS
        advice = " Values with no zone are read in --source-timezone." if zoned else ""
        message = f"Column {name!r} is {listed}. It becomes {common.type_name}.{advice}"
        noted.append(
            (warning if zoned or common.kind is Kind.STRING else note)(Code.TYPE_WIDENED, message, column=name)
        )
    unit = common.unit if common.kind is Kind.INTERVAL else None
    return replace(column.with_type_of(common), doc=common.doc, unit=unit)


def _are_unlike_unions(one: Column, other: Column) -> bool:
    """A member is named by its place, and Avro's readers find it by its type."""
    if not one.stored is other.stored is Stored.UNION:
        return False
    own, others = ([member.kind for member in union.children] for union in (one, other))
    return any(a is not b and (a in others or b in own) for a, b in zip(own, others, strict=False))


def keys_of(path: Path) -> Path:
    return tuple(fold(name) for name in path)


@dataclass
class Aligner:
    """Fits the source's columns to a given schema, and notes each difference."""

    evolve: bool  # the schema was inferred, so new columns and safe promotions are welcome
    users_types: bool  # the user chose the types, so text may be parsed into them
    former: Mapping[int | None, Sequence[Path]]  # by field id, the folded paths in the table's earlier schemas
    rebuilds: bool
    unmatched: list[tuple[Path, bool]] = field(default_factory=list)  # with whether the table once had that name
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
                self.unmatched.append((path, dropped))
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
