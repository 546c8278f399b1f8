"""The steps `metadata` and `orphans`, which delete what the table does not name."""

from __future__ import annotations

import time

import pyarrow as pa
from pyiceberg.table import update

from icelift.catalogs.metadata_updates import USUAL_VERSIONS_KEPT, VERSIONS_KEPT
from icelift.commit.producer import PendingCommit, commit_rebasing
from icelift.core.file_tables import first_path, total
from icelift.core.inventory import rows_of, table_of
from icelift.core.maintenance_policy import DAY, SET_BY_POLICY
from icelift.core.units import counted, format_duration, format_size
from icelift.maintenance.reachable_files import NAMED, find_orphans
from icelift.maintenance.shared_folders import is_metadata_file, require_sole_occupant
from icelift.maintenance.steps.result import Result, skipped
from icelift.maintenance.table import MaintainedTable
from icelift.staging.definition import Definition, metadata_folder

_NOT_SEARCHED = "its folder is outside the table's location, and may be shared"


def remove_old_metadata(subject: MaintainedTable) -> Result:
    kept, folder, stores = subject.policy.metadata_files, metadata_folder(subject.metadata), subject.context.stores
    if why := subject.ownership.why_nothing or (folder not in subject.ownership.searched and _NOT_SEARCHED):
        return skipped(why)
    is_reset = subject.metadata.properties.get(VERSIONS_KEPT, str(USUAL_VERSIONS_KEPT)) != str(kept)
    if is_reset := is_reset and not subject.context.controls.dry_run:
        commit_rebasing(subject.context, subject.target, lambda: _keeping_versions(subject.reloaded()))
    listed = [entry for entry in stores.at(folder).walk(folder) if is_metadata_file(entry.path) and not entry.link_to]
    table = subject.reloaded().table
    logged = (table.metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log[-kept:]))
    names = {path.rpartition("/")[2] for path in logged}
    # One that is no older than those in the log may be a commit that is under way.
    since = min((entry.modified or 0 for entry in listed if entry.path.rpartition("/")[2] in names), default=0)
    old = table_of(((e.path, e.size) for e in listed if e.modified is not None and e.modified < since), NAMED)
    figures = {"metadata_files": len(listed)}
    if is_reset and not old.num_rows:
        return Result("done", f"Set {VERSIONS_KEPT} to {kept}. No metadata file is older.", figures, figures)
    if not old.num_rows:
        return skipped(f"no metadata file is older than the last {kept}", figures)
    require_sole_occupant(subject)
    return _delete(subject, old, "old metadata file", figures, {"metadata_files": len(listed) - old.num_rows})


def _keeping_versions(subject: MaintainedTable) -> PendingCommit:
    """The table's own log must agree, or it would name deleted files, or forget those that are to stay."""
    wanted = {VERSIONS_KEPT: str(subject.policy.metadata_files)}
    wanted[SET_BY_POLICY] = f"{VERSIONS_KEPT}={subject.policy.metadata_files}"
    return PendingCommit(
        Definition(subject.metadata, (update.SetPropertiesUpdate(updates=wanted),)),
        subject.metadata.current_snapshot_id,
        lambda now: wanted.items() <= now.properties.items(),
    )


def check_orphan_age(subject: MaintainedTable) -> None:
    if subject.policy.orphan_age < DAY:
        subject.context.controls.confirm(
            f"An orphan-age of {format_duration(subject.policy.orphan_age)}, under a day, can delete the files of a "
            f"write to {subject} that is under way."
        )


def remove_orphans(subject: MaintainedTable) -> Result:
    age = subject.policy.orphan_age
    if why := subject.ownership.why_nothing or (not subject.ownership.searched and _NOT_SEARCHED):
        return skipped(why)
    orphans = find_orphans(subject, time.time() - age)
    figures = {"orphan_files": orphans.num_rows, "bytes": total(orphans, "size")}
    if not orphans.num_rows:
        return skipped(f"the table names every file in its folders that is older than {format_duration(age)}", figures)
    return _delete(subject, orphans, "orphan", figures, dict.fromkeys(figures, 0))


def _delete(
    subject: MaintainedTable, files: pa.Table, noun: str, before: dict[str, int], after: dict[str, int]
) -> Result:
    work = f"{counted(files.num_rows, noun)} ({format_size(total(files, 'size'))}), such as {first_path(files)}."
    if subject.context.controls.dry_run:
        return Result("planned", f"Would delete {work}", before)
    subject.context.stores.delete(path for (path,) in rows_of(files, "path"))
    return Result("done", f"Deleted {work}", before, after)
