"""The public interface as lines of facts, read only through what a user can reach.

Each file under golden/ holds the facts of one part that have been released. A fact may be added, and none may go.
Before a release, `PYTHONPATH=tests python -m compatibility.surface` adds the new ones.
"""

import asyncio
import inspect
import io
import json
import os
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import get_args, get_type_hints
from unittest import mock

from mcp import Client, StdioServerParameters
from pydantic import TypeAdapter

import icelift

ROOT = Path(__file__).parents[2]
GOLDEN = Path(__file__).with_name("golden")
_HELP_ROW = re.compile(r"^  (--[a-z0-9-]+)(.*(?:\n {3,}.*)*)", re.MULTILINE)
_DEFAULT = re.compile(r"Default: ([^\s,]+(?:,\S+)*)\.(?:\s|$)|([\w-]+) \(default\)")


def golden(part):
    return (GOLDEN / f"{part}.txt").read_text().splitlines()


def command_line(*arguments):
    """The exit code, and all that was printed."""
    printed = io.StringIO()
    with mock.patch.dict(os.environ, COLUMNS="2000"), redirect_stdout(printed), redirect_stderr(printed):
        code = icelift.main(arguments)
    return code, printed.getvalue()


def scripts():
    """Each command by the name of its script."""
    texts = {path.name: path.read_text() for path in (ROOT / "jobs").glob("*.py")}
    return {name: re.search(r'run_job\("(.+)"\)', text)[1] for name, text in texts.items()}


@cache
def help_rows(command):
    rows = _HELP_ROW.findall(command_line(*command.split(), "--help")[1])
    return {flag: " ".join(text.split()) for flag, text in rows}


def required_flags(command):
    return sorted(flag for flag, text in help_rows(command).items() if "[required]" in text)


def command_facts():
    for command in (*scripts().values(), "mcp"):
        yield f"{command}: requires {' '.join(required_flags(command)) or 'nothing'}"
        for flag, text in help_rows(command).items():
            yield f"{command}: takes {flag}"
            if default := _DEFAULT.search(text):
                yield f"{command}: {flag} defaults to {default[1] or default[2]}"


def script_facts():
    return (f"jobs/{name} runs {command}" for name, command in scripts().items())


def python_facts():
    for name in icelift.__all__:
        yield f"{name} is exported"
        if inspect.isfunction(exported := getattr(icelift, name)):
            yield from _call_facts(name, exported)
    for kind in (icelift.Audit, icelift.DualWriter, icelift.Report, icelift.Finding):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            is_constructor = name == "__init__" and kind in (icelift.Audit, icelift.DualWriter)
            is_documented = name.startswith(("to_", "append", "overwrite", "merge"))
            if is_constructor or is_documented:
                yield from _call_facts(f"{kind.__name__}.{name}", method)


def _call_facts(name, function):
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    named = [one for one in parameters if one.kind is not one.VAR_KEYWORD]
    yield f"{name}: requires {' '.join(one.name for one in named if one.default is one.empty) or 'nothing'}"
    for position, one in enumerate(named, 1):
        if one.kind is one.POSITIONAL_OR_KEYWORD:
            yield f"{name}: argument {position} is {one.name}"
    for keyword, hint in _keyword_hints(function, parameters).items():
        yield f"{name}: takes {keyword}"
        yield from (f"{name}: {keyword} can be {choice}" for choice in _choices(hint))


def _keyword_hints(function, parameters):
    hints = get_type_hints(function, localns={"DataFrame": object, "SparkSession": object})
    found = {}
    for one in parameters:
        is_unpacked = one.kind is one.VAR_KEYWORD
        found |= get_type_hints(get_args(hints[one.name])[0]) if is_unpacked else {one.name: hints[one.name]}
    return found


def _choices(hint):
    return [hint] if isinstance(hint, str) else [choice for part in get_args(hint) for choice in _choices(part)]


def exit_code_facts():
    for name in icelift.__all__:
        if inspect.isclass(kind := getattr(icelift, name)) and issubclass(kind, icelift.IceliftError):
            yield f"{name} exits with {kind.exit_code}, as {kind.status}"


def report_facts():
    empty = icelift.Report("plan").to_dict()
    yield from empty
    yield f"version is {empty['version']}"
    schema = TypeAdapter(icelift.Report).json_schema()
    yield from (fact for fact in _schema_facts(schema, schema, "") if "findings.code can be" not in fact)


def finding_facts():
    return (code.value for code in get_type_hints(icelift.Finding)["code"])


def estate_facts():
    schema = json.loads((ROOT / "conf/estate.schema.json").read_text())
    return _schema_facts(schema, schema, "")


def mcp_facts():
    async def tools():
        arguments = ["-m", "icelift", "mcp", "--allow-changes"]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with Client(server) as client:
            return (await client.list_tools()).tools

    for tool in asyncio.run(tools()):
        yield f"{tool.name} requires {' '.join(tool.input_schema.get('required', ['nothing']))}"
        yield f"{tool.name} {'only reads' if tool.annotations.read_only_hint else 'writes'}"
        yield from _schema_facts(tool.input_schema, tool.input_schema, tool.name)
        for key, shape in tool.input_schema["properties"].items():
            if shape.get("default") is not None:
                yield f"{tool.name}.{key} defaults to {shape['default']}"


def _schema_facts(shape, whole, path):
    """The dotted keys below a JSON Schema's node, and their choices. A list stands for its items."""
    if "$ref" in shape:
        yield from _schema_facts(whole["$defs"][shape["$ref"].rpartition("/")[2]], whole, path)
    for part in (*shape.get("anyOf", ()), *([shape["items"]] if "items" in shape else ())):
        yield from _schema_facts(part, whole, path)
    yield from (f"{path} can be {choice}" for choice in shape.get("enum", ()))
    for key, inner in shape.get("properties", {}).items():
        yield (dotted := f"{path}.{key}".lstrip("."))
        yield from _schema_facts(inner, whole, dotted)


PARTS = {
    "commands": command_facts,
    "scripts": script_facts,
    "python": python_facts,
    "exit_codes": exit_code_facts,
    "report": report_facts,
    "findings": finding_facts,
    "estate": estate_facts,
    "mcp": mcp_facts,
}

if __name__ == "__main__":
    for part, facts in PARTS.items():
        (GOLDEN / f"{part}.txt").write_text("".join(f"{fact}\n" for fact in sorted({*golden(part), *facts()})))
