"""What `--timestamps` and `--char` make of Hive's two types that Iceberg has no twin for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from icelift.core.columns import INT96S, Column, Kind, Path, dotted, fold, map_leaves, walk, walk_keys
from icelift.core.findings import Code, Finding, fault, note, warning
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.remedies import cast_flag
from icelift.planning.footer_survey import LayoutUse


def as_chosen(
    columns: Sequence[Column], inventory: Inventory, options: Options, uses: Sequence[LayoutUse] = ()
) -> tuple[Column, ...]:
    """The source's columns before any cast. Only a raw folder needs `uses`: its Hive timestamps are the INT96 ones."""
    chosen = map_leaves(columns, lambda column: replace(column, trimmed=options.trim_char and bool(column.width)))
    if not options.local_timestamps or inventory.kind.has_zoned_timestamps:
        return chosen
    if inventory.declared:
        named = {keys for keys, column in walk_keys(columns) if not column.zoned}
    else:
        named = {keys for use in uses for keys, column in walk_keys(use.layout.columns) if column.stored in INT96S}
    return _localised(chosen, named, ())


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
    asked = tuple(f"{fold(name)}." for name in (*map(dotted, typed), *(name for name, _ in options.computed)))
    instants = [
        path
        for path, column in parts
        if column.kind is Kind.TIMESTAMPTZ and not f"{fold(dotted(options.source_path(path)))}.".startswith(asked)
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
