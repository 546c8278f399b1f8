"""`assess`: every table of some catalogs, databases and prefixes, classed and priced. It writes to none of them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from icelift.catalogs import embedded
from icelift.catalogs.capabilities import Capabilities, capabilities_of
from icelift.catalogs.namespaces import is_catalog, tables_in
from icelift.catalogs.target import parse_target
from icelift.core.errors import UsageError
from icelift.core.findings import Code, note
from icelift.core.options import Options
from icelift.core.results.estate import TableAssessment
from icelift.core.results.impact import TableImpact
from icelift.core.syntax import Scanner, show_path
from icelift.core.units import counted
from icelift.estate.classify import classified, with_neighbours
from icelift.estate.discovery import CatalogListing, ListedTable, list_catalog, tables_below
from icelift.estate.impact import PlannedCutover, impact_of
from icelift.estate.scheduler import side_by_side
from icelift.estate.target_names import target_for
from icelift.sources.listing import exists
from icelift.sources.source import is_location, source_name
from icelift.state.context import Context


class SourceTables:
    """The tables that some names stand for."""

    def __init__(self, context: Context, names: Sequence[str]) -> None:
        self._context, self._listing = context, cache(self._listing_of)
        self.views: dict[str, list[str]] = {}
        found = sorted({one.name: one for name in names for one in self._under(name)}.values())
        if count := sum(one.kind == "iceberg" for one in found):
            message = f"Left out {counted(count, 'table')} in Iceberg's format already. health grades those."
            context.reporter.add(note(Code.OTHER_TABLE_FORMAT, message, count=count))
        self.tables = [one.name for one in found if one.kind == "table"]
        if not self.tables:
            raise UsageError(f"There is no table to migrate in {', '.join(names)}. Check --source.")

    def _listing_of(self, catalog: str) -> CatalogListing:
        spec = self._context.config.catalog_named(catalog)
        assert spec
        listing = list_catalog(spec)
        self._context.reporter.add(*listing.unlisted.values(), *listing.findings)
        self.views |= listing.views
        return listing

    def _is_in_catalog(self, typed: str) -> bool:
        """Nobody declared the embedded catalog, so a folder of its name comes first."""
        first = typed.partition(".")[0]
        if "/" in typed or (first == embedded.NAME and os.path.exists(typed)):
            return False
        return is_catalog(first, self._context.config)

    def _under(self, typed: str) -> list[ListedTable]:
        context = self._context
        if not self._is_in_catalog(typed):
            prefix = source_name(typed, context.config)
            if not exists(context.stores, prefix):
                known = ", ".join(context.config.catalog_names) or "none"
                raise UsageError(f"--source {typed} is neither a folder nor a catalog. The catalogs are: {known}.")
            storage, apart = context.stores.at(prefix), (context.config.warehouse, context.config.state)
            if storage.stat(prefix):
                return [ListedTable(prefix, "table")]
            return list(tables_below(storage, prefix, apart))
        catalog, *rest = Scanner(typed, "--source").path()
        spec = context.config.catalog_named(catalog := catalog.lower())
        if not capabilities_of(spec).is_metastore:
            below = tables_in(context.config, spec, tuple(rest)) or ([tuple(rest)] if len(rest) > 1 else [])
            found = [ListedTable(show_path((catalog, *identifier)), "table") for identifier in below]
        elif len(rest) < 2:
            found = [one for one in self._listing(catalog).tables if not rest or one.database == rest[0].lower()]
        else:  # an Iceberg table that is named by itself is to be copied
            name = source_name(typed, context.config)
            found = [one._replace(kind="table") for one in self._listing(catalog).tables if one.name == name]
        if not found:
            raise UsageError(f"--source {typed} has no tables. Check the name.")
        return found


def assess(
    context: Context,
    scope: SourceTables,
    template: str | None,
    inspect: Callable[[str], TableAssessment],
    parallel: int,
) -> tuple[TableAssessment, ...]:
    """`template` names the targets, whose catalog may rule a strategy out."""
    capabilities = {
        name: parse_target(target_for(name, template), context.config).capabilities if template else Capabilities()
        for name in scope.tables
    }
    impacts: dict[str, TableImpact] = {}
    if known := [name for name in scope.tables if context.controls.workload or not is_location(name)]:
        candidates = [PlannedCutover(name, Options(), template and target_for(name, template)) for name in known]
        context.reporter.show(impact := impact_of(context, candidates, parallel))
        impacts = {one.source: one for one in impact.tables}
    finished, lock = list[str](), threading.Lock()

    def work(name: str) -> TableAssessment:
        table = replace(inspect(name), views=tuple(sorted(scope.views.get(name, ()))))
        with lock:
            finished.append(name)
            context.engine.announce(f"{len(finished):,} of {len(scope.tables):,}: {name}")
        return table

    tables = with_neighbours(side_by_side(scope.tables, work, parallel))
    return tuple(classified(table, capabilities[table.source], impacts.get(table.source)) for table in tables)
