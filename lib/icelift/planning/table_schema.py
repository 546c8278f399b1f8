"""The table's schema, from the footers, the folders, the options and the table that may already exist."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.table.metadata import TableMetadata

from icelift.core.columns import Column, Kind, Path, by_key, dotted, fold, walk
from icelift.core.errors import RefusedError
from icelift.core.file_tables import first_path, total, where
from icelift.core.findings import Code, Finding, Severity, fault, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory, decode_folder
from icelift.core.limits import excess
from icelift.core.options import Options
from icelift.core.remedies import ANEW, flag, retyping
from icelift.core.results.migration import Amount
from icelift.core.syntax import show_path
from icelift.core.type_syntax import parse_schema, show_schema
from icelift.core.units import counted
from icelift.core.values import prints_back
from icelift.formats.footer import Layout
from icelift.planning.chosen_types import as_chosen, instants_left, padding_notes, with_units
from icelift.planning.column_changes import TypeOfExpression, reshape, with_partition_columns
from icelift.planning.declared_schema import declared_columns
from icelift.planning.footer_survey import LayoutUse, Survey
from icelift.planning.names import lowered, lowering_notes
from icelift.planning.schema_alignment import Aligner
from icelift.planning.schema_merge import Merged, keys_of, merge_layouts
from icelift.planning.type_faults import type_faults, unreadable_types
from icelift.readers.row_schema import Shape


@dataclass(frozen=True)
class GivenSchema:
    """The schema that the rows must fit: the user's, or an existing table's."""

    columns: tuple[Column, ...]
    inferred: bool = False  # by an earlier run, so it may grow
    users_types: bool = True
    former: dict[int | None, list[Path]] = field(default_factory=dict)
    rebuilds: bool = False

    @classmethod
    def of_table(cls, table: TableMetadata, *, inferred: bool, users_types: bool) -> GivenSchema:
        former: dict[int | None, list[Path]] = {}
        for schema in table.schemas:
            for path, column in walk(from_schema(schema)):
                former.setdefault(column.field_id, []).append(keys_of(path))
        return cls(from_schema(table.schema()), inferred, users_types, former)


class Shaped(NamedTuple):
    """The table's columns, with the findings on the way to them."""

    shape: Shape
    findings: list[Finding]
    source_schema: str | None


def shape_table(
    survey: Survey,
    inventory: Inventory,
    options: Options,
    given: GivenSchema | None,
    type_of: TypeOfExpression,
    earlier_schema: str | None,
    *,
    lower_case: bool = False,
) -> Shaped:
    """New columns have no ids yet. Findings that are errors forbid the migration.

    `earlier_schema` is the source's at the last run: the options may name columns that these files lack.
    """
    keys = inventory.partition_columns
    if inventory.declared:
        _check_size(inventory.source, inventory.declared.columns)
        merged, (source, findings) = Merged(()), declared_columns(inventory, survey.uses)
        if given and given.former:  # the source may since have dropped what the table leaves out
            names = {fold(dotted(path)) for path, _ in walk(source)}
            options = replace(options, drops=tuple(path for path in options.drops if fold(dotted(path)) in names))
    else:
        merged, findings = _merged(survey, earlier_schema), []
        _check_size(inventory.source, merged.columns)
        source = with_partition_columns(merged.columns, keys, _folder_texts(survey))
    columns, computed, inputs = reshape(as_chosen(source, inventory, options, survey.uses), keys, options, type_of)
    findings += () if given else instants_left(columns, options)
    if given:
        aligner = Aligner(given.inferred, given.users_types, given.former, given.rebuilds)
        columns = aligner.align(given.columns, columns)
        findings += [*(_unmatched(path, options) for path in aligner.unmatched), *aligner.findings]
    if lower_case:
        findings += lowering_notes(columns)
        columns = lowered(columns)
    spelled = {fold(column.name): column.name for column in columns}
    computed = tuple(c.named(spelled[fold(c.result.name)]) for c in computed if fold(c.result.name) in spelled)
    anew = ANEW if given and given.former else ""
    columns, durations = with_units(columns, survey.uses, options, anew, is_ours=not given or given.inferred)
    findings += [*durations, *padding_notes(columns)]
    shape = Shape(columns, computed, inputs, options.source_timezone, options.truncate_nanoseconds)

    from_folders = {key.key for key in keys}
    findings += (
        replace(finding, message=f"{finding.message[:-1]}{anew}.") if finding.code is Code.TYPE_CONFLICT else finding
        for finding in _merge_findings(columns, merged.columns, merged, ())
        if not (finding.code is Code.COLUMN_MISSING and fold(finding.column or "") in from_folders)
    )
    for use in survey.uses:
        findings += unreadable_types(columns, use, options, anew)
    findings += type_faults(columns, {f.column for f in findings if f.severity is Severity.ERROR}, options, anew)
    for column in (*columns, *inputs):
        if column.key in from_folders:
            findings += _folder_misfits(survey.files, shape, column, options, anew)
    names_columns = options.casts or options.drops or options.renames or options.computed
    return Shaped(shape, findings, show_schema(merged.columns) if names_columns and merged.columns else None)


def _check_size(source: str, columns: Sequence[Column]) -> None:
    if complaint := excess(columns):
        raise RefusedError.because(fault(Code.OVER_LIMIT, f"{source} {complaint}. Split it, or flatten it with Spark."))


def _merged(survey: Survey, earlier_schema: str | None) -> Merged:
    earlier = [Layout("", parse_schema(earlier_schema))] if earlier_schema else []
    return merge_layouts([*(LayoutUse(layout, "earlier files", Amount()) for layout in earlier), *survey.uses])


def _folder_texts(survey: Survey) -> Callable[[str], set[str]]:
    folders = [decode_folder(folder) for folder in survey.files["folder"].unique().to_pylist()]
    return lambda key: {text for folder in folders if (text := folder.get(key)) is not None}


def _unmatched(path: Path, options: Options) -> Finding:
    found = f"The source has the column {dotted(path)!r}, and the table's schema does not"
    if options.drop_unmatched:
        return warning(Code.FIELD_DROPPED, f"{found}, so it is left out.", column=dotted(path))
    message = f"{found}. Add it to the schema, or pass --unmatched-fields drop."
    return fault(Code.UNMATCHED_FIELD, message, column=dotted(path))


def _merge_findings(
    columns: Sequence[Column], stored: Sequence[Column], merged: Merged, parent: Path
) -> Iterator[Finding]:
    inferred = by_key(stored)
    for column in columns:
        if twin := inferred.get(column.key):
            path = (*parent, column.key)
            about_type = (Code.TYPE_WIDENED, Code.TYPE_CONFLICT, Code.NULL_TYPE)
            yield from (f for f in merged.findings.get(path, ()) if column.same_type(twin) or f.code not in about_type)
            yield from _merge_findings(column.children, twin.children, merged, path)


def _folder_misfits(files: pa.Table, shape: Shape, column: Column, options: Options, anew: str) -> Iterator[Finding]:
    def fits(text: str | None) -> bool:
        if text is not None and not column.cast and column.kind in (Kind.INT, Kind.LONG, Kind.DATE):
            return prints_back(text, column)
        is_null = text is None or (column.cast and text.lower() == "null")  # as Hive reads it under such a type
        return is_null or shape.folder_value(text, column) is not None

    misfits = [f for f in files["folder"].unique().to_pylist() if not fits(decode_folder(f).get(column.key))]
    if not misfits:
        return
    affected = pa.concat_tables(where(files, "folder", folder) for folder in misfits)
    text, file, rows = decode_folder(misfits[0])[column.key], first_path(affected), total(affected, "rows")
    found = f"Partition column {column.name!r} is {column.type_name}, which cannot hold {text!r} of {file}"
    name = show_path(options.source_path((column.name,)))
    if any(shape.folder_value(decode_folder(f)[column.key], column) is not None for f in misfits):
        how = "run the command that made the table again, with" if anew else "pass"
        remedy = f"To let its spelling go, {how} {flag('--partition-types', f'{name} {column.type_name}')}."
    elif options.null_incompatible and not column.required:
        message = f"{found}. It becomes null in {counted(rows, 'row')}."
        yield warning(Code.VALUES_NULLED, message, file=file, column=column.name, count=rows)
        return
    else:
        remedy = f"To keep it, {retyping((column.name,), 'string', options)}{anew}."
        remedy += "" if column.required else " To null it, pass --incompatible-values set-null."
    yield fault(Code.INCOMPATIBLE_VALUE, f"{found}. {remedy}", file=file, column=column.name, count=rows)
