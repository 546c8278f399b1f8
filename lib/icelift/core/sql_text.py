"""The little that icelift does to the text of a user's SQL. Quoted text and comments are left as they are."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime

TABLE = "{table}"
_QUOTED = r"""\br'[^']*'|\br"[^"]*"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`"""  # r'...' has no escapes
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_CALL = r"\s*\(\s*\)"
_CLOCK = (
    rf"(?<![\w.])(?:(?:now|curdate|unix_timestamp){_CALL}"
    rf"|(?:current_timestamp|current_date|localtimestamp)(?:{_CALL}|\b))"
)


def _replace(text: str, pattern: str, replacement: Callable[[str], str]) -> str:
    def replaced(found: re.Match[str]) -> str:
        return found[0] if found["code"] is None else replacement(found[0])

    return re.sub(f"{_QUOTED}|{_COMMENT}|(?P<code>{pattern})", replaced, text, flags=re.DOTALL | re.IGNORECASE)


def statements(text: str) -> list[str]:
    parts = _replace(text, ";", lambda _: "\0").split("\0")
    return [part.strip() for part in parts if re.sub(_COMMENT, "", part, flags=re.DOTALL).strip()]


def on_table(text: str, name: str) -> str:
    return _replace(text, r"\{\s*table\s*\}", lambda _: name)


def names_table(text: str) -> bool:
    return on_table(text, "") != text


def at_moment(text: str, moment: datetime) -> str:
    """Both sides must be asked the same question, so the clock is read once. `moment` is in UTC."""

    def literal(call: str) -> str:
        if "date" in call.lower():
            return f"date'{moment:%Y-%m-%d}'"
        if call.lower().startswith("unix"):
            return f"{int(moment.timestamp())}L"
        return f"timestamp{'_ntz' if call.lower().startswith('local') else ''}'{moment:%Y-%m-%d %H:%M:%S}'"

    return _replace(text, _CLOCK, literal)
