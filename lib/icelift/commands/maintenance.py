"""The commands for day two. They take any Iceberg table, whoever made it."""

from __future__ import annotations

from typing import Annotated, Literal

from icelift.commands.common import (
    ConfirmGroup,
    DryRunGroup,
    JobOptions,
    OneTable,
    SqlDialect,
    StrayWriteGroup,
    TableOrEstate,
)
from icelift.core.checks import SqlCondition
from icelift.core.evolution_options import ChangeGroup
from icelift.core.maintenance_policy import (
    Budget,
    FileSizeGroup,
    OptimizerGroup,
    OrphanAgeGroup,
    PolicyGroup,
    ProofGroup,
)
from icelift.core.option_model import Form, option
from icelift.core.option_types import PYTHON_LIST, File, Text, number, texts

_PARTS = Form(lambda value, label: tuple(texts(value, label)), "NAME=VALUE", PYTHON_LIST, is_list=True)


class ManyTables(TableOrEstate):
    """For a command that takes all the tables under a name."""

    target: Text | None = option(
        "A table, a namespace or a catalog.",
        "It is needed unless there is an `--estate`.",
        metavar="NAME",
        mcp=("health",),
    )


class HealthOptions(ManyTables, FileSizeGroup, OrphanAgeGroup, JobOptions):
    """It grades by the policy that `maintain` would follow."""

    command = "health"
    positional = ("target",)

    orphans: bool = option("Also list the table's folders, for files that it does not name.")
    missing_files: bool = option("Also look for every file that it names.")
    fail_on: Literal["none", "warning", "critical"] = option("Exit with 1 at this grade, or a worse.", default="none")


class MaintainOptions(ManyTables, PolicyGroup, StrayWriteGroup, ConfirmGroup, JobOptions):
    """Each setting of a policy, and what only one run can be told."""

    command = "maintain"
    positional = ("target",)

    where: SqlCondition | None = option("Compact only the files with a row that meets this Spark SQL condition.")
    partition: Annotated[tuple[str, ...], _PARTS] | None = option(
        "Compact only the partitions that have this part, as in `ts_day=2026-03-01`.",
        "It takes the partition field's name. Give the option again for more.",
    )
    rewrite_all: bool = option(
        "Rewrite every file, whether it needs it or not.",
        "Under a budget the longest untouched come first, so reruns go round the table.",
    )


class PolicyOptions(OneTable, JobOptions):
    """It only reads."""

    command = "policy"
    positional = ("target",)


class AdviseOptions(OneTable, FileSizeGroup, JobOptions):
    """Its trials assume files of the policy's size."""

    command = "advise"
    positional = ("target", "queries")

    queries: File = option("Your SQL queries, each ended with a semicolon.", required=True)
    dialect: SqlDialect = option("The engine of the queries. `auto` chooses for each query.", default="auto")
    sample_rows: Annotated[int, number(1000)] = option(
        "Rows to try each layout on, at least 1,000.", "They come from up to 2,000 files.", default="500000"
    )


class EvolveOptions(OneTable, ChangeGroup, ProofGroup, ConfirmGroup, JobOptions):
    """The changes, and what becomes of the data that is there."""

    command = "evolve"
    positional = ("target",)

    rewrite: bool = option("Also rewrite the data that has an earlier layout.")
    budget: Budget = option("The most bytes to rewrite.", default="none")
    scheme: Literal["s3", "s3a", "s3n"] | None = option(
        "Name all of the table's files on S3 with this scheme. It ends the table's history.",
        "It stands alone, and needs `--yes`.",
    )


class AwsOptimizersOptions(OneTable, OptimizerGroup, DryRunGroup, JobOptions):
    """It takes the settings of a policy that Glue has too."""

    command = "aws optimizers"
    positional = ("target", "role")

    role: Text = option("The IAM role that the optimizers assume.", required=True, metavar="ARN")
