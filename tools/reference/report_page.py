"""docs/reference/report.md. Its keys and types are those of `Report`, and `report_keys.toml` has the meanings."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from icelift import Report
from icelift.core.report import REPORT_VERSION
from tools.reference.markdown import anchor, page, table, ticked

Shape = Mapping[str, Any]  # a node of a JSON Schema
_MEANINGS = Path(__file__).with_name("report_keys.toml")
_SCALARS = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean", "null": "null"}
_INTRODUCTION = """
`--report FILE` writes a command's report as JSON, on failure too. In Python the same keys are the attributes of a
`Report`, which also has `to_dict()`, `to_json()` and `to_html()`. A key that does not apply is null. Each part below is
a type of `icelift.results`.
"""


def render() -> str:
    schema = TypeAdapter(Report).json_schema()
    parts = dict(_parts("Report", schema, schema["$defs"]))
    meanings = tomllib.loads(_MEANINGS.read_text(encoding="utf-8"))
    _check(parts, meanings)
    blocks = []
    for name, shape in parts.items():
        rows = [
            (f"`{key}`", _type(inner, schema["$defs"]), meanings[name][key])
            for key, inner in shape["properties"].items()
        ]
        if name == "Report":
            rows.insert(0, ("`version`", "integer", f"The format of the JSON: {REPORT_VERSION}."))
        blocks += [f"## {name}", table(("Key", "Type", "Meaning"), rows)]
    return page("The report", "the class Report and tools/reference/report_keys.toml", _INTRODUCTION, *blocks)


def _parts(name: str, shape: Shape, definitions: Shape) -> Iterator[tuple[str, Shape]]:
    """Each record type, after the one that first holds it."""
    if "$ref" in shape:
        name = shape["$ref"].rpartition("/")[2]
        shape = definitions[name]
    if "properties" in shape:
        yield name, shape
    below = [
        *shape.get("properties", {}).values(),
        *shape.get("anyOf", ()),
        *([shape["items"]] if "items" in shape else ()),
    ]
    for inner in below:
        yield from _parts(name, inner, definitions)


def _check(parts: Mapping[str, Shape], meanings: Shape) -> None:
    keys = {f"{name}.{key}" for name, shape in parts.items() for key in shape["properties"]}
    described = {f"{name}.{key}" for name, texts in meanings.items() for key in texts}
    if keys != described:
        raise SystemExit(f"{_MEANINGS} lacks {sorted(keys - described)}, and has {sorted(described - keys)} too many.")


def _type(shape: Shape, definitions: Shape) -> str:
    if "$ref" in shape:
        name = shape["$ref"].rpartition("/")[2]
        if name == "Code":
            return "a [code](findings.md)"
        return (
            f"[{name}](#{anchor(name)})" if "properties" in definitions[name] else _type(definitions[name], definitions)
        )
    if "anyOf" in shape:
        return " or ".join(_type(inner, definitions) for inner in shape["anyOf"])
    if "enum" in shape or "const" in shape:
        return ticked(shape.get("enum") or [shape["const"]])
    if shape["type"] == "array":
        return "pair" if "prefixItems" in shape else f"list of {_type(shape['items'], definitions)}"
    return _SCALARS.get(shape["type"], "mapping")
