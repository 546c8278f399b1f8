"""The forms in which a value travels, and so may come back from a server."""

from __future__ import annotations

import html
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

_DEPTH = 4  # such as a form in a JSON string, in another, in a repr
_MIN_BASE64 = 8
_ESCAPE = re.compile(
    r"%[c-f][0-9a-f](?:%[89ab][0-9a-f])+|%[0-9a-f]{2}|&#?\w{2,8};"
    r"|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|\\[\\/\"'nrt]",
    re.IGNORECASE,
)
_ALIKE = str.maketrans("+\t\r\n", "    ")  # a form has + for a space


class View(NamedTuple):
    text: str
    offsets: Sequence[int]  # in the original text, of each character and of the end


def views_of(text: str) -> Iterator[View]:
    """The text, and then with one layer after another of its escapes undone. Each encoder picks its own characters
    to escape, so a value is looked for in these, and not in every spelling that it may have."""
    offsets: Sequence[int] = range(len(text) + 1)
    for _ in range(_DEPTH + 1):
        yield View(text.translate(_ALIKE), offsets)
        pieces, moved, done = list[str](), list[int](), 0
        for escape in _ESCAPE.finditer(text):
            plain = _unescaped(escape[0])
            pieces += text[done : escape.start()], plain
            moved += *offsets[done : escape.start()], *[offsets[escape.start()]] * len(plain)
            done = escape.end()
        if not done:
            return
        text, offsets = "".join((*pieces, text[done:])), [*moved, *offsets[done:]]


def plain_forms(value: str) -> set[str]:
    """As views show it. A server may take the bytes of UTF-8 for Latin-1."""
    misread = value.encode(errors="replace").decode("latin-1")
    return {view.text for form in (value, misread) for view in views_of(form)}


def base64_forms(value: str) -> set[str]:
    """The characters that depend on the value alone, wherever in a longer text it starts."""
    raw = value.encode(errors="replace")
    spellings = {raw, value.encode("latin-1", "replace"), quote_plus(raw).encode(), quote(raw, safe="").encode()}
    forms = {
        b64encode(bytes(before) + spelling).decode()[(0, 2, 3)[before] : (before + len(spelling)) * 4 // 3]
        for spelling in spellings
        for before in range(3)
    }
    forms |= {form.replace("+", "-").replace("/", "_") for form in forms}
    return {form.translate(_ALIKE) for form in forms if len(form) >= _MIN_BASE64}


def _unescaped(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape, "utf-8" if len(escape) > 3 else "latin-1")
    if escape[0] == "&":
        return html.unescape(escape)
    if len(escape) == 2:
        return " " if escape[1] in "nrt" else escape[1]
    units = "".join(chr(int(unit[1:], 16)) for unit in escape.split("\\")[1:])
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
