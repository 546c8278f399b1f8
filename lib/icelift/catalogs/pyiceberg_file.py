"""PyIceberg reads .pyiceberg.yaml as it is imported, and fails on UTF-16, on JSON and on `{a: b}`."""

from __future__ import annotations

import os
from typing import Any

from icelift.core.errors import UsageError

NAME = ".pyiceberg.yaml"


def paths() -> list[str]:
    """In the order in which PyIceberg looks."""
    folders = os.environ.get("PYICEBERG_HOME"), os.path.expanduser("~"), os.curdir
    return [path for folder in folders if folder and os.path.isfile(path := os.path.join(folder, NAME))]


def read() -> tuple[str, dict[str, Any]]:
    """The path and content of the first file that holds anything."""
    from icelift.catalogs.documents import parse_document
    from icelift.storage import Stores
    from icelift.storage.text import read_text

    for path in paths():
        if content := parse_document(read_text(Stores(), path, NAME), path):
            return path, {str(key).lower(): value for key, value in content.items()}
    return NAME, {}


def back_up_pyiceberg() -> None:
    """Where PyIceberg's reader fails, let it have ours. A broken file then stops only a command that needs it."""
    if not paths():  # importing PyIceberg takes a while
        return
    from pyiceberg.utils.config import Config

    strict = Config._from_configuration_files

    def lenient() -> Any:
        try:
            return strict()
        except Exception:
            try:
                return read()[1]
            except UsageError:
                return None

    Config._from_configuration_files = staticmethod(lenient)  # type: ignore[method-assign]
