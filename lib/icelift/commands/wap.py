"""The commands of write-audit-publish."""

from __future__ import annotations

from icelift.commands.common import JobOptions, OneTable
from icelift.core.checks import GateGroup
from icelift.core.option_model import OptionModel, option
from icelift.core.option_types import Text


class BranchGroup(OptionModel):
    """For a command on a branch."""

    branch: Text = option("The branch that holds the rows until they are published.", required=True, metavar="NAME")


class OnBranch(OneTable, BranchGroup, JobOptions):
    """The base of these commands."""

    positional = ("target", "branch")


class WapStartOptions(OnBranch):
    """It makes the branch."""

    command = "wap start"


class WapCheckOptions(GateGroup, OnBranch):
    """It tests the branch, and changes nothing."""

    command = "wap check"


class WapPublishOptions(GateGroup, OnBranch):
    """It tests what main would be, and commits that."""

    command = "wap publish"


class WapDiscardOptions(OnBranch):
    """It removes the branch."""

    command = "wap discard"


class AuditStartOptions(GateGroup, WapStartOptions):
    """The start of an `Audit` block. It has the checks, so that a slip in one shows before the rows are written."""


class AuditWriteOptions(OnBranch):
    """One write of an `Audit` block."""

    command = "write"
