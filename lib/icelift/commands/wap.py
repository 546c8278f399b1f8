"""The commands of write-audit-publish."""

from __future__ import annotations

from icelift.commands.common import Job, OneTable
from icelift.core.checks import GateGroup
from icelift.core.option_model import OptionModel, option
from icelift.core.option_types import Text


class BranchGroup(OptionModel):
    """For a command on a branch."""

    branch: Text = option("The branch that holds the rows until they are published.", required=True, metavar="NAME")


class OnBranch(OneTable, BranchGroup, Job):
    """The base of these commands."""

    positional = ("target", "branch")


class WapStart(OnBranch):
    """It makes the branch."""

    command = "wap start"


class WapCheck(GateGroup, OnBranch):
    """It tests the branch, and changes nothing."""

    command = "wap check"


class WapPublish(GateGroup, OnBranch):
    """It tests what main would be, and commits that."""

    command = "wap publish"


class WapDiscard(OnBranch):
    """It removes the branch."""

    command = "wap discard"


class AuditStart(GateGroup, WapStart):
    """The start of an `Audit` block. It has the checks, so that a slip in one shows before the rows are written."""


class AuditWrite(OnBranch):
    """One write of an `Audit` block."""

    command = "write"
