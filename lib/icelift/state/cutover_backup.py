"""What keeps the way back open when other engines drop the table's properties or its entry, or expire its history."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata

from icelift.catalogs.target import Target
from icelift.core.errors import UsageError
from icelift.core.locations import join
from icelift.staging.definition import spelled_metadata_folder
from icelift.state.context import Context
from icelift.state.model import CUTOVER_TAG, Phase, State

_COPY = "cutover.json"
_VERSION = 1
_KEPT = ("icelift", "gc.enabled", "schema.name-mapping.default", "read.parquet.vectorization.enabled")
_FOR_GOOD_MS = 1000 * 365 * 24 * 3600 * 1000  # or else the table's own limit on a tag's age would hold


@dataclass(frozen=True)
class Copy:
    table_uuid: str
    metadata_folder: str
    properties: dict[str, str]
    version: int = _VERSION


def has_way_back(state: State) -> bool:
    return state.cutover is not None and state.phase in (Phase.SWITCHING, Phase.CUTOVER, Phase.ROLLING_BACK)


def tagging(target: Target, metadata: TableMetadata, state: State) -> Iterator[update.TableUpdate]:
    """No engine expires a tagged snapshot, and so none deletes the source's files that it borrows."""
    tag = metadata.refs.get(CUTOVER_TAG)
    if not (state.cutover and has_way_back(state) and target.abilities.takes_tags):
        yield from [update.RemoveSnapshotRefUpdate(ref_name=CUTOVER_TAG)] if tag else []
    elif metadata.snapshot_by_id(wanted := state.cutover.snapshot_id) and not (tag and tag.snapshot_id == wanted):
        yield tag_on(wanted)


def tag_on(snapshot_id: int) -> update.TableUpdate:
    tag = {"ref-name": CUTOVER_TAG, "type": "tag", "snapshot-id": snapshot_id, "max-ref-age-ms": _FOR_GOOD_MS}
    return update.SetSnapshotRefUpdate.model_validate(tag)


def keep_copy(context: Context, names: Iterable[Target], metadata: TableMetadata, state: State) -> None:
    """After a commit, in the state folder of each of the table's names."""
    kept = {key: value for key, value in metadata.properties.items() if key.startswith(_KEPT)}
    copy = Copy(str(metadata.table_uuid), spelled_metadata_folder(metadata), kept)
    for path in map(copy_of, names):
        if has_way_back(state):
            context.stores.at(path).write(path, json.dumps(asdict(copy)).encode())
        else:
            context.stores.delete([path])


def copy_of(target: Target) -> str:
    return join(target.state_folder, _COPY)


def read_copy(context: Context, target: Target) -> Copy | None:
    with suppress(UsageError, FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return Copy(**json.loads(context.stores.at(copy_of(target)).read(copy_of(target))))
    return None
