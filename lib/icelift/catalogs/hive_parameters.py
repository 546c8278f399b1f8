"""An entry's parameters after a commit. Iceberg's Java library copies some of the metadata there, for Hive to use."""

from __future__ import annotations

import json

from pyiceberg.catalog.hive import _construct_parameters
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.pointer_entries import Parameters

_TOTALS = {"numFiles": "total-data-files", "numRows": "total-records", "totalSize": "total-files-size"}
_PURGE = "external.table.purge"


def parameters_after(parameters: Parameters, before: Table, after: Table) -> Parameters:
    """No such copy is added, and none is left out of date."""
    old, new = _copies(before.metadata), _copies(after.metadata)
    changed = {key: new[key] for key in parameters.keys() & new.keys() if new[key] != old[key]}
    gone = {"COLUMN_STATS_ACCURATE", *(before.properties.keys() - after.properties.keys())}
    kept = {key: value for key, value in (parameters | changed).items() if value is not None and key not in gone}
    result: Parameters = kept | _construct_parameters(
        after.metadata_location, before.metadata_location, after.properties
    )
    if _PURGE in result and after.properties.get("gc.enabled", "").lower() == "false":
        result[_PURGE] = "false"  # or Hive's DROP TABLE would delete borrowed files
    return result


def _copies(metadata: TableMetadata) -> dict[str, str | None]:
    head, spec, order = metadata.current_snapshot(), metadata.spec(), metadata.sort_order()
    summary = head.summary.additional_properties if head and head.summary else {}
    return {
        **{key: summary.get(total) for key, total in _TOTALS.items()},
        "snapshot-count": str(len(metadata.snapshots)),
        "current-snapshot-id": str(head.snapshot_id) if head else None,
        "current-snapshot-timestamp-ms": str(head.timestamp_ms) if head else None,
        "current-snapshot-summary": json.dumps(summary, separators=(",", ":")) if summary else None,
        "current-schema": metadata.schema().model_dump_json(),
        "default-partition-spec": spec.model_dump_json() if spec.fields else None,
        "default-sort-order": order.model_dump_json() if order.fields else None,
    }
