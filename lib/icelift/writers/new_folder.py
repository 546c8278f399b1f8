"""Writing to a new folder of a source, which is deleted if the write fails."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from icelift.sources.source import source_access
from icelift.state.context import Context


@contextmanager
def filling(context: Context, source: str, folder: str) -> Iterator[None]:
    """Nothing names the folder yet, so after a failure it can go."""
    context.admit([folder], source_access(source, context.config))
    try:
        yield
    except BaseException:
        context.stores.at(folder).delete_folder(folder)
        raise
