"""`icelift mcp`: icelift's commands as tools for a coding agent."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from icelift.core.errors import UsageError
from icelift.core.options import is_on
from icelift.mcp.skill import skill_text


def serve(given: Mapping[str, Any]) -> None:
    if is_on(given, "skill"):
        print(skill_text(), end="")
        return
    if find_spec("mcp") is None:
        raise UsageError('The server needs the MCP SDK: pip install "icelift[mcp]".')
    from icelift.catalogs.config import load_config
    from icelift.mcp.server import build_server

    settings = {key: given[key] for key in ("config", "warehouse", "state", "jars", "verbose") if key in given}
    get = settings.get
    load_config(
        get("config"), {"warehouse": get("warehouse"), "state": get("state"), "jars": get("jars")}
    )  # or fail now
    build_server(settings, allows_changes=is_on(given, "allow_changes")).run("stdio")
