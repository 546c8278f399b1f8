"""The table's schema, from the footers, the folders, the options and the table that may already exist.

A declared schema wins over the files, which add only their spellings and notes on how they depart from it. The user's
changes are partition types, casts, drops, renames and computed columns.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.history import own_schemas
from icelift.core.columns import NOT_IN_FILES, Column, Kind, Path, Unit, by_key, dotted, fold, walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import first_path, total, where
from icelift.core.findings import Code, Finding, Severity, fault, note, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory, decode_folder
from icelift.core.limits import excess
from icelift.core.options import Options
from icelift.core.redaction import redact
from icelift.core.remedies import ANEW, flag, retyping
from icelift.core.results.migration import Amount
from icelift.core.syntax import show_path, words_in_sql
from icelift.core.type_syntax import parse_schema, show_schema
from icelift.core.units import counted
from icelift.core.values import parses, prints_back
from icelift.formats.column_matching import has_no_names
from icelift.formats.footer import Layout
from icelift.planning.chosen_types import as_chosen, instants_left, narrowed, padding_notes, with_units
from icelift.planning.footer_survey import LayoutUse, Survey
from icelift.planning.names import edit_column, find_column, lowered, lowering_notes
from icelift.planning.schema_merge import Aligner, Merged, keys_of, merge_layouts
from icelift.planning.type_faults import type_faults, unreadable_types
from icelift.readers.row_schema import Computed, Shape

TypeOfExpression = Callable[[Sequence[Column], str, str], Column]


@dataclass(frozen=True)
class GivenSchema:
    """The schema that the rows must fit: the user's, or an existing table's."""

    columns: tuple[Column, ...]
    inferred: bool = False  # by an earlier run, so it may grow
    users_types: bool = True
    former: dict[int | None, list[Path]] = field(default_factory=dict)
    rebuilds: bool = False
    format_version: int | None = None  # of a table

    @classmethod
    def of_table(cls, table: TableMetadata, *, inferred: bool, users_types: bool) -> GivenSchema:
        former: dict[int | None, list[Path]] = {}
        for schema in own_schemas(table):
            for path, column in walk(from_schema(schema)):
                former.setdefault(column.field_id, []).append(keys_of(path))
        return cls(from_schema(table.schema()), inferred, users_types, former, format_version=table.format_version)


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
    if given and given.format_version:
        options = replace(options, format_version=given.format_version)
    if inventory.declared:
        _check_size(inventory.source, inventory.declared.columns)
        merged, (source, findings) = Merged(()), _declared_columns(inventory, survey.uses)
        if given and given.former:  # the source may since have dropped what the table leaves out
            names = {fold(dotted(path)) for path, _ in walk(source)}
            options = replace(options, drops=tuple(path for path in options.drops if fold(dotted(path)) in names))
    else:
        merged, findings = _merged(survey, earlier_schema), []
        _check_named_alike(survey.uses, _earlier_names(given, earlier_schema))
        _check_size(inventory.source, merged.columns)
        source = _with_partition_columns(merged.columns, keys, _folder_texts(survey))
    columns, computed, inputs = _reshape(as_chosen(source, inventory, options, survey.uses), keys, options, type_of)
    findings += () if given else instants_left(columns, options)
    if given:
        aligner = Aligner(given.inferred, given.users_types, given.former, given.rebuilds)
        columns = aligner.align(given.columns, columns)
        findings += [*(_unmatched(*column, options) for column in aligner.unmatched), *aligner.findings]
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
    findings += _unparsed_lines(survey.uses, options)
    findings += type_faults(columns, {f.column for f in findings if f.severity is Severity.ERROR}, options, anew)
    for column in (*columns, *inputs):
        if column.key in from_folders:
            findings += _folder_misfits(survey.files, shape, column, options, anew)
    names_columns = options.casts or options.drops or options.renames or options.computed
    return Shaped(shape, findings, show_schema(merged.columns) if names_columns and merged.columns else None)


def _unparsed_lines(uses: Sequence[LayoutUse], options: Options) -> Iterator[Finding]:
    for use in (use for use in uses if use.layout.has_unparsed_lines):
        files = counted(use.amount.files, "file")
        found = f"The table's SerDe makes nothing of some lines in {files}, such as {use.example}"
        if options.null_incompatible:
            yield warning(Code.VALUES_NULLED, f"{found}. They become rows of nulls.", file=use.example)
        else:
            remedy = (
                "Mend them or the table's pattern. For rows of nulls, as in Hive, pass --incompatible-values set-null."
            )
            yield fault(Code.INCOMPATIBLE_VALUE, f"{found}. {remedy}", file=use.example)


def _check_size(source: str, columns: Sequence[Column]) -> None:
    if complaint := excess(columns):
        raise RefusedError.because(fault(Code.OVER_LIMIT, f"{source} {complaint}. Split it, or flatten it with Spark."))


def _earlier_names(given: GivenSchema | None, earlier_schema: str | None) -> Sequence[Column]:
    """As the files of earlier runs had them, where the table shows that."""
    if earlier_schema:
        return parse_schema(earlier_schema)
    if not (given and given.inferred):
        return ()
    return [replace(c, name=given.former.get(c.field_id, [(c.name,)])[0][-1]) for c in given.columns]


def _check_named_alike(uses: Sequence[LayoutUse], earlier: Sequence[Column]) -> None:
    """Readers pair the columns of a nameless ORC file by position, and a folder does not say with which."""
    of_orc = [use for use in uses if use.amount.rows and use.layout.format == "orc"]
    examples = {has_no_names(use.layout.columns): use.example for use in of_orc}
    if earlier:  # whose last columns may come from folders
        examples.setdefault(has_no_names(earlier[:1]), "an earlier file")
    if len(examples) > 1:
        message = (
            f"Hive once wrote ORC with no column names. That goes for {examples[True]}, but not for {examples[False]}. "
            "Give the folder a table in a metastore or Glue, which says which column is which, and migrate that."
        )
        raise RefusedError.because(fault(Code.ENGINES_DISAGREE, message, file=of_orc[0].example))


def _merged(survey: Survey, earlier_schema: str | None) -> Merged:
    earlier = [Layout("", parse_schema(earlier_schema))] if earlier_schema else []
    return merge_layouts([*(LayoutUse(layout, "earlier files", Amount()) for layout in earlier), *survey.uses])


def _folder_texts(survey: Survey) -> Callable[[str], set[str]]:
    folders = [decode_folder(folder) for folder in survey.files["folder"].unique().to_pylist()]
    return lambda key: {text for folder in folders if (text := folder.get(key)) is not None}


def _unmatched(path: Path, was_dropped: bool, options: Options) -> Finding:
    found = f"The source has the column {dotted(path)!r}, and the table's schema does not"
    if options.drop_unmatched:
        return warning(Code.FIELD_DROPPED, f"{found}, so it is left out.", column=dotted(path))
    to_keep = (
        "The table cannot take a name back, so migrate to a new --target" if was_dropped else "Add it to the schema"
    )
    message = f"{found}. {to_keep}, or pass --unmatched-fields drop."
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


class _Held(NamedTuple):
    """The fields of one struct, or of the table, as some files hold them."""

    columns: dict[str, Column]
    use: LayoutUse


def _declared_columns(inventory: Inventory, uses: Sequence[LayoutUse]) -> tuple[tuple[Column, ...], list[Finding]]:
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


class Reshaped(NamedTuple):
    """The columns after the user's changes, with what the computed ones need."""

    columns: tuple[Column, ...]
    computed: tuple[Computed, ...]
    inputs: tuple[Column, ...]


def _with_partition_columns(
    stored: Sequence[Column], keys: Sequence[Column], texts: Callable[[str], Collection[str]]
) -> tuple[Column, ...]:
    """Add the folders' keys. Where files hold a key too, their type wins if it holds every folder's value."""
    columns = by_key(stored)
    for key in keys:
        twin = columns.get(key.key)
        if twin is None:
            columns[key.key] = key
        elif all(parses(text, twin) for text in texts(key.key)):
            columns[key.key] = replace(twin, cast=True)
        else:
            columns[key.key] = twin.with_type_of(key)
    return tuple(columns.values())


def _reshape(
    columns: Sequence[Column], keys: Sequence[Column], options: Options, type_of: TypeOfExpression
) -> Reshaped:
    """Every option names columns as the source does, so the order of the options does not matter."""
    for typed, _ in options.partition_types:
        if not keys:
            raise UsageError("--partition-types: the source has no partition folders. Use --cast for other columns.")
        find_column(keys, typed, "--partition-types")
    for typed, new_type in (*options.partition_types, *options.casts):
        path, _ = find_column(columns, typed, "--cast", in_collections=True)
        columns = edit_column(columns, path, partial(_cast, new_type))

    drops = [find_column(columns, typed, "--drop", in_collections=True)[0] for typed in options.drops]
    renames = {find_column(columns, typed, "--rename", in_collections=True)[0]: new for typed, new in options.renames}
    for path in (*drops, *renames):
        if len(path) > 1 and dict(walk(columns))[path[:-1]].kind is not Kind.STRUCT:
            raise UsageError(f"{dotted(path)!r} is a part of a list or map, so it cannot be dropped or renamed.")
    inputs = _inputs(columns, renames, options)
    for path in drops:
        columns = edit_column(columns, path, lambda _: None)
    columns = _renamed(columns, renames, ())

    computed = tuple(Computed(sql, type_of(inputs, name, sql)) for name, sql in options.computed)
    for item in computed:
        result = replace(item.result, origin=NOT_IN_FILES)
        replaced = [result if fold(c.name) == fold(result.name) else c for c in columns]
        columns = replaced if result in replaced else [*columns, result]
    _check_names(columns)
    return Reshaped(tuple(columns), computed, inputs)


def _cast(new_type: Column, column: Column) -> Column:
    old = by_key(column.children)
    children = (_cast(child, old.get(child.key, child)) for child in new_type.children)
    unit = Unit.MONTHS if column.unit is Unit.MONTHS else Unit.MICROS  # should the files hold intervals or durations
    return replace(column.with_type_of(new_type), cast=True, doc=None, children=tuple(children), unit=unit)


def _renamed(columns: Sequence[Column], renames: dict[Path, str], parent: Path) -> tuple[Column, ...]:
    result = []
    for column in columns:
        path = (*parent, column.name)
        named = replace(column, name=renames[path], origin=column.origin or column.name) if path in renames else column
        result.append(named.with_children(_renamed(column.children, renames, path)))
    return tuple(result)


def _inputs(columns: Sequence[Column], renames: dict[Path, str], options: Options) -> tuple[Column, ...]:
    """The columns that expressions mention: by the source's name, or by a new name that the source does not use."""
    words = {word for _, sql in options.computed for word in words_in_sql(sql)}
    top_level: dict[Path, str] = {path: new for path, new in renames.items() if len(path) == 1}
    named = {fold(column.name): column for column in (*_renamed(columns, top_level, ()), *columns)}
    return tuple(column for name, column in named.items() if name in words and column.kind is not Kind.UNSUPPORTED)


def _check_names(columns: Sequence[Column]) -> None:
    structs = [(dotted(path), c.children) for path, c in walk(columns) if c.kind is Kind.STRUCT]
    for owner, children in (("the table", columns), *structs):
        names = [fold(child.name) for child in children]
        if not names:
            raise UsageError(f"--drop leaves {owner} with no columns. Keep at least one.")
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise UsageError(f"--rename gives {owner} two columns called {repeated!r}. Choose another name.")
