"""The command that migrates an estate."""

from __future__ import annotations

from icelift.commands.common import DryRunGroup, JobOptions, LocationGroup, ScheduleGroup
from icelift.commands.shadow import ShadowGroup
from icelift.core.checks import GateGroup
from icelift.core.option_model import option
from icelift.core.option_types import File
from icelift.core.options import LevelGroup, MigrationGroup


class RunOptions(ScheduleGroup, LevelGroup, DryRunGroup, JobOptions):
    """The estate file has the options of each table."""

    command = "run"
    positional = ("estate",)

    estate: File = option("The estate file. `assess` writes one.", required=True)


class RunTableOptions(LocationGroup, MigrationGroup, ShadowGroup, GateGroup, DryRunGroup, JobOptions):
    """One table of a `run`, under any strategy."""

    command = "run"
