"""What the user says about how a source reads, where its writers' signs leave that open. Sync remembers it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

from icelift.core.errors import UsageError
from icelift.core.globs import Globs, split_globs
from icelift.core.option_model import Form, OptionModel, option
from icelift.core.option_types import PYTHON_LIST, texts

RUN_AND_SYNC = ("run", "sync")
_FORGET = "none"


def _globs(value: object, label: str) -> tuple[str, ...]:
    globs = tuple(glob for text in texts(value, label) for glob in split_globs(text))
    try:
        Globs.below("", globs)
    except ValueError as error:
        raise UsageError(f"{label}: {error}. Put a backslash before a character that means itself.") from error
    return globs


class ReadGroup(OptionModel):
    """How the source reads, where its writers leave that open."""

    section = "Reading the source"

    exclude: Annotated[tuple[str, ...], Form(_globs, "GLOBS", PYTHON_LIST, is_list=True)] | None = option(
        'Files and folders to leave out, with their rows: `"*.csv, backup/**"`.',
        "Patterns add to those that the table has recorded, and `none` forgets those.",
        estate=RUN_AND_SYNC,
        estate_key="exclude_files",
        mcp=("plan",),
    )
    calendar: Literal["julian", "gregorian"] | None = option(
        "The calendar of dates before 1582-10-15, in files that do not say which.",
        "It has no effect on other files.",
        estate=RUN_AND_SYNC,
        mcp=("plan",),
    )
    match_columns: Literal["name", "position"] | None = option(
        "How a Hive table's columns are found in its ORC and Parquet files.",
        "It is needed where a column was renamed or moved.",
        estate=RUN_AND_SYNC,
        mcp=("plan",),
    )
    null_folders: Literal["null", "text"] | None = option(
        "What a folder such as `store=NULL` stands for.", estate=RUN_AND_SYNC, mcp=("plan",)
    )
    crawler_settings: Literal["follow", "ignore"] | None = option(
        "Whether to follow a Glue crawler's exclusions, quotes and JSON path.", estate=RUN_AND_SYNC, mcp=("plan",)
    )


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a question to the signs."""

    exclude: tuple[str, ...] = ()
    calendar: str | None = None
    match_columns: str | None = None
    null_folders: str | None = None
    crawler_settings: str | None = None

    def over(self, recorded: ReadOptions) -> ReadOptions:
        """Patterns add to the recorded ones, unless one of them is `none`."""
        globs = self.exclude if _FORGET in self.exclude else (*recorded.exclude, *self.exclude)
        return replace(replace(recorded, **self.arguments()), exclude=tuple(sorted({*globs} - {_FORGET})))

    def arguments(self) -> dict[str, Any]:
        """In the spelling that `parse_options` reads, and that JSON gives back."""
        return {key: value for key, value in (asdict(self) | {"exclude": list(self.exclude)}).items() if value}


BY_SIGNS = ReadOptions()


def with_read_options(arguments: Mapping[str, Any], read: ReadOptions) -> dict[str, Any]:
    """In place of those that the arguments have."""
    return {key: value for key, value in arguments.items() if key not in ReadGroup.options()} | read.arguments()
