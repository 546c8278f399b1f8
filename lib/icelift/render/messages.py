"""Shortening and wrapping a message, so that what may be pasted from it stays whole."""

import re

# A flag with its value as a shell takes it, and a quoted name or value of SQL.
_PASTED = r"""--[a-z0-9-]+ (?:'[^']*'|"[^"]*"|[^\s'"])+|`[^`]*`|(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)"""
_WORD = re.compile(rf"(?:{_PASTED}|\S)+")


def shortened(message: str, source: str | None) -> str:
    """Paths start from the source, for a reader who knows which that is."""
    pattern = rf"({_PASTED})|(?<![\w/]){re.escape(source)}/" if source else None
    return re.sub(pattern, lambda found: found[1] or "", message) if pattern else message


def wrapped(message: str, width: int) -> list[str]:
    """A break inside quotes would become part of the value."""
    lines: list[str] = []
    for word in _WORD.findall(message):
        if lines and len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
