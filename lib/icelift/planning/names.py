"""Finding the column that a user's name refers to, and fitting names to a catalog."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from icelift.core.columns import Column, Path, dotted, fold, walk
from icelift.core.errors import UsageError
from icelift.core.findings import Code, Finding, warning
from icelift.core.syntax import show_path
from icelift.core.units import counted

_LISTED = 30


def find_column(
    columns: Sequence[Column], typed: Path, option: str, *, in_collections: bool = False
) -> tuple[Path, Column]:
    """Case does not matter, and a dot may be part of a name or lead into a struct."""
    known = list(walk(columns, into_collections=in_collections))
    wanted = [fold(name) for name in typed]
    exact = [(path, column) for path, column in known if [fold(name) for name in path] == wanted]
    if found := exact or [(path, column) for path, column in known if fold(dotted(path)) == ".".join(wanted)]:
        return found[0]
    names = [show_path(path) for path, _ in known]
    close = get_close_matches(show_path(typed), names, n=1)
    listed = ", ".join(names[:_LISTED]) + (", ..." if len(names) > _LISTED else "")
    hint = f"Did you mean {close[0]}? " if close else ""
    raise UsageError(f"{option}: there is no column {dotted(typed)!r}. {hint}The columns are: {listed}.")


def edit_column(columns: Sequence[Column], path: Path, edit: Callable[[Column], Column | None]) -> tuple[Column, ...]:
    """Replace the column at an exact path, or remove it where `edit` gives None."""

    def visit(column: Column) -> Column | None:
        if column.name != path[0]:
            return column
        return edit(column) if len(path) == 1 else column.with_children(edit_column(column.children, path[1:], edit))

    return tuple(filter(None, map(visit, columns)))


def lowered(columns: Sequence[Column]) -> tuple[Column, ...]:
    return tuple(replace(column, name=column.name.lower(), children=lowered(column.children)) for column in columns)


def lowering_notes(columns: Sequence[Column]) -> Iterator[Finding]:
    if names := [dotted(path) for path, column in walk(columns) if column.name != column.name.lower()]:
        message = (
            f"The catalog takes no upper-case names, so {counted(len(names), 'column')} will be in lower case, "
            f"such as {names[0]!r}."
        )
        yield warning(Code.NAMES_LOWERED, message, column=names[0], count=len(names))
