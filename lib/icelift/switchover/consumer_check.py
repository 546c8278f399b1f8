"""What a cutover does to a table's jobs, and the refusal of one under which a job could change its meaning."""

from __future__ import annotations

from dataclasses import replace

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from icelift.consumers.connectors import connector_for
from icelift.consumers.impact import impact_on, summary_of
from icelift.consumers.table_change import TableChange
from icelift.consumers.usage import Workload
from icelift.consumers.verdicts import DYNAMIC
from icelift.consumers.views import Views, read_views
from icelift.consumers.workloads import read_workload
from icelift.core.columns import Column, fold
from icelift.core.controls import Method
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, Finding, fault, note, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.locations import canonical
from icelift.core.options import Options
from icelift.core.remedies import flag
from icelift.core.results.impact import Impact, TableImpact
from icelift.core.units import counted
from icelift.metastore.spark_table import provider_of, stated_location
from icelift.migration.preparation import prepare
from icelift.planning.chosen_types import as_chosen
from icelift.sources.source import Source
from icelift.state.context import Context

_NAMED = 3


def workload_of(context: Context) -> Workload | None:
    if not context.controls.workload:
        return None
    with context.step("plan", "Reading the workload"):
        return read_workload(context.engine, context.stores, context.controls.workload, context.controls.dialect)


def change_of(
    context: Context,
    source: Source,
    options: Options,
    metadata: TableMetadata | None,
    inventory: Inventory | None = None,
    *,
    reads_footers: bool = True,
) -> TableChange:
    """`metadata` is the Iceberg table's, if there is one yet. A raw folder's columns are known only from footers."""
    inventory, entry = inventory or context.list_source(source), source.entry
    keys = tuple(fold(column.name) for column in inventory.partition_columns)
    if metadata:
        after, partition_by = _as_made(metadata)
    elif inventory.declared or reads_footers:
        after, partition_by = _as_planned(context, source, inventory, options, keys)
    else:
        after, partition_by = (), keys
    change = TableChange(
        source.name,
        source.identifier,
        inventory.roots,
        inventory.declared.columns if inventory.declared else after,
        after,
        keys,
        partition_by,
        connector_for(inventory.kind),
        trims_char=options.trim_char,
        takes_name=entry is not None,
        recreates_views=context.controls.recreate_views,
    )
    if entry is None or source.spec is None:
        return change
    option = entry.descriptor.option("partitionOverwriteMode")
    fields = () if inventory.kind.has_log else (*entry.descriptor.columns, *entry.keys)
    return replace(
        change,
        roots=tuple(dict.fromkeys(filter(None, (*change.roots, canonical(stated_location(entry)).rstrip("/"))))),
        catalog=source.spec.kind,
        dynamic_overwrite=option.lower() == "dynamic"
        if option
        else None
        if provider_of(entry) or inventory.kind.has_commits
        else True,
        declared={fold(field.name): field.type.lower() for field in fields if "array<string>" not in field.type},
    )


def clear_consumers(
    context: Context,
    name: str,
    method: Method,
    options: Options,
    metadata: TableMetadata | None,
    inventory: Inventory | None = None,
) -> str | None:
    """Refuses, or says what let the switch through. A dry run shows the impact, and warns of the refusal."""
    controls, reporter = context.controls, context.reporter
    is_ready = (controls.consumers or context.config.consumers) == "ready"
    if not (controls.workload or (method != "mark" and (controls.dry_run or not is_ready))):
        return None if method == "mark" else "ready"
    if (source := context.find_source(name) if method == "mark" else context.require_source(name)) is None:
        return None
    workload = workload_of(context)
    change = replace(change_of(context, source, options, metadata, inventory), takes_name=method != "mark")
    views = read_views(source.spec) if source.spec and (workload or controls.dry_run) else Views()
    table = impact_on(change, views, workload)
    if workload or controls.dry_run or table.verdict.is_unsafe:
        reporter.show(Impact((table,), summary_of(workload) if workload else None))
    reporter.add(*remarks_on(table))
    if method == "mark":
        return None
    if not table.verdict.is_unsafe:
        return f"workload {', '.join(workload.paths)}" if workload else "ready" if is_ready else "no danger"
    if not is_ready:
        if not controls.dry_run:
            raise RefusedError.because(fault(Code.CONSUMERS_AT_RISK, _refusal(table)))
        reporter.add(warning(Code.CONSUMERS_AT_RISK, f"Without --dry-run this is refused. {_refusal(table)}"))
    elif workload:
        reporter.add(warning(Code.CONSUMERS_AT_RISK, f"--consumers ready lets this through: {_danger(table)}"))
    return "ready"


def remarks_on(table: TableImpact) -> list[Finding]:
    if table.jobs != () or table.unread:
        return []
    message = f"No job of the workload uses {table.source}. Check that it covers every cluster, and the monthly jobs."
    return [note(Code.NO_CONSUMERS, message)]


def _as_made(metadata: TableMetadata) -> tuple[tuple[Column, ...], tuple[str, ...]]:
    schema, terms = metadata.schema(), []
    for field in metadata.spec().fields:
        name = fold(schema.find_column_name(field.source_id) or field.name)
        terms.append(name if isinstance(field.transform, IdentityTransform) else f"{field.transform}({name})")
    return from_schema(schema), tuple(terms)


def _as_planned(
    context: Context, source: Source, inventory: Inventory, options: Options, keys: tuple[str, ...]
) -> tuple[tuple[Column, ...], tuple[str, ...]]:
    """A declared schema that no option reshapes needs no footers."""
    if inventory.declared and options.shaping().keys() <= {"timestamps", "char"}:
        return as_chosen(inventory.declared.columns, inventory, options), keys
    aside = replace(context, reporter=context.reporter.aside())
    prepared = prepare(aside, "snapshot", source.name, None, replace(options, max_rewrite=2**62))
    assert prepared
    return prepared.plan.source.shape.columns, tuple(
        fold(term.strip("`")) for term in prepared.plan.arrangement.partition_text
    )


def _danger(table: TableImpact) -> str:
    if table.jobs is None:
        return (
            f"A job could change its meaning when {table.source} becomes an Iceberg table: {'; '.join(table.dangers)}."
        )
    unsafe, sentences = [job for job in table.jobs if job.verdict.is_unsafe], []
    if unsafe:
        sentences.append(f"{counted(len(unsafe), 'job')} of {table.source} could change in meaning.")
        sentences += [
            f"{job.name}: {job.effects[0].why} {job.effects[0].instead or ''}".strip() for job in unsafe[:_NAMED]
        ]
    if table.unread:
        first = table.unread[0]
        sentences.append(
            f"{counted(len(table.unread), 'part')} of the workload could not be read, and may use {table.source}, "
            f"such as {first.place}: {first.why}."
        )
    return " ".join(sentence if sentence.endswith(".") else f"{sentence}." for sentence in sentences)


def _refusal(table: TableImpact) -> str:
    settings = table.settings or {}
    spark = " ".join(flag("--conf", setting) for setting in settings["spark"])
    if any(DYNAMIC in effect.settings for effect in table.statements):
        spark += f", and {flag('--conf', DYNAMIC)} where they overwrite partitions"
    remedy = (
        "Pass --workload with the jobs' event logs, SQL or query history, to see which are touched"
        if table.jobs is None
        else "Mend those, and pass a --workload from after that"
    )
    return (
        f"{_danger(table)} Nothing was changed. Spark jobs need {spark}. Trino's hive catalog needs "
        f"{' '.join(settings['trino'])}. {remedy}. Or pass --consumers ready once their owners have checked them."
    )
