"""The three reports of a migration. docs/reference/requests.md gives their format."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from icelift.aws.request import REPORTS
from icelift.aws.spark.records import Record
from icelift.core.columns import Column, dotted, walk, walk_keys
from icelift.core.file_tables import among, excluding
from icelift.core.findings import Code, Finding, Severity
from icelift.core.inventory import Inventory, rows_of, table_of
from icelift.core.locations import join
from icelift.planning.plan import Plan
from icelift.sources.folder_values import is_hidden
from icelift.state.model import now
from icelift.storage import Stores

REPORT_FORMAT_VERSION = 1
TABLE, OBJECTS, OUTCOMES = REPORTS
_NAMES = {TABLE: "table-compatibility", OBJECTS: "object-compatibility", OUTCOMES: "object-migration"}
FOUND = pa.schema([("path", pa.string()), ("size", pa.int64())])
_COMPATIBILITY = pa.schema([*FOUND, ("status", pa.string()), ("finding", pa.string()), ("message", pa.string())])
_MIGRATION = pa.schema(
    [*FOUND, ("rows", pa.int64()), ("status", pa.string()), ("finding", pa.string()), ("message", pa.string())]
)
_ROWS_A_FILE = 1_000_000


def object_compatibility(
    found: pa.Table, inventory: Inventory, pending: pa.Table | None, findings: Sequence[Finding]
) -> pa.Table:
    """`found` is all that lies under the source's folder. `pending` is None where planning did not get that far."""
    named, listed = _worst_by_file(findings), inventory.files
    todo = listed if pending is None else among(listed, pending["path"])

    def row(path: str, size: int, status: str, code: str | None = None) -> tuple[Any, ...]:
        if (finding := named.get(path)) and (finding.severity is Severity.ERROR or not code):
            status = "blocked" if finding.severity is Severity.ERROR else status
            return path, size, status, finding.code.value, finding.message
        return path, size, status, code, None

    def rows() -> Iterator[tuple[Any, ...]]:
        yield from (row(path, size, "included") for path, size in rows_of(todo, *FOUND.names))
        for path, size in rows_of(excluding(listed, todo["path"]), *FOUND.names):
            yield row(path, size, "unchanged")
        for path, size in rows_of(excluding(found, listed["path"]), *FOUND.names):
            yield row(path, size, "excluded", _why_excluded(path, size, inventory))

    return table_of(rows(), _COMPATIBILITY).sort_by("path")


def _why_excluded(path: str, size: int, inventory: Inventory) -> str:
    *folders, name = path[len(inventory.root) + 1 :].split("/")
    if (
        is_hidden(name, folder=False)
        or name.endswith("$folder$")
        or any(is_hidden(one, folder=True) for one in folders)
    ):
        return Code.HIDDEN_FILE.value
    if not size:
        return Code.EMPTY_FILE.value
    has_log = inventory.kind.has_log or any(f.code is Code.UNCOMMITTED_FILE for f in inventory.findings)
    return (Code.UNCOMMITTED_FILE if has_log else Code.UNREGISTERED_FOLDER).value


def object_migration(files: pa.Table, failure: str | None, findings: Sequence[Finding]) -> pa.Table:
    """One commit publishes all of the files, or none."""
    named = _worst_by_file(findings)

    def row(path: str, size: int, rows: int) -> tuple[Any, ...]:
        finding = named.get(path)
        if failure and not (finding and finding.severity is Severity.ERROR):
            return path, size, rows, "not-published", None, failure
        told = (finding.code.value, finding.message) if finding else (None, None)
        return path, size, rows, "failed" if failure else "migrated", *told

    return table_of((row(*file) for file in rows_of(files, "path", "size", "rows")), _MIGRATION).sort_by("path")


def _worst_by_file(findings: Sequence[Finding]) -> dict[str, Finding]:
    ranked = sorted(findings, key=lambda finding: list(Severity).index(finding.severity))
    return {finding.file: finding for finding in ranked if finding.file}


def table_compatibility(
    inventory: Inventory | None, plan: Plan | None, asked: Sequence[Column], findings: Sequence[Finding]
) -> dict[str, Any]:
    """`asked` is the request's schema, which stands in for the plan's where there is none."""
    declared = dict(walk_keys(inventory.declared.columns)) if inventory and inventory.declared else {}
    columns = plan.source.shape.columns if plan else asked

    def described(path: tuple[str, ...], key: tuple[str, ...], column: Column) -> dict[str, Any]:
        codes = (f.code.value for f in findings if f.column and f.column.lower() == dotted(path).lower())
        return {
            "id": column.field_id,
            "name": dotted(path),
            "type": column.type_name,
            "required": column.required,
            "source_type": declared[key].type_name if key in declared else None,
            "findings": list(dict.fromkeys(codes)),
        }

    return {
        "compatible": not any(finding.severity is Severity.ERROR for finding in findings),
        "findings": [finding.to_dict() for finding in findings],
        "columns": [
            described(path, key, c) for (path, c), (key, _) in zip(walk(columns), walk_keys(columns), strict=True)
        ],
        "identifier_field_ids": list(plan.identifier_ids) if plan else [],
        "partition_by": list(plan.arrangement.partition_text) if plan else [],
        "sort_by": list(plan.arrangement.sort_text) if plan else [],
    }


@dataclass(frozen=True)
class ReportWriter:
    """Writes one migration's reports into the folders that its request names."""

    stores: Stores
    record: Record
    target: str

    def write(self, report: str, content: Mapping[str, Any]) -> str:
        path = self._path(report, ".json")
        head = {"format": f"icelift-{_NAMES[report]}", "version": REPORT_FORMAT_VERSION, "written_at": now()}
        head |= {"migration_id": self.record.migration.id, "source": self.record.source, "target": self.target}
        self.stores.at(path).write(path, json.dumps(head | dict(content), indent=2).encode() + b"\n")
        return path

    def write_objects(self, report: str, objects: pa.Table) -> str:
        """The manifest comes last, so a report that has one is whole."""
        files = []
        for number, start in enumerate(range(0, max(1, objects.num_rows), _ROWS_A_FILE)):
            path, part = self._path(report, f"-{number:05}.parquet"), objects.slice(start, _ROWS_A_FILE)
            self.stores.write_table(path, part)
            files.append({"path": path, "rows": part.num_rows})
        counts = {one["values"]: one["counts"] for one in objects["status"].value_counts().to_pylist()}
        return self.write(report, {"objects": objects.num_rows, "by_status": counts, "files": files})

    def _path(self, report: str, ending: str) -> str:
        return join(self.record.report_folders[report], self.record.migration.id, _NAMES[report] + ending)
