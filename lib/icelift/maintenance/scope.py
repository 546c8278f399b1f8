"""The tables that a name stands for: one, or all in a namespace or a catalog."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace

from icelift.catalogs import embedded
from icelift.catalogs.config import Config
from icelift.catalogs.namespaces import tables_in
from icelift.catalogs.target import Target, parse_target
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
    found = tables_in(config, spec, inside)
    if one and not found:
        return [replace(one)], True  # it says best what is missing
    if not found:
        place = f"the {spec}" if spec else config.warehouse
        raise UsageError(f"There are no Iceberg tables under {show_path(names)} in {place}. Check --target.")
    return [Target(identifier, config, spec) for identifier in found], False


@contextmanager
def turning_to(context: Context, target: Target, *, is_alone: bool) -> Iterator[Context]:
    """Each table has storage settings of its own. Among several, none is the report's own."""
    with nullcontext(context.reporter) if is_alone else context.reporter.for_a_part() as reporter, closing(target):
        yield Context(context.config, context.engine, target.stores, reporter, context.controls, context.checks)
