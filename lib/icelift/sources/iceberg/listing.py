"""The list stage for an Iceberg table: the data files of one snapshot, each with what deletes rows of it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from pyiceberg.manifest import DataFile, DataFileContent, ManifestEntry
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from icelift.catalogs.manifests import format_of, listed_entries, live_manifests, partition_values
from icelift.core.columns import FLOATS, NUMBERS, TEMPORAL, Column, Kind, fold, walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import in_order
from icelift.core.findings import Code, fault
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import FILES, Inventory, Match, Reading, encode_folder, rows_of, table_of
from icelift.core.locations import canonical, roots_outside
from icelift.core.partition_filter import Condition, matches
from icelift.core.values import show_value
from icelift.formats.column_matching import NAME_MAPPING
from icelift.formats.row_deletes import IcebergDeletes
from icelift.sources.iceberg.declaration import declare, keyed_by_id
from icelift.sources.iceberg.delete_files import DeleteFiles
from icelift.sources.listing import check_filter_keys, explaining_listing
from icelift.sources.source import ListRequest
from icelift.storage import Stores

NO_SNAPSHOT = 0
# Of the other types, whose values have no text that a folder could give, the files themselves are read.
_FROM_PARTITIONS = {Kind.BOOLEAN, Kind.STRING, *NUMBERS, *TEMPORAL}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_REWRITE = "Have Spark's rewrite_data_files write the source's files again as Parquet, with rewrite-all"


def live_entries(stores: Stores, snapshot: Snapshot | None) -> list[tuple[int, ManifestEntry]]:
    if snapshot is None:
        return []
    io = stores.file_io()
    with explaining_listing(snapshot.manifest_list):
        try:
            return list(listed_entries(io, live_manifests(snapshot, io)))
        except OSError:
            raise
        except Exception as error:  # damaged bytes can fail at any step of decoding
            message = f"A manifest of {snapshot.manifest_list} is damaged or encrypted. Restore it."
            raise RefusedError.because(fault(Code.DAMAGED_FILE, message, file=snapshot.manifest_list)) from error


def list_iceberg(
    request: ListRequest, metadata: TableMetadata, metadata_file: str, source: str, root: str
) -> Inventory:
    snapshot = _snapshot(metadata, request.version, source)
    is_current = snapshot is None or snapshot.snapshot_id == metadata.current_snapshot_id
    earlier = None if is_current or not snapshot or snapshot.schema_id is None else snapshot.schema_id
    schema = metadata.schema() if earlier is None else metadata.schema_by_id(earlier) or metadata.schema()
    columns, (declared, findings) = keyed_by_id(from_schema(schema)), declare(metadata, schema)
    constants = {spec_id: _constants(spec, columns) for spec_id, spec in metadata.specs().items()}
    keys = {column.key: column for found in constants.values() for column in found.values()}
    check_filter_keys(request.conditions, list(constants[metadata.default_spec_id].values()), source)
    entries = live_entries(request.stores, snapshot)
    _check_readable(source, (entry.data_file for _, entry in entries))
    deletes = DeleteFiles(metadata, ((s, e) for s, e in entries if e.data_file.content is not DataFileContent.DATA))
    ids = {column.field_id for column in columns}
    defaults = json.dumps([column.initial_default for _, column in walk(columns) if column.initial_default])

    def rows() -> Iterator[tuple[Any, ...]]:
        for spec_id, entry in entries:
            file = entry.data_file
            if file.content is DataFileContent.DATA:
                values = _values(constants[spec_id], file)
                if _is_wanted(request.conditions, values, file):
                    if applied := deletes.of(spec_id, entry):
                        _check_comparable(source, ids, applied)
                    text = applied.text if applied else None
                    token = f"{file.file_size_in_bytes}:{hashlib.sha256(f'{text}{defaults}'.encode()).hexdigest()[:12]}"
                    folder = encode_folder({column.key: value for column, value in values.items()})
                    yield canonical(file.file_path), file.file_size_in_bytes, token, format_of(file), folder, 0, text

    files = in_order(table_of(rows(), FILES))
    if len(files["path"].unique()) < files.num_rows:
        message = f"{source} lists a data file twice, and so shows its rows twice. {_REWRITE}."
        raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message))
    mapping = metadata.name_mapping()
    settings = ((NAME_MAPPING, mapping.model_dump_json()),) if mapping else ()
    return Inventory(
        source,
        root,
        files,
        tuple(replace(column, field_id=None) for column in keys.values()),
        findings=tuple(findings),
        declared=declared,
        readings=(Reading(columns, Match.FIELD_ID, settings, calendar="gregorian"),),
        other_roots=roots_outside(root, (path for (path,) in rows_of(files, "path"))),
        version=snapshot.snapshot_id if snapshot else NO_SNAPSHOT,
        metadata_file=metadata_file,
        is_latest=is_current,
    )


def _snapshot(metadata: TableMetadata, version: int | None, source: str) -> Snapshot | None:
    if version is None or (version == NO_SNAPSHOT and not metadata.current_snapshot()):
        return metadata.current_snapshot()
    if snapshot := metadata.snapshot_by_id(version):
        return snapshot
    raise UsageError(f"--source-version: {source} has no snapshot {version}. Give the id of one that has not expired.")


def _constants(spec: PartitionSpec, columns: Sequence[Column]) -> dict[int, Column]:
    """The columns whose value a partition gives, by their place in it."""
    by_id = {column.field_id: column for column in columns if column.kind in _FROM_PARTITIONS}
    identities = ((place, field) for place, field in enumerate(spec.fields) if str(field.transform) == "identity")
    return {place: by_id[field.source_id] for place, field in identities if field.source_id in by_id}


def _values(constants: Mapping[int, Column], file: DataFile) -> dict[Column, str | None]:
    encoded = partition_values(file)
    return {column: _as_in_a_folder(encoded[place], column) for place, column in constants.items()}


def _as_in_a_folder(encoded: str | None, column: Column) -> str | None:
    if encoded and column.kind in TEMPORAL:
        return show_value(encoded, column) + ("Z" if column.kind is Kind.TIMESTAMPTZ else "")
    return _NOT_FINITE.get(encoded, encoded) if encoded and column.kind in FLOATS else encoded


def _is_wanted(conditions: Sequence[Condition], values: Mapping[Column, str | None], file: DataFile) -> bool:
    named = {fold(column.name): value for column, value in values.items()}
    if key := next((condition.key for condition in conditions if condition.key not in named), None):
        raise UsageError(
            f"--partition-filter: {file.file_path} is from before {key!r} was a key. Leave the filter out."
        )
    return matches(conditions, named)


def _check_comparable(source: str, ids: Set[int | None], deletes: IcebergDeletes) -> None:
    """Only of the delete files that apply, since a rewrite leaves the others in the table."""
    for path, _, _, compared in deletes.equalities:
        if not ids >= set(compared):
            message = f"{source} has equality deletes on a dropped column, or on a field of a struct. {_REWRITE}."
            raise RefusedError.because(fault(Code.UNSUPPORTED_FEATURE, message, file=path))


def _check_readable(source: str, files: Iterator[DataFile]) -> None:
    for file in files:
        if file.key_metadata:
            message = f"{source} is encrypted, and icelift has no keys. Copy its rows with Spark."
        elif format_of(file) == "avro":
            message = f"{source} has Avro files, whose columns icelift does not find by their ids. {_REWRITE}."
        else:
            continue
        raise RefusedError.because(fault(Code.UNSUPPORTED_FEATURE, message, file=canonical(file.file_path)))
