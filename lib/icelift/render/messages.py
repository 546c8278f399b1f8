"""Messages, made shorter for a reader who knows which source they are about."""

import re

PASTED = r"""--[a-z0-9-]+ (?:'[^']*'|"[^"]*"|[^\s'"])+|`[^`]*`|(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)"""


def shortened(message: str, source: str | None) -> str:
    """Paths start from the source, but not those that may be pasted."""
    pattern = rf"({PASTED})|(?<![\w/]){re.escape(source)}/" if source else None
    return re.sub(pattern, lambda found: found[1] or "", message) if pattern else message
