"""Moving every Iceberg table of a namespace, or of a catalog, to another catalog. A rerun takes up what is left."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing

from icelift.catalogs import embedded
from icelift.catalogs.capabilities import capabilities_of
from icelift.catalogs.config import Config
from icelift.catalogs.failures import explaining
from icelift.catalogs.namespaces import Identifier, is_catalog, tables_in
from icelift.catalogs.target import Target, parse_target
from icelift.catalogs.write_fence import MOVING, unparked
from icelift.core.errors import IceliftError, RefusedError, UsageError
from icelift.core.findings import Code, fault, note, warning
from icelift.core.syntax import Scanner, show_path
from icelift.core.units import counted
from icelift.metastore.entries import Unlisted
from icelift.metastore.factory import open_metastore
from icelift.metastore.table import HiveTable
from icelift.sources.hive.table_types import is_iceberg
from icelift.sources.kinds import logged_table
from icelift.state.context import Context
from icelift.state.locate import load_if_iceberg
from icelift.state.model import Phase, read_state
from icelift.switchover.registration import register

_ALL = re.compile(r"\.\*\s*$")


def names_many(typed: str, config: Config) -> bool:
    """`db.*`, a declared catalog, or a namespace directly in one."""
    if _ALL.search(typed):
        return True
    names = Scanner(typed, "--source").path()
    return is_catalog(names[0], config) and len(names) <= (1 if names[0] == embedded.NAME else 2)


def register_all(context: Context, source: str, target: str) -> None:
    config, reporter = context.config, context.reporter
    old, new = _place(source, "--source", config), _place(target, "--target", config)
    new = (*new, *old[1:]) if len(new) == 1 else new
    if len(old) == 1 < len(new):
        raise UsageError("--source is a whole catalog, whose namespaces keep their names. Give a catalog as --target.")
    tables, failures = sorted(set(_tables(config, old[0], old[1:]))), list[IceliftError]()
    if not tables:
        if not list(_tables(config, new[0], new[1:])):
            raise UsageError(f"--source {source} has no Iceberg tables. Check the name.")
        reporter.add(
            warning(Code.ALREADY_ADDED, f"Nothing was moved: {source} has no Iceberg table, and {target} has.")
        )
    for identifier in tables:
        names = show_path((old[0], *identifier)), show_path((*new, *identifier[len(old) - 1 :]))
        context.engine.announce(f"Moving {names[0]}")
        try:
            with closing(parse_target(names[0], config)) as before, closing(parse_target(names[1], config)) as after:
                after.check_lasting()
                _check_finished(before)
                register(context, before, after)
            reporter.add(note(Code.MOVED, f"{names[0]} is now {names[1]}."))
        except IceliftError as error:
            failures.append(error)
            reporter.add(fault(error.findings[0].code if error.findings else Code.MOVED, f"{names[0]}: {error}"))
    reporter.table_at(None, None)
    if failures:
        left = f"{len(failures):,} of {counted(len(tables), 'table')} did not move. A rerun takes up just those."
        raise type(failures[0])(f"{left} The first: {failures[0]}")


def _place(typed: str, option: str, config: Config) -> Identifier:
    scanner = Scanner(_ALL.sub("", typed), option)
    names = scanner.path()
    if not scanner.done:
        raise UsageError(
            f"{option} {typed!r} is not a catalog or a namespace. Put backticks around a name with spaces."
        )
    if is_catalog(names[0], config):
        return names
    if option == "--target":  # a misspelt catalog must not send every table to the embedded one
        raise UsageError(
            f"--target: there is no catalog {names[0]!r}. For the embedded one, start with {embedded.NAME}."
        )
    return embedded.NAME, *names


def _check_finished(source: Target) -> None:
    """A migration's way back knows its table by the name that it has."""
    table = load_if_iceberg(source)
    if table and (state := read_state(table.properties, str(source))) and state.phase is not Phase.FINALIZED:
        message = f"Its migration is in the phase {state.phase}. Finalize it first, or register it by itself."
        raise RefusedError.because(fault(Code.WRONG_PHASE, message))


def _tables(config: Config, catalog: str, namespace: Identifier) -> Iterator[Identifier]:
    """With those that an earlier run left parked."""
    spec = config.catalog_named(catalog)
    if spec is None or not capabilities_of(spec).is_metastore:
        yield from ((*above, unparked(name)) for *above, name in tables_in(config, spec, namespace))
        return
    wanted = [name.lower() for name in namespace]
    with explaining(spec):
        for entry in open_metastore(spec).entries():
            if isinstance(entry, Unlisted):
                if wanted in ([], [entry.database]):
                    raise entry.error
            elif wanted in ([], [entry.table.database]) and _is_movable(entry.table):
                yield entry.table.database, entry.table.name


def _is_movable(entry: HiveTable) -> bool:
    """An Iceberg view names a metadata file too, and so may a Delta table under UniForm."""
    is_table = is_iceberg(entry) and "VIEW" not in entry.table_type.upper() and not logged_table(entry)
    return is_table or entry.parameter("table_type") == MOVING
