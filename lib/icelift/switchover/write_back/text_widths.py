"""Former CHAR(n) and VARCHAR(n) columns, whose strings in Iceberg have any length and any padding."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from icelift.core.columns import Column, Kind, Path, dotted, leaves
from icelift.core.units import counted
from icelift.spark import sql
from icelift.writers.limits import no_write_back

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Spelling = Callable[[str, Column], str]


class _Misfit(NamedTuple):
    path: Path
    condition: str
    what: str


def is_char(column: Column) -> bool:
    return column.kind is Kind.STRING and bool(column.width)


def padded(x: str, column: Column) -> str:
    """As the source holds the value. One that is too long stays as it is."""
    return f"if(length(rtrim({x})) <= {column.width}, rpad({x}, {column.width}, ' '), {x})"


def as_migrated(x: str, column: Column) -> str:
    """As the value would come back from the source."""
    return f"rtrim({x})" if column.trimmed else padded(x, column)


def text_as_migrated(text: str | None, column: Column) -> str | None:
    """`as_migrated`, for a partition's value."""
    if text is None or not is_char(column):
        return text
    bare = text.rstrip(" ")
    return bare if column.trimmed else bare.ljust(column.width) if len(bare) <= column.width else text


def respelled(rows: DataFrame, columns: Sequence[Column], spell: Spelling) -> DataFrame:
    values = {c.name: _respelled(sql.name(c.name), c, spell, 0) for c in columns if _has_char(c)}
    if not values:
        return rows
    return rows.selectExpr(*(f"{values.get(name, sql.name(name))} as {sql.name(name)}" for name in rows.columns))


def _has_char(column: Column) -> bool:
    return any(map(is_char, leaves([column])))


def _respelled(x: str, column: Column, spell: Spelling, depth: int) -> str:
    if not column.nested or not _has_char(column):
        return spell(x, column) if is_char(column) else x
    if column.kind is Kind.STRUCT:
        fields = (
            f"{sql.text(child.name)}, {_respelled(f'{x}.{sql.name(child.name)}', child, spell, depth)}"
            for child in column.children
        )
        return f"if({x} is null, null, named_struct({', '.join(fields)}))"
    item = f"__text{depth}"
    keys, *values = (
        f"transform({array}, {item} -> {_respelled(item, child, spell, depth + 1)})"
        for array, child in _parts(x, column)
    )
    if column.kind is Kind.LIST:
        return keys
    if not _has_char(column.children[0]):
        return f"map_from_arrays({keys}, {values[0]})"
    return f"if({_repeats(keys)}, {x}, map_from_arrays({keys}, {values[0]}))"  # `require_fit` refuses those


def _parts(x: str, column: Column) -> Iterator[tuple[str, Column]]:
    arrays = (x,) if column.kind is Kind.LIST else (f"map_keys({x})", f"map_values({x})")
    return zip(arrays, column.children, strict=True)


def _repeats(array: str) -> str:
    return f"size(array_distinct({array})) < size({array})"


def require_fit(rows: DataFrame, columns: Sequence[Column]) -> None:
    """Hive would cut a value that is too long, and Delta would fail on it halfway through the rollback."""
    misfits = [misfit for column in columns for misfit in _misfits(sql.name(column.name), column, (column.name,))]
    counts = rows.selectExpr(*(f"count_if({misfit.condition})" for misfit in misfits)).collect()[0] if misfits else ()
    found = [
        f"column {dotted(misfit.path)!r} has {misfit.what} in {counted(count, 'row')}"
        for misfit, count in zip(misfits, counts, strict=True)
        if count
    ]
    if found:
        raise no_write_back(", and ".join(found), "Update or delete those rows in the table")


def _misfits(x: str, column: Column, path: Path) -> Iterator[_Misfit]:
    if is_char(column):
        yield _Misfit(path, f"length(rtrim({x})) > {column.width}", f"a value too long for CHAR({column.width})")
    elif column.kind is Kind.STRING and (limit := column.max_length):
        yield _Misfit(path, f"length({x}) > {limit}", f"a value too long for VARCHAR({limit})")
    elif column.kind is Kind.STRUCT:
        for child in column.children:
            yield from _misfits(f"{x}.{sql.name(child.name)}", child, (*path, child.name))
    elif column.nested:
        item = f"__item{len(path)}"
        for array, child in _parts(x, column):
            for misfit in _misfits(item, child, (*path, child.name)):
                yield misfit._replace(condition=f"exists({array}, {item} -> {misfit.condition})")
        if column.kind is Kind.MAP and _has_char(key := column.children[0]):
            keys = f"transform(map_keys({x}), {item} -> {_respelled(item, key, padded, 0)})"
            yield _Misfit(path, _repeats(keys), "CHAR keys that differ only in trailing spaces")
