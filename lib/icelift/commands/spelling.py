"""Messages name options by their flags. This respells them for a caller in Python."""

from __future__ import annotations

import json
import re
from functools import cache

from icelift.commands.registry import JOBS
from icelift.core.option_model import SWITCH, Option

_FLAG = r"--[a-z][a-z0-9-]*(?![\w=-])"
_VALUE = r"""(?:'[^']*'|"[^"]*")+|(?!--)[^\s,`'"]*[^\s,.:;)`'"]"""
_COMMAND_LINE = rf"\b(?:{'|'.join(JOBS)})(?: {_FLAG}(?: (?:{_VALUE}))?)+"
_MENTION = re.compile(rf"{_COMMAND_LINE}|(?<![^\s(`])(?P<flag>{_FLAG})(?: (?P<value>{_VALUE}))?")
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_PLAINLY_A_VALUE = re.compile(r"""['"].*|[^$]*[0-9/=*].*|[A-Z]{2,}""")


def as_arguments(text: str) -> str:
    """`--cast "id long"` becomes `cast="id long"`. A whole command, as in `sync --repair`, is left for a shell."""
    return _MENTION.sub(_respelled, text)


def _respelled(mention: re.Match[str]) -> str:
    options = _options_by_flag().get(mention["flag"])
    if not options:
        return mention[0]
    name, word = options[0].name, mention["value"]
    rest = f" {word}" if word else ""
    if mention.string.startswith(":", mention.end("flag")):  # a complaint about its value
        return name
    if all(option.form is SWITCH for option in options):
        return f"{name}={word.title()}" if word in SWITCH.choices else f"{name}=True{rest}"
    if word and (_PLAINLY_A_VALUE.fullmatch(word) or any(word in option.form.choices for option in options)):
        return f"{name}={json.dumps(_unquoted(word), ensure_ascii=False)}"
    is_marked_up = mention.string.endswith("`", 0, mention.start())
    return f"{name}{rest}" if is_marked_up else f"`{name}`{rest}"


def _unquoted(word: str) -> str:
    return "".join(single or double for single, double in _QUOTED.findall(word)) if word[0] in "'\"" else word


@cache
def _options_by_flag() -> dict[str, list[Option]]:
    found: dict[str, list[Option]] = {}
    for command in JOBS.values():
        for option in command.model.options().values():
            if option.only_in is None:
                found.setdefault(option.flag, []).append(option)
    return found
