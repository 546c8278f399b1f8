"""The views that consumers query. They have the source's names and types for columns, whichever copy they read."""

from __future__ import annotations

from collections.abc import Iterator

from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target
from icelift.consumers.consumer_view import Relation, check_view, point_view
from icelift.consumers.paired_columns import PairedColumns, pair_columns
from icelift.core.columns import BYTES, Kind, dotted, walk_keys
from icelift.core.errors import UsageError
from icelift.core.findings import Code, Finding, warning
from icelift.core.inventory import Inventory
from icelift.core.results.shadow import Dialect
from icelift.sources.folder_format import USUAL
from icelift.sources.source import is_location
from icelift.state.context import Context
from icelift.state.locate import LocatedTable, named
from icelift.state.shadow_records import shadow_of


def check(context: Context, name: str, dialect: Dialect, source: str, target: Target) -> None:
    view, spec = _view(context, name)
    if str(view) in (source, str(target)):
        raise UsageError(f"--view {name} is the name of one of the two tables. Give the view a name of its own.")
    if target.spec is None:
        raise UsageError(
            "--view: other engines cannot find a table of the embedded catalog. Use a declared one as --target."
        )
    relations = [_source_relation(context, spec, source), _relation(spec, target)]
    check_view(spec, view.identifier, dialect, str(target), relations)


def point(context: Context, found: LocatedTable, *, at_iceberg: bool) -> None:
    shadow, tracked = shadow_of(found), found.state.sources[0]
    if shadow.view is None:
        old, new = (tracked.source, found.target) if at_iceberg else (found.target, tracked.source)
        context.reporter.add(
            warning(Code.REPOINT, f"There is no --view to swap, so point the readers of {old} at {new}.")
        )
        return
    with context.step("switch", "Swapping the view"):
        paired = pair_columns(context, found)
        for dialect, name in shadow.views.items():
            view, spec = _view(context, name)
            context.reporter.add(*_differences(name, paired))
            columns = paired.of_table(dialect) if at_iceberg else paired.of_source(dialect)
            if at_iceberg:
                relation = _relation(spec, found.target)
            else:
                relation = _source_relation(context, spec, tracked.source, tracked.format)
            point_view(spec, view.identifier, dialect, str(found.target), relation, columns)


def _differences(name: str, paired: PairedColumns) -> Iterator[Finding]:
    for column in paired.left_out:
        message = f"{name} leaves out {column.name!r}, as the table drops or computes it, or fields of it."
        yield warning(Code.FIELD_DROPPED, message, column=column.name)
    twins = dict(walk_keys(paired.twins.values()))
    for path, column in walk_keys(paired.own):
        if column.kind is Kind.STRING and path in twins and twins[path].kind not in (Kind.STRING, *BYTES):
            message = (
                f"The table has parsed the text of {dotted(path)!r}, so {name} may spell it otherwise after a swap."
            )
            yield warning(Code.DEPENDENT_VIEW, message, column=dotted(path))
    if not paired.inventory.declared:
        yield from _misreadings(name, paired.inventory)


def _misreadings(name: str, inventory: Inventory) -> Iterator[Finding]:
    for finding in inventory.findings:
        if finding.code in (Code.PARTITION_AS_TEXT, Code.SUBFOLDER, Code.PARTITION_MISSING):
            message = f"Spark reads the folder by its own rules, so the rows of {name} can change with a swap."
            yield warning(Code.DEPENDENT_VIEW, f"{message} {finding.message}", column=finding.column)


def _view(context: Context, name: str) -> tuple[Target, CatalogSpec]:
    view = named(context, name, "--view")
    if view.spec is None:
        raise UsageError("--view needs a Hive, Glue or REST catalog. Give catalog.db.view.")
    return view, view.spec


def _relation(view: CatalogSpec, table: Target) -> Relation:
    """Engines must know another catalog under the name that the config gives it."""
    assert table.spec
    return Relation(table.identifier if table.spec.name == view.name else (table.spec.name, *table.identifier))


def _source_relation(context: Context, view: CatalogSpec, source: str, stored: str | None = None) -> Relation:
    if is_location(source):
        return Relation(path=source, format=context.require_source(source).kind.path_format or stored or USUAL)
    return _relation(view, named(context, source))
