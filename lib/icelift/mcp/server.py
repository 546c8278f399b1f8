"""The tools, served with the MCP SDK."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from functools import wraps
from importlib.metadata import version
from inspect import signature
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from icelift.core.errors import IceliftError
from icelift.core.quoting import printable_json
from icelift.mcp.skill import skill_text
from icelift.mcp.tools import Answer, Tools, answer_of

_LOOKING = ("assess", "impact", "plan", "status", "verify", "health", "policy")


def build_server(settings: Mapping[str, Any], *, allows_changes: bool) -> MCPServer:
    tools, turn = Tools(settings, allows_changes), threading.Lock()
    server = MCPServer("icelift", instructions=skill_text().split("---", 2)[2].strip(), version=version("icelift"))

    def served(tool: Callable[..., Answer]) -> Callable[..., CallToolResult]:
        @wraps(tool)
        def call(**arguments: Any) -> CallToolResult:
            try:
                with turn:  # so that nothing comes between the check of a plan and its run
                    answer = tool(**arguments)
            except IceliftError as error:
                bare = {"status": error.status, "exit_code": error.exit_code, "error": str(error)}
                raise ToolError(json.dumps(answer_of(error.report) if error.report else bare)) from None
            text = printable_json(json.dumps(answer, indent=2, ensure_ascii=False))  # a client prints it as it is
            return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=json.loads(text))

        call.__signature__ = signature(tool, eval_str=True)  # type: ignore[attr-defined]  # without `self`
        return call

    for name in _LOOKING:
        server.add_tool(served(getattr(tools, name)), annotations=ToolAnnotations(read_only_hint=True))
    if allows_changes:  # a sync may take rows out of the table, as the source has
        server.add_tool(served(tools.apply), annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True))
    return server
