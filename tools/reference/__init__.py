"""The checked-in files that are made from the code: the Python functions, the estate's schema and the reference."""

import json
from collections.abc import Callable
from pathlib import Path

from icelift.estate.file import json_schema
from tools.reference import commands_page, findings_page, functions_module, python_page, report_page

ROOT = Path(__file__).parents[2]
FILES: dict[str, Callable[[], str]] = {
    "lib/icelift/api/functions.py": functions_module.render,
    "conf/estate.schema.json": lambda: json.dumps(json_schema(), indent=2) + "\n",
    "docs/reference/commands.md": commands_page.render,
    "docs/reference/python.md": python_page.render,
    "docs/reference/findings.md": findings_page.render,
    "docs/reference/report.md": report_page.render,
}
