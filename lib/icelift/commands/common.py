"""What every command takes, and the groups of options that commands of several kinds share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from icelift.core.errors import UsageError
from icelift.core.option_model import Form, OptionModel, option
from icelift.core.option_types import (
    PYTHON_LIST,
    PYTHON_PATH,
    PYTHON_PATHS,
    File,
    Folder,
    Source,
    TableName,
    comma_separated,
    empty,
    items,
    number,
    path_or_text,
)

SOURCE = (
    "A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as "
    "`catalog.db.table`."
)
TARGET = "The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog."
CUTOVER = ("cutover",)
Parallelism = Annotated[int, number(1, 64)]
SqlDialect = Literal["auto", "spark", "trino", "athena"]


def _config(value: object, label: str) -> str | Mapping[str, Any]:
    return value if isinstance(value, Mapping) else os.fspath(path_or_text(value, label))


def _having(attribute: str, python: str, wanted: str) -> Form:
    """For an object of the caller's, whose class may be too slow to import."""

    def parse(value: object, label: str) -> object:
        if not hasattr(value, attribute):
            raise UsageError(f"{label} takes {wanted}, and was given a value of the type {type(value).__name__}.")
        return value

    return Form(parse, "", python)


def _names(value: object, label: str) -> tuple[str, ...]:
    if not all(names := comma_separated(value, label)):  # an unset shell variable must not mean "every table"
        raise empty(label)
    return names


def _workload(value: object, label: str) -> tuple[str, ...]:
    """Glue cannot repeat a flag, so commas part the paths too."""
    typed = (os.fspath(path_or_text(item, label)) for item in items(value))
    paths = tuple(part.strip() for text in typed for part in ([text] if os.path.exists(text) else text.split(",")))
    if not all(paths):  # an unset shell variable must not mean the working directory
        raise empty(label, "a file or a folder")
    return paths


class SetUp(OptionModel):
    """The base of every command's model."""

    section = "Set-up"
    command: ClassVar[str]

    warehouse: Folder | None = option("The embedded catalog's folder.", otherwise="./icelift-warehouse")
    config: Annotated[str | Mapping[str, Any], Form(_config, "FILE", f"{PYTHON_PATH} | Mapping[str, Any]")] | None = (
        option(
            "Catalogs, storage and other settings, in YAML or JSON.",
            "Its keys are `warehouse`, `state`, `jars`, `consumers`, `catalog`, `storage`, `maintenance` and `aws`.",
        )
    )
    state: Folder | None = option(
        "Where ledgers, saved entries and scratch tables are kept.", otherwise="`_icelift` in the warehouse"
    )
    jars: Folder | None = option(
        "Take Spark's extra jars from this folder, and not from Maven.", "`ICELIFT_JARS` sets it too."
    )
    verbose: bool = option(
        "Show Spark's log, and tracebacks.", "Otherwise the log goes to `icelift-spark-*.log` in the temporary folder."
    )


class JobOptions(SetUp):
    """A command that gives a report."""

    section = "Set-up"
    positional: ClassVar[tuple[str, ...]] = ()  # the options that Python also takes without their names, in order

    report: File | None = option(
        "Write the report as JSON, on failure too.", "It may be on any storage.", only_in="cli"
    )
    html: File | None = option("Write the report as one self-contained HTML page.", only_in="cli")
    metrics: File | None = option("Write the run's figures as Prometheus text, on failure too.", only_in="cli")
    lineage: bool = option(
        "Send OpenLineage events for the run.", "It needs the extra `lineage`, and OpenLineage's own settings."
    )
    spark: Annotated[Any, _having("createDataFrame", "SparkSession", "a SparkSession")] = option(
        "The session to work beside. The work runs in a child of it, so its settings neither change nor matter.",
        "It must have Iceberg's runtime jar, and is the active session afterwards.",
        otherwise="the active session, or a new local one",
        only_in="python",
    )
    progress: Annotated[Any, _having("advance", "Progress", "an object with start and advance")] = option(
        "Is told of each step, and how far it has got.", only_in="python"
    )

    def set_up(self) -> dict[str, Any]:
        """The arguments that another command needs to work on the same tables, with no progress or events."""
        shared = JobOptions.options().keys() - {"progress", "lineage"}
        return {name: value for name, value in self.arguments.items() if name in shared}


class OneTable(OptionModel):
    """For a command that takes exactly one Iceberg table."""

    target: TableName = option(TARGET, required=True)


class OneSource(OptionModel):
    """For a command that takes exactly one source."""

    source: Source = option(SOURCE, required=True)


class LocationGroup(OptionModel):
    """For a command that makes a table."""

    location: Folder | None = option(
        "A new table's own folder.", otherwise="where its catalog keeps tables", estate=("run",)
    )


class WaveGroup(OptionModel):
    """Which of an estate's tables."""

    section = "Estate"

    wave: Annotated[tuple[str, ...], Form(_names, "NAMES", "int | str | Sequence[int | str]", is_list=True)] | None = (
        option("Only the tables of these waves.")
    )
    only: Annotated[tuple[str, ...], Form(_names, "PATTERNS", PYTHON_LIST, is_list=True)] | None = option(
        'Only the sources that match these patterns: `"hive.sales.*"`.'
    )


class ScheduleGroup(WaveGroup):
    """How an estate's tables are worked through."""

    section = "Estate"

    parallel: Parallelism | None = option("Tables at a time.", otherwise="as the estate file says, or 4")
    max_failures: Annotated[int, number(0)] | None = option(
        "Once more tables than this have failed, begin no further one.", otherwise="as the estate file says, or 10"
    )


class EstateFileGroup(OptionModel):
    """For a command that can take an estate."""

    section = "Estate"

    estate: File | None = option("An estate file, whose tables take the place of a single one.")


class TableOrEstate(EstateFileGroup, ScheduleGroup, JobOptions):
    """For a command that takes one table, or each of an estate's in turn."""

    target: TableName | None = option(TARGET, "It is needed unless there is an `--estate`.", mcp=("status", "verify"))


class WorkloadGroup(OptionModel):
    """The jobs that use the tables."""

    section = "Jobs"

    workload: Annotated[tuple[str, ...], Form(_workload, "PATHS", PYTHON_PATHS, is_list=True)] | None = option(
        "The tables' jobs: Spark event logs, folders of SQL, or Trino's or Athena's query history.",
        estate=CUTOVER,
        mcp=("impact",),
    )
    dialect: SqlDialect = option(
        "The engine of the workload's SQL. `auto` goes by each file.", default="auto", estate=CUTOVER
    )


class DependentViewGroup(OptionModel):
    """The views that read the tables."""

    section = "Jobs"

    dependent_views: Literal["keep", "recreate"] = option(
        "`recreate` keeps the types and answers of Trino's and Athena's views.", default="keep", estate=CUTOVER
    )


class DryRunGroup(OptionModel):
    """For a command that can be rehearsed."""

    section = "Safety"

    dry_run: bool = option("Check and show what would be done, and change nothing.")


class YesGroup(OptionModel):
    """For a command with a step that needs consent."""

    section = "Safety"

    yes: bool = option("Go ahead with a step that drops, replaces or deletes.")


class ConfirmGroup(DryRunGroup, YesGroup):
    """Look first, and then agree."""


class StrayWriteGroup(OptionModel):
    """For a command that relies on the source being as the cutover left it."""

    section = "Safety"

    stray_writes: Literal["fail", "accept"] = option(
        "`accept` goes on though the source has changed since the cutover, or in a shadow's phase `iceberg-only`.",
        default="fail",
    )


class IncompleteSourceGroup(OptionModel):
    """For a command that makes the Iceberg table the only copy that is written."""

    section = "Safety"

    incomplete_source: Literal["fail", "accept"] = option(
        "`accept` switches though the source lacks a partition's folder, or a job is at work on it.",
        "For a shadow, this is the step to `iceberg-only`.",
        default="fail",
        estate=CUTOVER,
    )


class EmptySourceGroup(OptionModel):
    """For a command that follows the source."""

    section = "Safety"

    empty_source: Literal["fail", "follow"] = option(
        "`follow` empties the table if the source suddenly lists no files.", default="fail"
    )
