"""Looking a view's name up in each kind of catalog."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from icelift.catalogs.failures import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view.definition import Definition
from icelift.consumers.consumer_view.existing_view import ELSEWHERE, Found
from icelift.consumers.consumer_view.hive_entry import VIEW, view_entry
from icelift.core.errors import UsageError
from icelift.metastore.editing import Editor, Write, editor_of


@contextmanager
def looking_up(spec: CatalogSpec, identifier: tuple[str, ...]) -> Iterator[Callable[[], Found]]:
    """Gives a function that reads the catalog each time it is called."""
    with explaining(spec):
        if spec.kind in ("hive", "glue"):
            yield partial(_find_entry, spec.kind, editor_of(spec, identifier))
        elif spec.kind == "rest":
            from icelift.consumers.consumer_view.rest import RestViews

            with closing(RestViews(spec, identifier)) as views:
                yield views.find
        else:
            raise UsageError(f"The {spec} cannot hold views. {ELSEWHERE}")


def _find_entry(kind: str, editor: Editor) -> Found:
    live = editor.entry()

    def write_for(view: Definition) -> Write | None:
        wanted = view_entry(kind, view, live)
        return None if wanted == live else partial(editor.update if live else editor.create, wanted)

    if live is None:
        return Found(None, {}, write_for)
    table = editor.table_of(live)
    return Found("view" if table.table_type == VIEW else "table", table.parameters, write_for)
