"""The step `manifests`: fewer of them, grouped by partition."""

from __future__ import annotations

import math
import uuid
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy

import pyarrow as pa
from pyiceberg.manifest import UNASSIGNED_SEQ, ManifestFile

from icelift.catalogs.manifests import live_count
from icelift.commit.producer import discarding
from icelift.core.errors import DataDiffersError
from icelift.core.findings import Code, fault
from icelift.core.locations import canonical, join
from icelift.core.units import counted
from icelift.maintenance import actions
from icelift.maintenance.entries import read_entries
from icelift.maintenance.replace_commit import RewriteFiles
from icelift.maintenance.steps.result import Result, skipped
from icelift.maintenance.table import MaintainedTable
from icelift.migration.pipeline import replanning
from icelift.staging.definition import spelled_metadata_folder
from icelift.staging.manifests import manifest_size
from icelift.staging.private_table import workbench

_PATH, _ADDED_BY = 0, 6  # positions in PyIceberg's ManifestFile, which has no setters for them


def manifests_of(subject: MaintainedTable) -> list[ManifestFile]:
    head = subject.metadata.current_snapshot()
    return list(head.manifests(subject.context.stores.file_io())) if head else []


def spare_by_spec(subject: MaintainedTable) -> dict[int, int]:
    """How many more manifests there are than their bytes need."""
    size, sizes = manifest_size(subject.metadata.properties), defaultdict(list)
    for manifest in filter(live_count, manifests_of(subject)):
        sizes[manifest.partition_spec_id, manifest.content].append(manifest.manifest_length)
    spare: dict[int, int] = defaultdict(int)
    for (spec_id, _), lengths in sizes.items():
        spare[spec_id] += max(0, len(lengths) - math.ceil(sum(lengths) / size))
    return {spec_id: count for spec_id, count in spare.items() if count}


def rewrite_manifests(subject: MaintainedTable) -> Result:
    before, spare = _figures(subject), sum(spare_by_spec(subject).values())
    if spare < subject.policy.spare_manifests:
        return skipped(f"merging would save fewer than {subject.policy.spare_manifests} manifests", before)
    if subject.context.controls.dry_run:
        return Result("planned", f"Would merge {counted(before['manifests'], 'manifest')}.", before)
    replanning(subject.context, lambda: _rewrite(subject.reloaded()))
    return Result("done", f"Merged {counted(before['manifests'], 'manifest')}.", before, _figures(subject.reloaded()))


def _rewrite(subject: MaintainedTable) -> None:
    context, metadata, old = subject.context, subject.metadata, manifests_of(subject)
    snapshot_id = metadata.new_snapshot_id()
    context.admit([subject.target.state_folder], {})
    with workbench(context.engine, context.stores, metadata, subject.target.state_folder) as bench:
        with context.step("stage", "Rewriting manifests"):
            for spec_id in spare_by_spec(subject):
                actions.rewrite_manifests(bench, spec_id)
        head = context.open_metadata(bench.metadata_location).metadata.current_snapshot()
        now = set(head.manifests(context.stores.file_io()) if head else ())
        new = [_moved_in(subject, manifest, snapshot_id) for manifest in now - set(old) if live_count(manifest)]
    replaced = [manifest for manifest in old if manifest not in now and live_count(manifest)]
    with discarding(context, [manifest.manifest_path for manifest in new]):
        if not _listing(subject, new).equals(_listing(subject, replaced)):
            message = f"The new manifests of {subject} list other files than the old. They were not published."
            raise DataDiffersError.because(fault(Code.LISTING_DIFFERS, message))
        if new:
            RewriteFiles(subject, snapshot_id, new, rearranged=frozenset(m.manifest_path for m in replaced)).commit()


def _moved_in(subject: MaintainedTable, manifest: ManifestFile, snapshot_id: int) -> ManifestFile:
    moved = deepcopy(manifest)
    moved[_PATH], moved[_ADDED_BY] = (
        join(spelled_metadata_folder(subject.metadata), f"{uuid.uuid4()}-m0.avro"),
        snapshot_id,
    )
    moved.sequence_number = UNASSIGNED_SEQ
    subject.context.stores.move(canonical(manifest.manifest_path), moved.manifest_path)
    return moved


def _listing(subject: MaintainedTable, manifests: Sequence[ManifestFile]) -> pa.Table:
    entries = read_entries(subject.context.engine, subject.context.stores, subject.metadata, manifests)
    return entries.drop_columns(["manifest", "added_sequence"]).sort_by(
        [("path", "ascending"), ("sequence", "ascending")]
    )


def _figures(subject: MaintainedTable) -> dict[str, int]:
    manifests = manifests_of(subject)
    return {"manifests": len(manifests), "bytes": sum(manifest.manifest_length for manifest in manifests)}
