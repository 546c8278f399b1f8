"""`icelift mcp`: icelift's commands as tools for a coding agent."""

from __future__ import annotations

from importlib.util import find_spec

from icelift.api.runner import config_of
from icelift.commands.common import SetUp
from icelift.commands.mcp import McpOptions
from icelift.core.errors import UsageError
from icelift.mcp.skill import skill_text


def serve(given: McpOptions) -> None:
    if given.skill:
        print(skill_text(), end="")
        return
    if find_spec("mcp") is None:
        raise UsageError('The server needs the MCP SDK: pip install "icelift[mcp]".')
    from icelift.mcp.server import build_server

    config_of(given)  # or fail now
    build_server(given.chosen(SetUp), allows_changes=given.allow_changes).run("stdio")
