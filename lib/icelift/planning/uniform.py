"""Whether Delta can turn on UniForm for a table as it is, and whether Iceberg readers would then read it right."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from icelift.core.columns import Kind, dotted, walk
from icelift.core.file_tables import first_path
from icelift.core.findings import Code, Finding, fault
from icelift.core.inventory import Declaration
from icelift.core.units import counted
from icelift.planning.plan import Plan
from icelift.planning.reasons import is_reason
from icelift.sources.delta import Snapshot

FORMATS = "delta.universalFormat.enabledFormats"
_COMPATIBILITY = "delta.enableIcebergCompatV{}"
_REORG = "REORG TABLE ... APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = 2)) rewrites them; then run this again."
# UniForm numbers and maps the columns itself, and its verification shows whether that went right.
_UNIFORMS_OWN_BUSINESS = (Code.FIELD_IDS, Code.EXTRA_COLUMN, Code.MAYBE_NULL)
_INTEGERS = ("byte", "short", "integer", "long")


def enabled_formats(snapshot: Snapshot) -> list[str]:
    return [name.strip() for name in snapshot.configuration.get(FORMATS, "").split(",") if name.strip()]


def settings_to_enable(snapshot: Snapshot) -> dict[str, str]:
    settings = {FORMATS: ",".join(dict.fromkeys((*enabled_formats(snapshot), "iceberg")))}
    if not any(snapshot.enabled(_COMPATIBILITY.format(version)) for version in (1, 2, 3)):
        settings[_COMPATIBILITY.format(2)] = "true"
    if snapshot.column_mapping == "none":
        settings["delta.columnMapping.mode"] = "name"
    return settings


def table_obstacles(snapshot: Snapshot, declared: Declaration) -> Iterator[Finding]:
    if "deletionVectors" in snapshot.protocol.writer_features:
        yield _obstacle(
            "has the feature deletionVectors. Set delta.enableDeletionVectors to false, and run REORG TABLE ... APPLY "
            "(UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = 2)). icelift snapshot and ctas take the table as it is."
        )
    if (uncounted := snapshot.files.filter(pc.invert(snapshot.files["has_row_count"]))).num_rows:
        file = first_path(uncounted)
        yield _obstacle(f"has no row count in its log for {counted(uncounted.num_rows, 'file')}. {_REORG}", file=file)
    for path, column in walk(declared.columns):
        if column.kind in (Kind.UNSUPPORTED, Kind.VOID):
            complaint = f"has the column {dotted(path)!r} of type {column.type_name}, which Iceberg lacks. Drop it."
            yield _obstacle(complaint, column=dotted(path))
    for name, before, after in _type_changes(json.loads(snapshot.schema_json)):
        if not _iceberg_promotes(before, after):
            complaint = (
                f"has widened {name!r} from {before} to {after}, which Iceberg cannot follow. "
                "ALTER TABLE ... DROP FEATURE typeWidening rewrites the older files."
            )
            yield _obstacle(complaint, column=name)


def file_obstacles(plan: Plan) -> Iterator[Finding]:
    """UniForm borrows every file, so each must be one that an in-place plan would register."""
    for finding in filter(is_reason, plan.findings):
        if finding.code not in _UNIFORMS_OWN_BUSINESS:
            reason = finding.message.partition(": ")[2].split(". ")[0].rstrip(".")
            complaint = f"has {counted(finding.count or 1, 'file')} that Iceberg would misread: {reason}. {_REORG}"
            yield _obstacle(complaint, file=finding.file, column=finding.column)


def _obstacle(complaint: str, *, file: str | None = None, column: str | None = None) -> Finding:
    return fault(Code.UNIFORM_PRECONDITION, f"The table {complaint}", file=file, column=column)


def _type_changes(node: Any) -> Iterator[tuple[str, str, str]]:
    if isinstance(node, dict):
        for change in (node.get("metadata") or {}).get("delta.typeChanges", ()):
            yield node["name"], change["fromType"], change["toType"]
        for child in (*node.get("fields", ()), *map(node.get, ("type", "elementType", "keyType", "valueType"))):
            yield from _type_changes(child)


def _iceberg_promotes(before: str, after: str) -> bool:
    if before.startswith("decimal") and after.startswith("decimal"):
        return before.partition(",")[2] == after.partition(",")[2]
    return (before in _INTEGERS and after in _INTEGERS) or (before, after) == ("float", "double")
