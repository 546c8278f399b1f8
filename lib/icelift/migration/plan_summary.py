"""A plan as the report shows it."""

from __future__ import annotations

from dataclasses import replace

from pyiceberg.table.metadata import TableMetadata

from icelift.core.columns import Column, Kind, fold
from icelift.core.file_tables import among, amount_of, where
from icelift.core.findings import Code
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.reporter import Reporter
from icelift.core.results.migration import Amount, ColumnSummary, PlanSummary
from icelift.planning.partitioning import Arrangement, arrangement_of
from icelift.planning.placement import Action
from icelift.planning.plan import Plan
from icelift.planning.strategy import Choice


def report_no_work(
    reporter: Reporter, choice: Choice, metadata: TableMetadata, options: Options, inventory: Inventory
) -> None:
    columns = from_schema(metadata.schema())
    reporter.show(_summary(choice, columns, arrangement_of(metadata, columns, options), metadata.location, inventory))
    _drop_outdated_advice(reporter, columns)


def report_plan(
    reporter: Reporter, choice: Choice, plan: Plan, location: str | None, inventory: Inventory
) -> PlanSummary:
    columns, register, rewrite = plan.source.shape.columns, *map(plan.amount_to, (Action.REGISTER, Action.REWRITE))
    summary = _summary(choice, columns, plan.arrangement, location, inventory)
    summary = replace(
        summary,
        register=register,
        rewrite=rewrite,
        skip=replace(summary.skip - register - rewrite, rows=0),
        remove=amount_of(where(plan.rebuild.removed, "deletes", False)),
        reread=amount_of(among(plan.source.files, plan.rebuild.reread)),
        rebuilt_partitions=len(plan.rebuild.partitions),
    )
    reporter.show(summary)
    _drop_outdated_advice(reporter, columns)
    return summary


def _summary(
    choice: Choice, columns: tuple[Column, ...], arrangement: Arrangement, location: str | None, inventory: Inventory
) -> PlanSummary:
    schema = tuple(ColumnSummary(column.name, column.type_name, column.required) for column in columns)
    layout, skip = (arrangement.partition_text, arrangement.sort_text), inventory.skipped + amount_of(inventory.files)
    return PlanSummary(*choice, schema, *layout, location, Amount(), Amount(), skip, inventory.version)


def _drop_outdated_advice(reporter: Reporter, columns: tuple[Column, ...]) -> None:
    """Listing says that a key stays text before the files, the options or the table give it a type."""
    texts = {column.key for column in columns if column.kind is Kind.STRING}
    reporter.withdraw(lambda one: one.code is Code.PARTITION_AS_TEXT and fold(one.column or "") not in texts)
