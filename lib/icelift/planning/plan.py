"""The plan: frozen, complete, and the very thing that staging carries out."""

from __future__ import annotations

from dataclasses import dataclass, field

import pyarrow as pa
from pyiceberg.schema import Schema
from pyiceberg.table.name_mapping import NameMapping

from icelift.core.file_tables import amount_of, where
from icelift.core.findings import Finding
from icelift.core.iceberg_types import to_schema
from icelift.core.options import Strategy
from icelift.core.results.migration import Amount
from icelift.planning.partitioning import Arrangement
from icelift.planning.placement import Action
from icelift.planning.rebuild import Rebuild
from icelift.readers.source_rows import SurveyedFiles


@dataclass(frozen=True)
class Plan:
    """Plain data, with no session, storage or footer in it."""

    strategy: Strategy
    source: SurveyedFiles  # its files carry the decisions
    arrangement: Arrangement
    mapping: NameMapping
    keeps_int96: bool
    source_schema: str | None
    reserved_id: int  # the table must never give out this field id or a lower one again: borrowed files hold them
    findings: tuple[Finding, ...]
    rebuild: Rebuild = field(default_factory=Rebuild)
    identifier_ids: tuple[int, ...] = ()  # of a new table

    @property
    def schema(self) -> Schema:
        return to_schema(self.source.shape.columns, identifier_ids=self.identifier_ids)

    def files_to(self, action: Action) -> pa.Table:
        return where(self.source.files, "action", action.value)

    def amount_to(self, action: Action) -> Amount:
        return amount_of(self.files_to(action))
