"""The sources that a pattern stands for: those that are there, and those that a migration has taken away."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from functools import cache

from icelift.catalogs.target import Target, parse_target
from icelift.core.errors import RefusedError, RetryableError, UsageError
from icelift.core.findings import Code, warning
from icelift.core.locations import join, parent, resolve
from icelift.core.syntax import show_path
from icelift.estate.discovery import CatalogListing, ListedTable, children_of, list_catalog, tables_below
from icelift.estate.target_names import target_for
from icelift.maintenance.scope import tables_named
from icelift.sources.source import is_location
from icelift.state.context import Context
from icelift.state.locate import is_lost, load_if_iceberg, named, read_note
from icelift.state.model import read_state

_WILDCARD = re.compile(r"[*?]")


def is_like(source: str, pattern: str) -> bool:
    """By its whole name or by its end. A pattern without a separator is for the last part."""
    separator = "/" if is_location(source) else "."
    if separator == ".":
        source, pattern = source.replace("`", ""), pattern.replace("`", "").lower()
    pattern = re.sub(r"^(\.\.?/)+", "", pattern).rstrip("/")
    if separator not in pattern:
        return _matches(source.rpartition(separator)[2], pattern)
    return _matches(source, pattern) or _matches(source, f"*{separator}{pattern}")


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


class PatternMatcher:
    """Finds the sources of patterns, and lists each catalog once."""

    def __init__(self, context: Context, *, includes_lost: bool) -> None:
        self._includes_lost = includes_lost
        self._context, self._listing = context, cache(self._listing_of)

    def is_pattern(self, typed: str) -> bool:
        """A folder may have such a character in its name."""
        if not _WILDCARD.search(typed):
            return False
        return "/" not in typed or not self._context.stores.at(folder := resolve(typed)).is_folder(folder)

    def sources(self, pattern: str, template: str | None) -> list[str]:
        return sorted(set(self._folders(pattern, template) if "/" in pattern else self._entries(pattern.lower())))

    def _folders(self, pattern: str, template: str | None) -> Iterator[str]:
        config, fixed = self._context.config, parent(_WILDCARD.split(pattern)[0])
        prefix = resolve(fixed or "/")
        wanted = prefix + pattern[len(fixed) :].rstrip("/")
        found = tables_below(self._context.stores.at(prefix), prefix, (config.warehouse, config.state))
        yield from (resolve(one.name) for one in found if one.kind == "table" and _matches(one.name, wanted))
        # After finalize, maintenance empties a source's folder, and the table is still one of the estate's.
        with suppress(UsageError):
            sibling = parse_target(target_for(join(prefix, "any"), template), config)
            namespace = (*([sibling.spec.name] if sibling.spec else []), *sibling.identifier[:-1])
            for target in tables_named(config, show_path(namespace))[0]:
                yield from (source for source in _sources_of(target) if _matches(source, wanted))

    def _entries(self, pattern: str) -> Iterator[str]:
        catalog, _, rest = pattern.replace("`", "").partition(".")
        if catalog not in self._context.config.catalog_names:
            raise UsageError(f"{pattern}: there is no catalog {catalog!r}. Pass the --config that declares it.")
        listing, databases = self._listing(catalog), rest.partition(".")[0]
        for database, finding in listing.unlisted.items():
            if _matches(database, databases):  # a wave must not lose tables without a word
                raise RetryableError(f"{finding.message} Mend that, or narrow {pattern}.")
        sources = [source for table in listing.tables for source in self._sources_behind(table, databases)]
        if self._includes_lost:
            known = {table.database for table in listing.tables}
            if not _WILDCARD.search(databases):
                known.add(databases)
            for database in known:
                if _matches(database, databases):
                    sources += self._known_by_notes(catalog, database)
        yield from (source for source in sources if _matches(source.replace("`", ""), f"{catalog}.{rest}"))

    def _sources_behind(self, table: ListedTable, databases: str) -> list[str]:
        """A source that has been cut over is an Iceberg table by now, and for a moment it may have no entry."""
        if table.kind != "iceberg":
            return [table.name]
        with suppress(UsageError):
            if _matches(table.database, databases):
                return _sources_of(parse_target(table.name, self._context.config))
        return []

    def _known_by_notes(self, catalog: str, database: str) -> Iterator[str]:
        """Another engine, or a rollback that was killed, can leave a table with no entry or no state of its own."""
        context = self._context
        with suppress(UsageError):
            folder = parent(named(context, show_path((catalog, database, "any"))).state_folder)
            storage = context.stores.at(folder)
            for child in children_of(storage, folder)[1] if storage.is_folder(folder) else ():
                target = named(context, show_path((catalog, database, child)))
                try:
                    if (note := read_note(context, target)) and (note.step == "recreating" or is_lost(context, target)):
                        yield note.names[0]
                except RefusedError as error:  # one table's record must not stop the others
                    context.reporter.add(warning(Code.STATE_UNREADABLE, str(error), file=error.findings[0].file))

    def _listing_of(self, catalog: str) -> CatalogListing:
        spec = self._context.config.catalog_named(catalog)
        assert spec
        return list_catalog(spec)


def _sources_of(target: Target) -> list[str]:
    with suppress(RefusedError), closing(target):
        table = load_if_iceberg(target)
        state = read_state(table.metadata.properties, str(target)) if table else None
        return [tracked.source for tracked in state.sources] if state else []
    return []
