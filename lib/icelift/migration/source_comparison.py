"""Any Iceberg table against any source, as both are now."""

from __future__ import annotations

from dataclasses import replace

from pyiceberg.table import Table

from icelift.core.errors import DataDiffersError, LostRaceError, RefusedError, RetryableError
from icelift.core.file_tables import changed_or_gone, first_path, total
from icelift.core.findings import Code, Severity, fault
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory
from icelift.core.options import Options, parse_options
from icelift.core.results.migration import Verification
from icelift.core.results.verification import Reconciliation, SchemaDifference
from icelift.migration.ledger_comparison import Comparison, accept, as_rows, cross_check, source_columns, view_of
from icelift.planning.footer_survey import survey
from icelift.readers.loss_check import describe_losses, find_losses
from icelift.state.context import Context
from icelift.state.model import TrackedSource
from icelift.verification.comparison import ComparisonResult, SourceFiles, compare
from icelift.verification.reconciler import ReconcileRequest, ReconcileResult
from icelift.verification.schemas import compare_schemas, describe

_SCHEMA_CODES = (Code.UNMATCHED_FIELD, Code.TYPE_CONFLICT)


def compare_with_source(
    context: Context,
    table: Table,
    source: str,
    tracked: TrackedSource | None,
    given: Options,
    request: ReconcileRequest | None = None,
) -> Comparison:
    options = (
        parse_options({**tracked.recorded.shaping(), **tracked.allowed, **given.shaping(), **given.leniency()})
        if tracked
        else given
    )
    inventory = context.list_source(source, version=given.source_version)
    if not (inventory.files.num_rows or inventory.declared):
        raise RefusedError.because(fault(Code.NO_DATA, f"{source} holds no data files. Check the path."))
    try:
        comparison = compare_with_listing(
            context,
            table,
            inventory,
            tracked,
            replace(options, verify=given.verify, shows_values=given.shows_values),
            request,
        )
    except (DataDiffersError, RefusedError, RetryableError):
        require_unchanged_files(context, inventory)
        raise
    if comparison.verdict.differences:
        require_unchanged_files(context, inventory)
    return comparison


def prove_equal(
    context: Context,
    table: Table,
    source: str,
    tracked: TrackedSource | None,
    given: Options,
    consequence: str,
    *,
    takes_all: bool,
) -> Verification:
    """Before a step that ends all syncs: every row is equal, and the source has stood still meanwhile."""
    with context.step("verify", "Verifying (full)"):
        before = context.list_source(source)
        if left := [one for one in before.findings if takes_all and one.code is Code.UNREGISTERED_FOLDER]:
            message = f"{left[0].message} Register them as partitions, or move them away.{consequence}"
            raise RefusedError.because(replace(left[0], severity=Severity.ERROR, message=message))
        comparison = compare_with_source(
            context, table, source, tracked, replace(given, verify="full"), ReconcileRequest(context.checks)
        )
        context.reporter.add(*comparison.notes)
        accept(context, comparison.verdict, consequence)
        after = context.list_source(source)
    if not before.files.select(["path", "token"]).equals(after.files.select(["path", "token"])):
        raise LostRaceError(f"{source} changed while it was verified. Stop its writers, and sync once more.")
    return comparison.verdict.verification


def require_unchanged_files(context: Context, inventory: Inventory) -> None:
    """New files are not read, so appends do no harm. A file that changed while it was read is no difference."""
    if not inventory.kind.has_versions and inventory.files.num_rows:
        files, now = inventory.files, context.list_source(inventory.source).files
        if (moved := changed_or_gone(files, now, "token")).num_rows:
            raise LostRaceError(f"{first_path(moved)} changed while it was being compared. Run the command again.")


def compare_with_listing(
    context: Context,
    table: Table,
    inventory: Inventory,
    tracked: TrackedSource | None,
    options: Options,
    request: ReconcileRequest | None,
) -> Comparison:
    level, surveyed = options.verify, survey(context.engine, context.stores, inventory)
    rows, findings = as_rows(context, table, inventory, options, tracked, surveyed)
    schema: tuple[SchemaDifference, ...] = ()
    if request:
        own = options.schema or source_columns(context, surveyed, inventory, options, tracked)
        schema = tuple(compare_schemas(own, from_schema(table.metadata.schema())))
    is_filtered = bool(request and request.checks.filters)  # an audit reads every file, and a lost value shows anyway
    if level != "metadata" and not is_filtered and not any(finding.severity is Severity.ERROR for finding in findings):
        losses = find_losses(rows)
        findings += describe_losses(losses, options, table_exists=False)
    notes = [*inventory.findings, *(finding for finding in findings if finding.severity is not Severity.ERROR)]
    if errors := [finding for finding in findings if finding.severity is Severity.ERROR]:
        differences = [replace(f, code=Code.SCHEMA_DIFFERS) if f.code in _SCHEMA_CODES else f for f in errors]
        verdict = ComparisonResult(Verification(level, passed=False), differences)
    else:
        rows = replace(rows, own_reader=None if request and request.part_of_source else cross_check(context, inventory))
        expected = None if request and request.left_out else total(rows.files, "rows")
        verdict = compare(view_of(context, table), SourceFiles([rows], expected, request=request), level)
    return Comparison(_with_schema(verdict, schema, inventory, request) if request else verdict, None, notes)


def _with_schema(
    verdict: ComparisonResult, schema: tuple[SchemaDifference, ...], inventory: Inventory, request: ReconcileRequest
) -> ComparisonResult:
    outcome, strict = verdict.outcome or ReconcileResult(Reconciliation()), request.checks.strict_schema
    result = replace(outcome.reconciliation, schema=schema, source_version=inventory.version)
    named = {finding.column for finding in verdict.differences if finding.code is Code.SCHEMA_DIFFERS}
    found = [describe(difference, strict=strict) for difference in schema if difference.column not in named]
    differences = [*verdict.differences, *(found if strict else ())]
    return ComparisonResult(
        replace(verdict.verification, passed=not differences),
        differences,
        [*verdict.notes, *(() if strict else found)],
        replace(outcome, reconciliation=result),
    )
