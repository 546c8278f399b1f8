"""The commands that look at many tables before any is migrated."""

from __future__ import annotations

import os
from typing import Annotated

from icelift.commands.common import (
    DependentViewGroup,
    EstateFileGroup,
    JobOptions,
    Parallelism,
    WaveGroup,
    WorkloadGroup,
    YesGroup,
)
from icelift.core.option_model import Form, option
from icelift.core.option_types import PYTHON_PATHS, Folder, Text, comma_separated, items
from icelift.core.options import HiveTypeGroup
from icelift.core.read_options import ReadGroup


def _sources(value: object, label: str) -> tuple[str, ...]:
    """A comma parts text, and not a path object."""
    groups = ([os.fspath(one)] if isinstance(one, os.PathLike) else comma_separated(one, label) for one in items(value))
    return tuple(name for group in groups for name in group)


_Sources = Annotated[tuple[str, ...], Form(_sources, "NAMES", PYTHON_PATHS, is_list=True)]
_SOURCES = "Catalogs, databases (`catalog.db`), tables or storage prefixes."


class AssessOptions(WorkloadGroup, YesGroup, JobOptions):
    """Each table is planned with the default options."""

    command = "assess"
    positional = ("source", "target")

    source: _Sources = option(_SOURCES, required=True, mcp=("assess",))
    target: Text | None = option(
        'How to name the Iceberg tables, as in `"lake.{database}.{table}"`.',
        "Their catalog may rule out migrating in place.",
        metavar="TEMPLATE",
    )
    out: Folder = option(
        "The folder for `estate.yaml` and `assessment.html`.",
        "Replacing an estate file needs `--yes`.",
        default="./icelift-assessment",
    )
    quick: bool = option(
        "Read the footers of only some files of each table.",
        "Every file is listed, and about 32 are read, spread from first to last. Rows and bytes to rewrite are then "
        "estimates, and a fault in another file is missed.",
        mcp=("assess",),
    )
    parallel: Parallelism = option("Tables at a time.", default="4")
    table_bucket: Text | None = option(
        "A table bucket, whose account and Region the managed service's verdict takes into account.", metavar="ARN"
    )


class ImpactOptions(
    WorkloadGroup, DependentViewGroup, HiveTypeGroup, ReadGroup, EstateFileGroup, WaveGroup, JobOptions
):
    """It takes the options of a migration that bear on what jobs see."""

    command = "impact"
    positional = ("source", "target")

    source: _Sources | None = option(_SOURCES, "It is needed unless there is an `--estate`.", mcp=("impact",))
    target: Text | None = option("The Iceberg table, if it has been made under a name of your own.", metavar="TEMPLATE")
    parallel: Parallelism = option("Tables at a time.", default="4")
