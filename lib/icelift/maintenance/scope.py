"""The tables that a name stands for: one, or all in a namespace or a catalog."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace

from pyiceberg.exceptions import NoSuchNamespaceError

from icelift.catalogs import embedded
from icelift.catalogs.config import Config
from icelift.catalogs.target import Target, parse_target
from icelift.core.columns import Path
from icelift.core.errors import UsageError
from icelift.core.syntax import Scanner, show_path
from icelift.state.context import Context


def tables_named(config: Config, text: str) -> tuple[list[Target], bool]:
    """With whether the name is that of one table."""
    scanner = Scanner(text, "--target")
    names = scanner.path()
    if not scanner.done:
        scanner.fail("a table, a namespace or a catalog")
    spec = config.catalog_named(names[0]) if len(names) != 2 or names[0].lower() in config.catalog_names else None
    inside = names[1:] if spec or (names[0] == embedded.NAME and len(names) != 2) else names
    one = parse_target(text, config) if len(inside) > 1 else None
    if one:
        with closing(one):
            if not one.capabilities.nested_namespaces or one.load():
                return [replace(one)], True
    with closing(Target(inside, config, spec)) as top:
        found = list(_identifiers(top)) if spec or embedded.exists(config.warehouse) else []
    if one and not found:
        return [replace(one)], True  # it says best what is missing
    if not found:
        place = f"the {spec}" if spec else config.warehouse
        raise UsageError(f"There are no Iceberg tables under {show_path(names)} in {place}. Check --target.")
    return [Target(identifier, config, spec) for identifier in sorted(set(found))], False


def _identifiers(top: Target) -> Iterator[Path]:
    is_flat = not top.capabilities.nested_namespaces
    pending, seen = [tuple(map(str.lower, top.identifier)) if is_flat else top.identifier], set[Path]()
    while pending:
        seen.add(namespace := pending.pop())
        with top.explaining(), suppress(NoSuchNamespaceError):
            yield from top.catalog.list_tables(namespace) if namespace else ()
            if not (is_flat and namespace):
                pending += (below for below in top.catalog.list_namespaces(namespace) if below not in seen)


@contextmanager
def turning_to(context: Context, target: Target, *, is_alone: bool) -> Iterator[Context]:
    """Each table has storage settings of its own. Among several, none is the report's own."""
    with nullcontext(context.reporter) if is_alone else context.reporter.for_a_part() as reporter, closing(target):
        yield Context(context.config, context.engine, target.stores, reporter, context.controls, context.checks)
