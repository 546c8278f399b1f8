"""The command that serves others to a coding agent."""

from icelift.commands.common import SetUp
from icelift.core.option_model import option


class McpOptions(SetUp):
    """Its set-up holds for every call of a tool."""

    command = "mcp"

    allow_changes: bool = option("Also serve `apply`, which carries out a plan that was shown.")
    skill: bool = option("Print the skill file for coding agents, and serve nothing.")
