"""A table's features, and those under which the log alone does not give its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from icelift.core.findings import Code, Finding, fault
from icelift.sources.delta.actions import whole_number

_READER_LISTS_FEATURES = 3
_WRITER_LISTS_FEATURES = 7
_IMPLIED_BY_READER = {"columnMapping": 2}
_IMPLIED_BY_WRITER = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    "identityColumns": 6,
}
_READABLE = frozenset(
    {
        "columnMapping",
        "deletionVectors",
        "timestampNtz",
        "typeWidening",
        "typeWidening-preview",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        # The planner refuses a variant column by name, unless it is dropped.
        "variantShredding",
        "variantShredding-preview",
        "variantType",
        "variantType-preview",
        "redirectReaderWriter-preview",  # in force only with its property
    }
)
_CATALOG_MANAGED = frozenset({"catalogManaged", "catalogOwned-preview"})
_COORDINATORS = ("delta.coordinatedCommits.commitCoordinator", "delta.managedCommit.commitOwner")
_REDIRECTS = ("delta.redirectReaderWriter", "delta.redirectWriterOnly")
_COPY_IT = "Copy its rows to a plain Delta table with the engine that writes it, and migrate the copy."


@dataclass(frozen=True)
class Protocol:
    """The features include those that a legacy version implies."""

    reader_version: int
    writer_version: int
    reader_features: frozenset[str]
    writer_features: frozenset[str]

    @classmethod
    def of(cls, action: Mapping[str, Any]) -> Protocol:
        reader, writer = whole_number(action["minReaderVersion"]), whole_number(action["minWriterVersion"])
        return cls(
            reader,
            writer,
            _features(action.get("readerFeatures"), reader, _READER_LISTS_FEATURES, _IMPLIED_BY_READER),
            _features(action.get("writerFeatures"), writer, _WRITER_LISTS_FEATURES, _IMPLIED_BY_WRITER),
        )


def _features(listed: list[str] | None, version: int, lists_from: int, implied: Mapping[str, int]) -> frozenset[str]:
    legacy = (name for name, since in implied.items() if since <= version < lists_from)
    return frozenset((*map(str, listed or ()), *legacy))


def unsupported(root: str, complaint: str, way_on: str, column: str | None = None) -> Finding:
    return fault(Code.UNSUPPORTED_FEATURE, f"{root} {complaint}. {way_on}", file=root, column=column)


def protocol_faults(root: str, protocol: Protocol) -> Iterator[Finding]:
    if not 1 <= protocol.reader_version <= _READER_LISTS_FEATURES:
        complaint = f"needs Delta reader version {protocol.reader_version}, and icelift reads versions 1 to 3"
        yield unsupported(root, complaint, _COPY_IT)
    for name in sorted((protocol.reader_features | protocol.writer_features) & _CATALOG_MANAGED):
        complaint = f"has the Delta feature {name}, so its catalog may hold commits that its log lacks"
        yield unsupported(root, complaint, _COPY_IT)
    for name in sorted(protocol.reader_features - _READABLE - _CATALOG_MANAGED):
        way_on = "Remove it with ALTER TABLE ... DROP FEATURE, or copy the rows to a table without it and migrate that."
        yield unsupported(root, f"has the Delta reader feature {name}, which icelift cannot read", way_on)


def setting_faults(root: str, configuration: Mapping[str, str], file_format: str) -> Iterator[Finding]:
    for key in sorted(key for key, value in configuration.items() if value):
        name = key.removesuffix("-preview").removesuffix("-dev")
        if name in _COORDINATORS:
            complaint = f"has coordinated commits ({key}), so its coordinator may hold commits that its log lacks"
            yield unsupported(root, complaint, "Turn them off with ALTER TABLE ... DROP FEATURE, then run this again.")
        if name in _REDIRECTS:
            complaint = f"is redirected to another table ({key}), so its own log may be out of date"
            yield unsupported(root, complaint, "Give the table that this property names as the source.")
    if file_format.lower() != "parquet":
        yield unsupported(root, f"keeps its rows in {file_format} files, not in Parquet", _COPY_IT)
