"""A document in a terminal. Names and values are printed as text, never as markup or control codes."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text as Line

from icelift.core.quoting import printable
from icelift.core.report import Report
from icelift.render.document import Block, Document, Facts, Findings, Limit, Section, Table, Text, wrapped
from icelift.render.layout import layout_of

_STYLES = {"fair": "yellow", "bad": "red"}
_LABEL_WIDTH = 13
_MAX_WIDTH = 120
_FINDINGS_LIMIT = Limit(40)


def print_summary(report: Report) -> None:
    print_document(layout_of(report))


def print_document(document: Document) -> None:
    """A payload alone goes to standard output, and all else then to standard error."""
    console = Console(highlight=False, soft_wrap=True, stderr=document.payload is not None)
    if document.payload is not None:
        print(document.payload)
    width = min(console.width, _MAX_WIDTH)
    for section in document.sections:
        _print(console, _section(section, width))
    _print(console, _result(document.result))
    if document.error:
        print_error(document.error)
    elif document.outcome:
        console.print(Line("\n") + _line(document.outcome, "bold green"))
    if code := document.next_step:
        _print(console, [_heading(code.title), *map(_line, code.rows)])


def print_error(message: str) -> None:
    Console(stderr=True, highlight=False, soft_wrap=True).print(
        Line("\nerror: ", "bold red").append(_line(message, "not bold default"))
    )


def _print(console: Console, lines: Iterable[Line]) -> None:
    for line in lines:
        console.print(line)


def _line(content: str, style: str = "") -> Line:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return Line(printable(content).encode(encoding, "backslashreplace").decode(encoding), style)


def _heading(title: str) -> Line:
    return Line("\n") + _line(title, "bold")


def _result(facts: Facts) -> Iterator[Line]:
    if not facts.detail:
        yield _heading(facts.title)
        yield from (_line(f"  {label:{_LABEL_WIDTH}}", "dim") + _line(value) for label, value in facts.rows)


def _section(section: Section, width: int) -> Iterator[Line]:
    if section.detail:
        return
    shown = [(block, lines) for block in section.blocks if not block.detail and (lines := _block(block, width))]
    has_heading = bool(section.title) and not section.detail_title
    if has_heading and (shown or section.badge):
        yield _heading(f"{section.title}: {section.badge.text}" if section.badge else section.title)
    for block, lines in shown:
        title = f"{block.title}, {block.hint}" if isinstance(block, Table) and block.hint else block.title
        is_nested = has_heading and bool(title)
        if title:
            yield _line(f"  {title}") if is_nested else _heading(title)
        yield from (Line(" " * (5 if is_nested else 2)) + line for line in lines)


def _block(block: Block, width: int) -> list[Line]:
    match block:
        case Facts():
            return list(map(_line, _aligned(block.rows[: block.most])))
        case Table():
            return list(map(_line, _table(block)))
        case Findings():
            return list(_findings(block, width))
        case Text():
            return list(map(_line, block.rows))
    return []


def _findings(findings: Findings, width: int) -> Iterator[Line]:
    messages = [message for message in findings.rows if not message.detail]
    for message in messages[: _FINDINGS_LIMIT.most]:
        yield _line(f"{message.severity.text}: {message.code}", _STYLES.get(message.severity.tone or "", "cyan"))
        yield from (_line(f"  {line}") for line in wrapped(printable(message.short_text), width - 4))
    yield from map(_line, _rest(len(messages), _FINDINGS_LIMIT))


def _table(table: Table) -> list[str]:
    rows = [row for row in table.rows if not row.detail]
    if not rows:
        return []
    if rows[0].lines:
        head, told = [], [row.lines for row in rows]
    else:
        lines = _in_columns(table)
        head, told = lines[: -len(rows)], [(line,) for line in lines[-len(rows) :]]
    limit = table.limit or Limit(len(told))
    if limit.of == "lines":
        told = [(line,) for row in told for line in row]
    return [*head, *(line for row in told[: limit.most] for line in row), *_rest(len(told), limit)]


def _in_columns(table: Table) -> list[str]:
    texts = [["" if cell.detail else cell.text for cell in row.cells] for row in table.rows if not row.detail]
    if not table.detail_head:
        texts.insert(0, list(table.head))
    kept = [index for index, name in enumerate(table.head) if name not in table.detail_columns]
    width = table.limit.cell_width if table.limit else None
    return _aligned([[_cut(row[index], width if index else None) for index in kept] for row in texts])


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[: width - 3]}..."


def _rest(count: int, limit: Limit) -> list[str]:
    return [f"and {count - limit.most:,} {limit.rest}"] if count > limit.most else []


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
