"""The Iceberg tables of a catalog, or of one namespace and those below it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress

from pyiceberg.exceptions import NoSuchNamespaceError

from icelift.catalogs import embedded
from icelift.catalogs.config import Config
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target

Identifier = tuple[str, ...]


def is_catalog(name: str, config: Config) -> bool:
    return name == embedded.NAME or name.lower() in map(str.lower, config.catalog_names)


def tables_in(config: Config, spec: CatalogSpec | None, namespace: Identifier) -> list[Identifier]:
    """No `spec` is the embedded catalog."""
    if spec is None and not embedded.exists(config.warehouse):
        return []
    with closing(Target(namespace, config, spec)) as top:
        return sorted(set(_below(top)))


def _below(top: Target) -> Iterator[Identifier]:
    is_flat = not top.capabilities.nested_namespaces
    pending, seen = [tuple(map(str.lower, top.identifier)) if is_flat else top.identifier], set[Identifier]()
    while pending:
        seen.add(namespace := pending.pop())
        with top.explaining(), suppress(NoSuchNamespaceError):
            yield from map(tuple, top.catalog.list_tables(namespace)) if namespace else ()
            if not (is_flat and namespace):
                pending += (below for below in top.catalog.list_namespaces(namespace) if below not in seen)
