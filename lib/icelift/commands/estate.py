"""The command that migrates an estate."""

from __future__ import annotations

from icelift.commands.common import DryRunGroup, Job, LocationGroup, ScheduleGroup
from icelift.commands.shadow import ShadowGroup
from icelift.core.checks import GateGroup
from icelift.core.option_model import option
from icelift.core.option_types import File
from icelift.core.options import LevelGroup, MigrationGroup


class Run(ScheduleGroup, LevelGroup, DryRunGroup, Job):
    """The estate file has the options of each table."""

    command = "run"
    positional = ("estate",)

    estate: File = option("The estate file. `assess` writes one.", required=True)


class RunTable(LocationGroup, MigrationGroup, ShadowGroup, GateGroup, DryRunGroup, Job):
    """One table of a `run`, under any strategy."""

    command = "run"
