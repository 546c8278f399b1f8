"""The changes of columns that Iceberg allows, and that would break the table, a sync or a reader."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

import pyarrow.compute as pc

from icelift.core.columns import Column, Kind, dotted, fold, walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import first_path, where
from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.iceberg_types import from_schema
from icelift.core.locations import contains, parent, resolve
from icelift.core.results.shadow import Stage
from icelift.maintenance.entries import data_files
from icelift.maintenance.table import MaintainedTable
from icelift.planning.partitioning import Arrangement
from icelift.planning.type_faults import type_faults
from icelift.state.ledger import read_ledger
from icelift.state.model import Phase, State


class ColumnChanges:
    """A table's columns before and after an evolution, and the checks on that change."""

    def __init__(self, subject: MaintainedTable, columns: Sequence[Column]) -> None:
        self._subject, self._metadata, self._columns = subject, subject.metadata, columns
        self._old, self._new = (
            {column.field_id: (dotted(path), column) for path, column in walk(side)}
            for side in (from_schema(subject.metadata.schema()), columns)
        )
        self.dropped = {field_id: name for field_id, (name, _) in self._old.items() if field_id not in self._new}
        self._named = {
            field_id: name
            for field_id, (name, column) in self._new.items()
            if field_id not in self._old or self._old[field_id][1].name != column.name
        }

    @property
    def _live_state(self) -> State | None:
        state = self._subject.state
        return state if state and state.phase is not Phase.FINALIZED else None

    def widened(self, kind: Kind) -> dict[int | None, str]:
        both = ((field_id, *self._new[field_id]) for field_id in self._old.keys() & self._new.keys())
        return {field_id: name for field_id, name, now in both if self._old[field_id][1].kind is kind is not now.kind}

    def check(self, layout: Arrangement) -> None:
        for finding in type_faults(self._columns, set()):
            if finding.column in self._named.values():
                raise UsageError(f"Spark could not read a table with that column {finding.column!r}. Choose another.")
        self._check_partitioning(layout)
        self._check_names()
        self._check_drops(layout)
        self._check_widenings()
        self._check_shadow()

    def unused_specs(self) -> list[int]:
        """The earlier specs that use a dropped column. They must go with it, or `files` and `partitions` break."""
        metadata, stores = self._metadata, self._subject.context.stores
        using = {s.spec_id: f for s in metadata.partition_specs for f in s.fields if f.source_id in self.dropped}
        named = (
            {m.partition_spec_id for s in metadata.snapshots for m in s.manifests(stores.file_io())} if using else set()
        )
        for spec_id, field in using.items():
            if spec_id in named or spec_id == metadata.default_spec_id:
                _refuse(
                    f"Partition spec {spec_id} uses {self.dropped[field.source_id]!r}, and without that column the "
                    "table's metadata tables would break for good. First run evolve --rewrite with another "
                    "partitioning, and let maintain expire the snapshots from before.",
                    self.dropped[field.source_id],
                )
        state, highest = self._live_state, max(metadata.specs())
        # That id will be given out again, and the ledger would then take the new spec for this one.
        if highest in using and state and where(read_ledger(stores, state.ledger), "spec_id", highest).num_rows:
            name = self.dropped[using[highest].source_id]
            _refuse(f"The ledger still goes by a partitioning that uses {name!r}. Run sync --repair first.", name)
        return list(using)

    def warnings(self) -> Iterator[Finding]:
        state, name = self._live_state, str(self._subject)
        if state and self.dropped:
            message = (
                f"While its source has {next(iter(self.dropped.values()))!r}, a sync of {name} needs "
                "--unmatched-fields drop, and a rollback cannot write changes back."
            )
            yield warning(Code.FIELD_DROPPED, message)
        if (
            state
            and self._new.keys() - self._old.keys()
            and any("unmatched_fields" in f.allowed for f in state.sources)
        ):
            message = "If the source has an added column already, earlier rows lack its values until sync --repair."
            yield warning(Code.COLUMN_ADDED, message)
        state = self._subject.state
        for view in state.shadow.views.values() if state and state.shadow and self._hides_names else ():
            yield warning(Code.DEPENDENT_VIEW, f"Check the view {view}, which names the table's columns.")

    @property
    def _hides_names(self) -> bool:
        return bool(self.dropped or self._named.keys() & self._old.keys())

    def _check_partitioning(self, layout: Arrangement) -> None:
        known = dict(walk(self._columns))
        for path in (bound.term.path for bound in layout.partition):
            if not all(known[path[:depth]].required for depth in range(1, len(path))):
                _refuse(
                    f"{dotted(path)!r} is in a struct that may be null, and Iceberg's Spark writer and reader do not "
                    "keep such rows as they are. Partition by a top-level column.",
                    dotted(path),
                )

    def _check_names(self) -> None:
        metadata = self._metadata
        once = {(fold(dotted(path)), c.field_id) for s in metadata.schemas for path, c in walk(from_schema(s))}
        fields = [field for spec in metadata.partition_specs for field in spec.fields]
        for field_id, name in self._named.items():
            if not self._subject.target.capabilities.upper_case_names and name != name.lower():
                raise UsageError(f"The catalog of {self._subject} takes no upper-case names. Give {name.lower()!r}.")
            if any(
                fold(f.name) == fold(name) and (f.source_id, str(f.transform)) != (field_id, "identity") for f in fields
            ):
                _refuse(f"{name!r} is the name of a partition field, which Iceberg cannot tell from a column.", name)
            if self._live_state and any(known == fold(name) and other != field_id for known, other in once):
                _refuse(
                    f"{name!r} was the name of another column, and a sync or a rollback would mix the two up. "
                    "Choose another name, or finalize the migration first.",
                    name,
                )

    def _check_drops(self, layout: Arrangement) -> None:
        deleting_by = (
            pc.list_flatten(self._subject.entries["equality_ids"]).unique().to_pylist() if self.dropped else []
        )
        for ids, why in (
            (self._metadata.schema().identifier_field_ids, "identifies the table's rows"),
            (deleting_by, "is what equality deletes go by. Run maintain --rewrite-all first"),
            ([field.source_id for field in layout.order.fields], "is in the sort order. Give another --sort-by"),
        ):
            if name := next((self.dropped[field_id] for field_id in ids if field_id in self.dropped), None):
                _refuse(f"{name!r} cannot be dropped, because it {why}.", name)

    def _check_widenings(self) -> None:
        floats = self.widened(Kind.FLOAT)
        for field in (field for spec in self._metadata.partition_specs for field in spec.fields):
            if name := floats.get(field.source_id):
                _refuse(f"{name!r} is a partition column, whose values would change as a double. Use ctas.", name)
        if ints := self.widened(Kind.INT):
            orc = self._subject.ownership.outside(where(data_files(self._subject.entries), "format", "orc"))
            if orc.num_rows:
                name = next(iter(ints.values()))
                _refuse(
                    f"Iceberg cannot read a tinyint or smallint of an imported ORC file, such as {first_path(orc)}, as "
                    f"long. Run maintain --rewrite-all before you widen {name!r}.",
                    name,
                )

    def _check_shadow(self) -> None:
        shadow = self._live_state and self._live_state.shadow
        if shadow and (self.dropped or (self._hides_names and shadow.view and shadow.stage is not Stage.DUAL_WRITE)):
            message = f"The dual writers or the view of {self._subject} need its columns. Retire its source first."
            raise RefusedError.because(fault(Code.WRONG_PHASE, message))


def check_folders(subject: MaintainedTable, properties: Mapping[str, str]) -> None:
    for key in properties.keys() & {"write.data.path", "write.metadata.path"}:
        folder, roots = (
            resolve(properties[key]),
            [tracked.root or tracked.source for tracked in subject.state.sources] if subject.state else [],
        )
        others = [*roots, *([parent(parent(subject.state.ledger))] if subject.state else [])]
        if other := next((one for one in others if contains(one, folder) or contains(folder, one)), None):
            message = f"{key} would put the table's files in or around {other}, which is not its own. Choose another."
            raise RefusedError.because(fault(Code.TARGET_OVERLAPS_SOURCE, message, file=folder))


def _refuse(message: str, column: str) -> NoReturn:
    raise RefusedError.because(fault(Code.UNSAFE_CHANGE, message, column=column))
