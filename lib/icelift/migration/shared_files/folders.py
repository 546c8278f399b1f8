"""Whether a location, however an engine spelled it, touches the folders that are being handed over."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from icelift.core.locations import canonical, join, parent, resolve

_FOLDERS_CACHED = 4096


class Use(NamedTuple):
    """How another table uses the folders."""

    how: str  # follows the table's name in a sentence
    path: str
    remedy: str
    harm: str = "garbage collection could delete files that it needs"


class Folders:
    """Some folders, under each spelling that an engine may give them."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = {spelling: folder for folder in folders for spelling in _spellings(folder)}
        self._holding = lru_cache(_FOLDERS_CACHED)(self.holding)

    def holding(self, location: str) -> str | None:
        """The folder that is `location`, or has it inside."""
        spellings = _spellings(location)
        return next(
            (self._folders[above] for own in spellings for above in _upwards(own) if above in self._folders), None
        )

    def below(self, location: str) -> str | None:
        spellings = tuple(_spellings(location))
        return next((folder for spelling, folder in self._folders.items() if spelling.startswith(spellings)), None)

    def overlap(self, location: str) -> str | None:
        """In words that follow the location."""
        if folder := self.holding(location):
            return f"which is within {folder}"
        return (folder := self.below(location)) and f"which is above {folder}"

    def first_held(self, files: Iterable[str]) -> str | None:
        return next(filter(self._holds, files), None)

    def _holds(self, file: str) -> bool:
        path = canonical(file)
        if self._holding(parent(file)) or join(path, "") in self._folders:  # a source may be a single file
            return True
        return path.startswith("/") and os.path.islink(path) and bool(self.holding(path))


def _spellings(location: str) -> list[str]:
    """Each ends in a slash. There are none for text that is no location, such as a JDBC table's name."""
    spellings = []
    for text in dict.fromkeys((canonical(location), unquote(canonical(location)))):  # Spark escapes some, Hive none
        scheme, marker, rest = text.partition("://")
        if text.startswith("/") and "\0" not in text:  # a link may lead into a folder, or out of it
            spellings += [posixpath.normpath("/" + text.lstrip("/")), resolve(text)]
        elif marker and rest:
            spellings.append(canonical(f"{scheme.lower()}://{posixpath.normpath(rest)}"))
    return [join(spelling, "") for spelling in spellings]


def _upwards(spelling: str) -> Iterable[str]:
    return (spelling[: index + 1] for index, character in enumerate(spelling) if character == "/")
