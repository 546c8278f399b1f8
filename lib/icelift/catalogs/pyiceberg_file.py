"""PyIceberg's own settings file. It loads that as it is imported, and fails on UTF-16, on JSON and on `{a: b}`."""

from __future__ import annotations

import os
from typing import Any

from icelift.core.errors import UsageError

NAME = ".pyiceberg.yaml"
# By the names of strictyaml's errors, whose own words quote the line. It may hold a secret.
_CAUSES = {
    "UnicodeDecodeError": "it is not UTF-8",
    "FlowMappingDisallowed": "it has JSON's {} or []",
    "AnchorTokenDisallowed": "it has an &anchor",
    "TagTokenDisallowed": "it has a !tag",
    "DuplicateKeysDisallowed": "a key is given twice",
    "InconsistentIndentationDisallowed": "its sections are not indented alike",
    "ValueError": "a PYICEBERG_ variable sets a key below one of its values",
}


def find() -> str | None:
    """The one that PyIceberg takes."""
    folders = os.environ.get("PYICEBERG_HOME"), os.path.expanduser("~"), os.curdir
    paths = (os.path.abspath(os.path.join(folder, NAME)) for folder in folders if folder)
    return next(filter(os.path.isfile, paths), None)


def check_loadable() -> None:
    """Call it before anything imports PyIceberg's tables, which would end in a traceback."""
    if (path := find()) is None:  # importing PyIceberg takes a while
        return
    from pyiceberg.utils.config import Config

    try:
        Config()
    except OSError as error:
        raise UsageError(
            f"PyIceberg cannot read {path}: {error.strerror}. Make it readable, or move it away."
        ) from None
    except Exception as error:
        mark = getattr(error, "problem_mark", None)
        cause = _CAUSES.get(type(error).__name__, "it is empty, or is not YAML of keys and values")
        raise UsageError(
            f"PyIceberg cannot load {path}{f', line {mark.line + 1}' if mark else ''}: {cause}. "
            "Save it as UTF-8, with one `key: value` a line, indented by spaces. "
            "Or move it away, and declare its catalogs under `catalog:` in --config."
        ) from None


def read() -> tuple[str, dict[str, Any]]:
    """Its path and content."""
    from icelift.catalogs.config_documents import parse_document
    from icelift.storage import Stores
    from icelift.storage.text import read_text

    if (path := find()) is None:
        return NAME, {}
    check_loadable()
    content = parse_document(read_text(Stores(), path, NAME), path)
    return path, {str(key).lower(): value for key, value in content.items()}
