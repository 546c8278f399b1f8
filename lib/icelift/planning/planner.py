"""From surveyed files and the user's options to a plan. Reads, and writes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.metadata import TableMetadata

from icelift.core.columns import INT96S, Column, leaves
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import first_path, where
from icelift.core.findings import Code, Finding, Severity, fault, note, warning
from icelift.core.iceberg_types import name_mapping
from icelift.core.options import Options, Strategy
from icelift.core.units import MB, counted, format_size
from icelift.engine.session import Engine
from icelift.planning.arrangement import Arrangement, arrange_new, arrangement_of
from icelift.planning.decisions import Rules, decide_files
from icelift.planning.field_ids import assign_ids, ids_in_files
from icelift.planning.placement import Action, Placer
from icelift.planning.plan import Plan
from icelift.planning.reasons import explain
from icelift.planning.safety import fit_layout
from icelift.planning.survey import Survey
from icelift.planning.table_shape import GivenSchema, shape_table
from icelift.rows.audit import describe_losses, find_losses
from icelift.rows.expressions import expression_type
from icelift.rows.source_rows import SourceRows
from icelift.storage import Stores

_SMALL_FILE = 8 * MB
_MANY_FILES = 20


@dataclass(frozen=True)
class ExistingTable:
    metadata: TableMetadata
    schema_inferred: bool  # from this source, by an earlier run
    used_before: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))


@dataclass(frozen=True)
class Planner:
    engine: Engine
    stores: Stores
    survey: Survey
    partition_columns: Sequence[Column]
    options: Options
    table: ExistingTable | None
    earlier_schema: str | None

    def plan(self, strategy: Strategy) -> Plan:
        """Decide every file from its footer. `approve` must follow."""
        in_place, options = strategy != "ctas", self.options
        if in_place and options.ctas_only:
            raise UsageError(f"{options.ctas_only[0]} changes every file, so it needs ctas and not {strategy}.")
        type_of = partial(expression_type, self.engine)
        shape, findings, source_schema = shape_table(
            self.survey, self.partition_columns, options, self._given_schema(), type_of, self.earlier_schema
        )
        refuse_on_errors(findings)

        metadata = self.table.metadata if self.table else None
        adopted = ids_in_files(self.survey.uses) if in_place and not (metadata or _has_ids(options.schema)) else {}
        columns = assign_ids(shape.columns, adopted, metadata.last_column_id if metadata else 0)
        shape, arrangement = replace(shape, columns=columns), self._arrange(columns)
        mapping = name_mapping(columns, metadata.name_mapping() if metadata else None)
        fits = {
            layout: fit_layout(layout, columns, mapping, keep_int96=options.keep_int96)
            for layout in self.survey.layouts
        }
        used_before = self.table.used_before if self.table else pa.array([], pa.string())
        decisions = decide_files(
            self.survey, Rules(self.stores, Placer(shape, arrangement.partition, in_place), fits, used_before)
        )

        source = SourceRows(self.engine, self.stores, shape, self.survey.layouts, decisions.files)
        registered = where(decisions.files, "action", Action.REGISTER.value)["layout"].unique().to_pylist()
        keeps_int96 = any(leaf.stored in INT96S for i in registered for leaf in leaves(source.layouts[i].columns))
        findings += explain(decisions.hazards)
        plan = Plan(strategy, source, arrangement, mapping, keeps_int96, decisions.shards, source_schema, ())
        return replace(plan, findings=(*findings, *_advice(plan)))

    def approve(self, plan: Plan) -> Plan:
        """Hold the plan against the rewrite limit, then read the columns in which a rewrite could lose values."""
        options, rewrite = self.options, plan.amount_to(Action.REWRITE)
        if plan.strategy != "ctas" and rewrite.bytes > options.max_rewrite:
            message = (
                f"{plan.strategy} would rewrite {format_size(rewrite.bytes)} in {counted(rewrite.files, 'file')}, and "
                f"--max-rewrite is {format_size(options.max_rewrite)}. Raise the limit, or use ctas."
            )
            refuse_on_errors([*plan.findings, fault(Code.REWRITE_LIMIT, message)])
        losses = describe_losses(
            find_losses(plan.source.only(plan.files_to(Action.REWRITE))), options, table_exists=self.table is not None
        )
        findings = (*plan.findings, *losses)
        refuse_on_errors(findings)
        return replace(plan, findings=findings)

    def _given_schema(self) -> GivenSchema | None:
        if self.table:
            inferred = self.table.schema_inferred
            return GivenSchema.of_table(self.table.metadata, inferred=inferred, users_types=not inferred)
        return GivenSchema(self.options.schema) if self.options.schema else None

    def _arrange(self, columns: Sequence[Column]) -> Arrangement:
        if self.table is None:
            return arrange_new(columns, self.partition_columns, self.options)
        return arrangement_of(self.table.metadata, columns, self.options)


def refuse_on_errors(findings: Iterable[Finding]) -> None:
    findings = list(findings)
    if errors := [finding for finding in findings if finding.severity is Severity.ERROR]:
        raise RefusedError(str(RefusedError.because(*errors)), findings)


def _has_ids(schema: Sequence[Column] | None) -> bool:
    return bool(schema and schema[0].field_id is not None)


def _advice(plan: Plan) -> Iterator[Finding]:
    if (empty := plan.files_to(Action.SKIP)).num_rows:
        message = f"Skipped {counted(empty.num_rows, 'file')} with no rows, such as {first_path(empty)}."
        yield note(Code.NO_ROWS, message, file=first_path(empty), count=empty.num_rows)
    registered = plan.files_to(Action.REGISTER)
    if not registered.num_rows:
        return
    small = registered.filter(pc.less(registered["size"], _SMALL_FILE)).num_rows
    if small >= _MANY_FILES and 2 * small > registered.num_rows:
        message = f"{counted(small, 'registered file')} are under 8 MB, which slows queries. ctas would pack them."
        yield note(Code.SMALL_FILES, message, count=small)
    if plan.keeps_int96:
        yield warning(
            Code.INT96_KEPT,
            "INT96 timestamps stay in place: their values are in every reader's range. Spark's vectorized reads are "
            "turned off for this table, and filters on these columns cannot skip files.",
        )
    yield warning(
        Code.BORROWED_FILES,
        f"The table borrows {counted(registered.num_rows, 'file')} from the source, so it stays right only while the "
        "source just appends. If jobs overwrite or delete there, use ctas.",
        count=registered.num_rows,
    )
