"""A target's name, from a template and its source's."""

from __future__ import annotations

import re

from icelift.core.errors import UsageError
from icelift.core.syntax import Scanner
from icelift.sources.source import is_location

_IN_ITS_CATALOG = "{catalog}.{database}.{table}_icelift"  # a cutover then gives it the source's name
_EMBEDDED = "{database}.{table}"
_PLACEHOLDER = re.compile(r"\{(\w*)\}")


def target_for(source: str, template: str | None) -> str:
    return filled_in(template or (_EMBEDDED if is_location(source) else _IN_ITS_CATALOG), source)


def filled_in(template: str, source: str) -> str:
    """For a folder, the database is the name of the one above it."""
    names = ("", *source.rstrip("/").split("/")[-2:]) if is_location(source) else Scanner(source, "source").path()
    plain = [re.sub(r"\W", "_", name.lower()) or "default" for name in names[1:]]
    values = {"database": plain[0], "table": plain[1]} | ({"catalog": names[0]} if names[0] else {})

    def value_of(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise UsageError(
                f"{template}: {source} has no {found[0]}. Use {', '.join(f'{{{key}}}' for key in values)}."
            )
        return values[found[1]]

    return _PLACEHOLDER.sub(value_of, template)
