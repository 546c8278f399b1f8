"""The little Markdown that the pages need."""

import re
from collections.abc import Iterable, Sequence


def page(title: str, origin: str, *blocks: str) -> str:
    notice = f"<!-- `make reference` writes this page from {origin}. Edit that. -->"
    return "\n\n".join((notice, f"# {title}", *(block.strip() for block in blocks if block))) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def code_block(language: str, text: str) -> str:
    return f"```{language}\n{text.strip()}\n```"


def ticked(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
