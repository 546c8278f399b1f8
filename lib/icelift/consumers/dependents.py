"""What relies on a metastore's entry for a table, and so is touched when it becomes an Iceberg table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from icelift.catalogs.failures import detail_of, explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.views import tables_read
from icelift.core.errors import IceliftError
from icelift.core.findings import Code, Finding, note, warning
from icelift.core.locations import contains
from icelift.core.syntax import show_path
from icelift.core.units import counted
from icelift.metastore.entries import Unlisted, problem_of
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import Crawler, Metastore, TableName
from icelift.metastore.table import HiveTable


def find_dependents(spec: CatalogSpec, identifier: tuple[str, ...], roots: Sequence[str]) -> list[Finding]:
    """The lookups only inform a cutover, so one that fails is a warning, and the others go on."""
    metastore, name = open_metastore(spec), TableName.of(identifier)
    shown = show_path((spec.name, *name))
    lookups = {  # generators, so nothing is asked yet
        "views": _views_of(metastore, spec.name, name),
        "crawlers": _crawlers_of(metastore, name, shown, roots),
        "grants": _grants_on(metastore, name, shown),
    }
    findings: list[Finding] = []
    for what, lookup in lookups.items():
        try:
            with explaining(spec):
                findings.extend(lookup)  # keeps those that came before a failure
        except Exception as error:
            message = (
                f"Could not list all the {what} that depend on {shown}, so check them yourself. {problem_of(error)}"
            )
            findings.append(warning(Code.DEPENDENTS_UNKNOWN, message))
    return findings


def _views_of(metastore: Metastore, catalog: str, name: TableName) -> Iterator[Finding]:
    """What could not be searched is raised last, after every view that could be found."""
    missed, seen = [], set()
    for entry in metastore.entries(views_suffice=True):
        if isinstance(entry, Unlisted):
            missed.append(f"database {entry.database} ({detail_of(entry.error)})")
        elif "VIEW" in entry.table.table_type.upper() and entry.identity not in seen:
            seen.add(entry.identity)
            try:
                if name in tables_read(entry):
                    yield _view_finding(catalog, entry.table, show_path(name))
            except (ValueError, KeyError, TypeError, AttributeError):
                missed.append(f"view {entry.table.database}.{entry.table.name} (its text is damaged or withheld)")
    if missed:
        more = f", and {counted(len(missed) - 1, 'other')}" if missed[1:] else ""
        raise IceliftError(f"Could not read the {missed[0]}{more}.")


def _view_finding(catalog: str, view: HiveTable, table: str) -> Finding:
    name = show_path((catalog, view.database, view.name))
    if "MATERIALIZED" in view.table_type.upper() or "Materialized View" in view.parameter("comment"):
        message = f"The materialized view {name} reads {table}. After the switch, check that it still refreshes."
    else:
        message = f"The view {name} reads {table}. After the switch, it works only in engines that read Iceberg."
    return warning(Code.DEPENDENT_VIEW, message)


def _crawlers_of(metastore: Metastore, name: TableName, shown: str, roots: Sequence[str]) -> Iterator[Finding]:
    """Those that could write the table's entry."""
    for crawler in metastore.crawlers():
        if target := _target_of(crawler, name, roots):
            message = (
                f"The Glue crawler {crawler.name} crawls {target}, and would overwrite the Iceberg entry of {shown}. "
                "Stop it and its schedule before the switch, or take that target out of it."
            )
            yield warning(Code.DEPENDENT_CRAWLER, message)


def _target_of(crawler: Crawler, name: TableName, roots: Sequence[str]) -> str | None:
    if name in crawler.tables:
        return "the table by name"
    for folder in crawler.folders:
        if any(contains(folder, root) or contains(root, folder) for root in roots):
            return folder
    return None


def _grants_on(metastore: Metastore, name: TableName, shown: str) -> Iterator[Finding]:
    """One note for each principal."""
    held: dict[str, set[str]] = defaultdict(set)
    for principal, privilege in metastore.grants(name):
        held[principal].add(privilege.upper())
    for principal, privileges in sorted(held.items()):
        message = (
            f"{metastore.grantor} grants {', '.join(sorted(privileges))} on {shown} to {principal}. "
            "Check that this principal can also reach the Iceberg table's own location."
        )
        yield note(Code.DEPENDENT_GRANT, message)
