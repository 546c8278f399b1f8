"""docs/reference/findings.md, from the headings and docstrings in the class `Code`."""

import ast
import inspect
import re
from collections.abc import Iterator

from icelift import Code
from tools.reference.markdown import page, table

_INTRODUCTION = r"""
A finding has a `code`, a `message` and a `severity` (`info`, `warning` or `error`), and `file`, `column` and `count`
where they apply. Where it covers many files, `file` is the first. Codes are stable, and messages are not. In Python the
codes are the members of `icelift.Code`.

A flag or command in a message can be pasted into a shell. A value with a control character is spelled `$'\033'`, which
bash and zsh read. Elsewhere such a character is shown as an escape, such as `\x1b`, and the JSON report's `file` and
`column` parse to the exact name.
"""
# Each heading's opening, and the titles of its columns. A docstring's second paragraph starts with its column's title.
_GROUPS = {
    "Skipped": ("", ("What is left out",)),
    "Rewritten": (
        "A file is registered only if Spark with Iceberg 1.7 or later, PyIceberg and DuckDB all read it right, and "
        "Trino as far as is known. ORC files are the exception for DuckDB.",
        ("Cause", "If registered"),
    ),
    "Noted": ("", ("Meaning",)),
    "Refused": (
        "The exit code is 3, and no reader sees a part of the refused step. A cutover or rollback may have made "
        "earlier steps, such as its sync: `status` shows the phase.",
        ("Cause", "Way on"),
    ),
    "Differences": (
        "The exit code is 1. In a migration or a compaction, what differs was not published.",
        ("Meaning",),
    ),
}


def render() -> str:
    _, *parts = re.split(r"^    # (\w+)\n", inspect.getsource(Code), flags=re.MULTILINE)
    blocks = (block for title, source in zip(parts[::2], parts[1::2], strict=True) for block in _group(title, source))
    return page("Findings", "lib/icelift/core/findings.py", _INTRODUCTION, *blocks)


def _group(title: str, source: str) -> Iterator[str]:
    opening, columns = _GROUPS[title]
    rows = [(f"`{code}`", *_cells(code, text, columns)) for code, text in _docstrings(source).items()]
    yield from (f"## {title}", opening, table(("Code", *columns), rows))


def _docstrings(members: str) -> dict[str, str]:
    """Python keeps no docstring of an enum's member."""
    found: dict[str, str] = {}
    for statement in ast.parse(f"if True:\n{members}").body[0].body:  # type: ignore[attr-defined]
        if isinstance(statement, ast.Assign):
            found[ast.literal_eval(statement.value)] = ""
        else:
            found[next(reversed(found))] = ast.literal_eval(statement.value)
    return found


def _cells(code: str, docstring: str, columns: tuple[str, ...]) -> list[str]:
    paragraphs = [" ".join(paragraph.split()) for paragraph in docstring.split("\n\n") if paragraph.strip()]
    if len(paragraphs) != len(columns):
        raise SystemExit(f"The code {code} needs a docstring with a paragraph for each of: {', '.join(columns)}.")
    return [paragraph.removeprefix(f"{column}: ") for paragraph, column in zip(paragraphs, columns, strict=True)]
