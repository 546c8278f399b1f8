"""Names of files and of their columns that some reader cannot take, whatever the format."""

from __future__ import annotations

from collections.abc import Iterable

from icelift.core.columns import fold
from icelift.core.findings import Code
from icelift.core.locations import scheme_of
from icelift.formats.footer import Hazard, UnusableFileError


def check_field_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name:
            raise UnusableFileError(Code.UNSUPPORTED_TYPE, "has a column with no name")
        if (twin := seen.get(fold(name))) is not None:
            complaint = f"has both {twin!r} and {name!r}, which engines take for one column"
            raise UnusableFileError(Code.DUPLICATE_COLUMN, complaint, name)
        seen[fold(name)] = name


def path_hazards(path: str) -> tuple[Hazard, ...]:
    if scheme_of(path) != "file":
        marks = [mark for mark in "#?" if mark in path]  # URI parsers cut the key there
    else:
        marks = [":"] if ":" in path.rpartition("/")[2] else []  # Hadoop takes it for a scheme
    return tuple(Hazard(Code.PATH, None, repr(mark)) for mark in marks)
