"""Going through every table of every catalog. What cannot be read is a fault too: it may be the one that matters."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

from icelift.catalogs.config import Config
from icelift.catalogs.target import Target
from icelift.core.findings import Code, Finding, fault
from icelift.core.progress import Progress
from icelift.core.redaction import redact
from icelift.metastore.entries import Unlisted, problem_of
from icelift.migration.shared_files.folders import Folders
from icelift.migration.shared_files.iceberg_use import IcebergSearch, Judge
from icelift.migration.shared_files.tables import ListedTable, tables_in
from icelift.storage import Stores

_THREADS = 8


def find_neighbours(
    config: Config,
    stores: Stores,
    folders: Sequence[str],
    *,
    own_uuid: uuid.UUID | None,
    own_names: Collection[str],
    progress: Progress,
    judge: Judge = IcebergSearch.any_use,
    iceberg_only: bool = False,
) -> list[Finding]:
    """At most one fault for each table."""
    progress.start("Looking for other tables that use the files")
    findings: list[Finding] = []
    tables: list[tuple[Target, ListedTable]] = []
    with ExitStack() as stack:
        readers = stack.enter_context(ThreadPoolExecutor(_THREADS))
        search = IcebergSearch(Folders(folders), own_uuid, readers, judge, iceberg_only)
        for name in (*config.catalog_names, None):
            try:
                catalog = stack.enter_context(closing(Target((), config, config.catalog_named(name) if name else None)))
                with catalog.explaining():
                    for found in tables_in(catalog, stores, search):
                        if isinstance(found, Unlisted):
                            findings.append(_unknown(f"a table in {found.database} of {_shown(name)}", found.error))
                        else:
                            tables.append((replace(catalog, identifier=found.identifier), found))
            except Exception as error:
                findings.append(_unknown(f"a table of {_shown(name)}", error))
        others = list(_others(tables, own_names))
        pool = ThreadPoolExecutor(_THREADS)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done, finding in enumerate(pool.map(lambda other: _examine(*other), others), 1):
            progress.advance(done, len(others))
            if finding:
                findings.append(finding)
    return sorted(findings, key=lambda finding: finding.code is not Code.SHARED_LOCATION)


def _others(
    tables: Sequence[tuple[Target, ListedTable]], own_names: Collection[str]
) -> Iterator[tuple[Target, ListedTable]]:
    """Each entry once, and ours under none of its names."""
    own = {name.lower() for name in own_names}
    seen = {table.identity for target, table in tables if str(target).lower() in own}
    for target, table in tables:
        if table.identity not in seen:
            seen.add(table.identity)
            yield target, table


def _examine(target: Target, table: ListedTable) -> Finding | None:
    try:
        with target.explaining():
            use = table.use()
    except Exception as error:
        return _unknown(str(target), error)
    if use is None:
        return None
    message = f"{target} {use.how}, so {use.harm}. {use.remedy}."
    return fault(Code.SHARED_LOCATION, redact(message), file=redact(use.path))


def _unknown(what: str, error: Exception) -> Finding:
    return fault(Code.DEPENDENTS_UNKNOWN, f"Cannot tell whether {what} uses the same files. {problem_of(error)}")


def _shown(catalog: str | None) -> str:
    return f"the catalog {catalog!r}" if catalog else "the embedded catalog"
