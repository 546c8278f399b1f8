"""Making sure that a REST reply has every snapshot. A server may send only those of the refs, whatever is asked."""

from __future__ import annotations

from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.metadata.parser import UnreadableMetadataError, read_metadata
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault


def with_every_snapshot(table: Table) -> Table:
    """The metadata file decides."""
    given = table.metadata
    if not _may_be_partial(given):
        return table
    stored, problem = None, "it names none"
    try:
        stored = read_metadata(table.io, table.metadata_location) if table.metadata_location else None
    except (FileNotFoundError, PermissionError, UnreadableMetadataError) as error:
        problem = str(error)
    if stored and _ids(stored) - _ids(given):
        table.metadata = stored
    elif stored is None and {entry.snapshot_id for entry in given.snapshot_log} - _ids(given):
        message = (
            f"The catalog leaves out snapshots of {'.'.join(table.name())}, and its metadata file cannot be read "
            f"({problem}). Give access to that file, or turn off snapshot-loading-mode: refs on the server."
        )
        raise RefusedError.because(fault(Code.TABLE_UNREADABLE, message, file=table.metadata_location))
    return table


def _may_be_partial(metadata: TableMetadata) -> bool:
    """From format version 2 on, each snapshot that there has been took one sequence number."""
    ids, heads = _ids(metadata), {ref.snapshot_id for ref in metadata.refs.values()}
    return ids <= heads and (metadata.format_version == 1 or len(ids) < metadata.last_sequence_number)


def _ids(metadata: TableMetadata) -> set[int]:
    return {snapshot.snapshot_id for snapshot in metadata.snapshots}
