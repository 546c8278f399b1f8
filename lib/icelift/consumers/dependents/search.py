"""The lookups only inform a cutover, so one that fails is a warning, and the others go on."""

from __future__ import annotations

from collections.abc import Sequence

from icelift.catalogs.clients import explaining
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.dependents.crawlers import crawlers_of
from icelift.consumers.dependents.grants import grants_on
from icelift.consumers.dependents.views import views_of
from icelift.core.findings import Code, Finding, warning
from icelift.core.syntax import show_path
from icelift.metastore.entries import problem_of


def find_dependents(spec: CatalogSpec, identifier: tuple[str, ...], roots: Sequence[str]) -> list[Finding]:
    database, table = (name.lower() for name in identifier)
    lookups = {  # generators, so nothing is asked yet
        "views": views_of(spec, database, table),
        "crawlers": crawlers_of(spec, database, table, roots),
        "grants": grants_on(spec, database, table),
    }
    findings: list[Finding] = []
    for what, lookup in lookups.items():
        try:
            with explaining(spec):
                findings.extend(lookup)  # keeps those that came before a failure
        except Exception as error:
            message = (
                f"Could not list all the {what} that depend on {show_path((spec.name, database, table))}, "
                f"so check them yourself. {problem_of(error)}"
            )
            findings.append(warning(Code.DEPENDENTS_UNKNOWN, message))
    return findings
