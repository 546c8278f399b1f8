"""The next metadata file. What a commit does not change is copied from the last one, whether we know it or not."""

from __future__ import annotations

import gzip
import json
import uuid
from typing import Any

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRef

from icelift.catalogs.metadata.parser import Document, completed

_GZIP_ENDING = ".gz.metadata.json"
_REF_KEYS = {field.alias for field in SnapshotRef.model_fields.values()}
_LEFT_OUT: tuple[tuple[str, Any], ...] = (("identifier-field-ids", []), ("sequence-number", 0))  # as Java does
_DERIVED = ("schema_", "partition_spec")


def document_of(metadata: TableMetadata, base: TableMetadata | None = None, stored: Document | None = None) -> Document:
    """`base` was parsed from `stored`, and `metadata` made from `base` by `updated`."""
    document = completed(stored) if stored else {}
    for name, field in type(metadata).model_fields.items():
        key, value, before = field.alias or name, getattr(metadata, name), getattr(base, name, None)
        if name in _DERIVED:
            continue
        if isinstance(value, list):
            kept = dict(zip(map(id, before or ()), document.get(key) or (), strict=True))
            document[key] = [kept.get(id(item)) or _dumped(item) for item in value]
        elif name == "refs":
            refs = document.get(key) or {}
            document[key] = {ref: _unknown_in(refs.get(ref, {})) | _dumped(value[ref]) for ref in value}
        elif value != before or key not in document:
            document[key] = str(value) if isinstance(value, uuid.UUID) else value
    if metadata.current_snapshot_id is None and metadata.format_version < 3:
        document["current-snapshot-id"] = -1
    if metadata.format_version == 1:  # its first readers know only these two
        document["schema"] = document["schemas"][_position(metadata.schemas, metadata.schema())]
        spec = document["partition-specs"][_position(metadata.partition_specs, metadata.spec())]
        document["partition-spec"] = spec["fields"]
    return document


def encode(document: Document, location: str) -> bytes:
    content = json.dumps(document, separators=(",", ":")).encode()
    return gzip.compress(content) if location.endswith(_GZIP_ENDING) else content


def folder_for(metadata: TableMetadata) -> str:
    return (metadata.properties.get("write.metadata.path") or f"{metadata.location.rstrip('/')}/metadata").rstrip("/")


def location_for(metadata: TableMetadata, version: int) -> str:
    is_compressed = metadata.properties.get("write.metadata.compression-codec", "").lower() == "gzip"
    return f"{folder_for(metadata)}/{version:05d}-{uuid.uuid4()}{_GZIP_ENDING if is_compressed else '.metadata.json'}"


def _dumped(model: Any) -> Document:
    return {key: value for key, value in model.model_dump(mode="json").items() if (key, value) not in _LEFT_OUT}


def _unknown_in(ref: Document) -> Document:
    return {key: value for key, value in ref.items() if key not in _REF_KEYS}


def _position(items: list[Any], wanted: Any) -> int:
    return next(position for position, item in enumerate(items) if item is wanted)
