"""Reading single columns. A reader that pairs columns by position is right for whole rows, and wrong for one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from icelift.core.columns import Column, Kind, Path, dotted, walk
from icelift.core.findings import Code, Finding, fault
from icelift.spark import frames
from icelift.verification.checksum import cell_hash
from icelift.verification.table_view import TableView

_MOST_IN_ORC = 16
_LARGE = 500_000  # rows, from which one more scan adds a tenth to the time


@dataclass(frozen=True)
class Projections:
    """Each chosen column is summed in the scan of whole rows, and again in a scan of its own."""

    view: TableView

    @cached_property
    def _chosen(self) -> list[tuple[Path, Column]]:
        """The first column is right either way, and an identity partition's is not read from the files."""
        constant = {bound.term.path for bound in self.view.arrangement.partition if bound.term.transform == "identity"}
        stored = [
            (path, column)
            for path, column in walk(self.view.columns, into_collections=False)
            if column.kind is not Kind.STRUCT and path not in constant
        ][1:]
        if self.view.has_orc:  # whose reader does go by position in some files, and those may lack the last columns
            return (
                stored if len(stored) <= _MOST_IN_ORC else [*stored[: _MOST_IN_ORC // 2], *stored[-_MOST_IN_ORC // 2 :]]
            )
        if self.view.size and self.view.size.rows >= _LARGE:  # Parquet goes by field id, and the probes try that too
            return []
        quick = [pair for pair in stored if not pair[1].nested and pair[1].kind not in (Kind.STRING, Kind.BINARY)]
        return (quick or stored)[-1:]

    def _sums(self) -> list[str]:
        # Halved, a hash can be summed without overflow.
        return [f"sum(shiftright({cell_hash(path, column, parents=False)}, 32))" for path, column in self._chosen]

    def observations(self) -> list[str]:
        return [f"{total} as alone{index}" for index, total in enumerate(self._sums())]

    def merges(self) -> list[str]:
        # The group in no partition holds the copies of rows by which keys are counted.
        return [f"sum(if(partition is null, null, alone{i})) as alone{i}" for i in range(len(self._chosen))]

    def results(self) -> list[str]:
        return [f"sum(alone{index}) as alone{index}" for index in range(len(self._chosen))]

    def differences(self, whole: Mapping[str, Any]) -> Iterator[Finding]:
        """`whole` has the `results`."""
        scans = [self.view.rows().selectExpr(str(index), total) for index, total in enumerate(self._sums())]
        for index, found in sorted(frames.union(scans).collect()) if scans else ():
            if found != whole[f"alone{index}"]:
                name = dotted(self._chosen[index][0])
                message = (
                    f"Read alone, column {name!r} gives other values than it has in whole rows, so a file's columns "
                    "are being paired by position. Migrate the source again, to a new --target."
                )
                yield fault(Code.ROWS_DIFFER, message, column=name)
