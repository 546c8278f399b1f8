"""What keeps the way back open when other engines drop the table's properties or its entry, or expire its history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.target import Target
from icelift.core.errors import UsageError
from icelift.core.locations import join
from icelift.staging.definition import spelled_metadata_folder
from icelift.state.context import Context
from icelift.state.model import CUTOVER_TAG, Phase, State
from icelift.storage.records import RecordFormat, record

_KEPT = ("icelift", "gc.enabled", "schema.name-mapping.default", "read.parquet.vectorization.enabled")
_FOR_GOOD_MS = 1000 * 365 * 24 * 3600 * 1000  # or else the table's own limit on a tag's age would hold


@record
class CutoverBackup:
    """A copy of the properties that a rollback needs, kept while the way back is open."""

    table_uuid: str
    metadata_folder: str
    properties: dict[str, str]


_FORMAT = RecordFormat(
    CutoverBackup,
    "The backup of the table's properties",
    "Restore it: a table that took its source's name has a second in its other name's state folder. "
    "If the table is gone for good, delete it.",
    numbered=True,
)


def has_way_back(state: State) -> bool:
    return state.cutover is not None and state.phase in (Phase.SWITCHING, Phase.CUTOVER, Phase.ROLLING_BACK)


def tagging(target: Target, metadata: TableMetadata, state: State) -> Iterator[update.TableUpdate]:
    """No engine expires a tagged snapshot, and so none deletes the source's files that it borrows."""
    tag = metadata.refs.get(CUTOVER_TAG)
    if not (state.cutover and has_way_back(state) and target.capabilities.takes_tags):
        yield from [update.RemoveSnapshotRefUpdate(ref_name=CUTOVER_TAG)] if tag else []
    elif metadata.snapshot_by_id(wanted := state.cutover.snapshot_id) and not (tag and tag.snapshot_id == wanted):
        yield tag_on(wanted)


def tag_on(snapshot_id: int) -> update.TableUpdate:
    tag = {"ref-name": CUTOVER_TAG, "type": "tag", "snapshot-id": snapshot_id, "max-ref-age-ms": _FOR_GOOD_MS}
    return update.SetSnapshotRefUpdate.model_validate(tag)


def keep_backup(context: Context, names: Iterable[Target], metadata: TableMetadata) -> None:
    """In the state folder of each of the table's names."""
    kept = {key: value for key, value in metadata.properties.items() if key.startswith(_KEPT)}
    backup = CutoverBackup(str(metadata.table_uuid), spelled_metadata_folder(metadata), kept)
    for name in names:
        _FORMAT.write(context.stores, backup_path(name), backup)


def backup_path(target: Target) -> str:
    return join(target.state_folder, "cutover.json")


def read_backup(context: Context, target: Target, *, past_damage: bool = False) -> CutoverBackup | None:
    with suppress(UsageError):  # there is no state folder
        return _FORMAT.read(context.stores, backup_path(target), past_damage=past_damage)
    return None
