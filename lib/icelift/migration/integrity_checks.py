"""Checks on things as they are now, for the steps that switch, compact, drop or delete. A stored flag is no proof."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from icelift.catalogs.history import is_brought, is_root
from icelift.catalogs.manifest_entries import manifests_of
from icelift.catalogs.manifests import held_files, stored_paths
from icelift.core.columns import dotted, fold, walk
from icelift.core.errors import DataDiffersError, RefusedError
from icelift.core.file_tables import among, excluding, first_path, no_paths, paths_of, total, where
from icelift.core.findings import Code, Finding, Severity, fault, warning
from icelift.core.globs import exclude_flag
from icelift.core.iceberg_types import from_schema
from icelift.core.inventory import Inventory, table_of
from icelift.core.locations import canonical
from icelift.core.units import counted
from icelift.migration.borrowed_files import damaged
from icelift.migration.late_writes import touched
from icelift.migration.ledger_comparison import (
    as_migrated,
    as_rows,
    listing_or_nothing,
    present_listing,
    require_every_column,
    view_of,
)
from icelift.migration.new_files import changes_since
from icelift.planning.placement import Action
from icelift.planning.rebuild import borrowed_now
from icelift.spark import frames
from icelift.staging.attempt import attempt_folder
from icelift.staging.definition import Definition, data_folder, has_foreign_mapping
from icelift.staging.snapshots import as_of, write_metadata
from icelift.state.context import Context
from icelift.state.ledger import read_ledger
from icelift.state.locate import LocatedTable
from icelift.state.model import CUTOVER_TAG, Phase, State
from icelift.verification.comparison import SourceFiles, compare
from icelift.verification.containment import find_missing_rows
from icelift.verification.full import checksums
from icelift.verification.table_view import TableView

_INCOMPLETE = (Code.PARTITION_GONE, Code.UNFINISHED_JOB)
_PADDING = ("_icelift_reserved", "_unused_")  # columns that only held field ids
_SIZES = pa.schema([("path", pa.string()), ("size", pa.int64())])


def lost_own_files(context: Context, found: LocatedTable) -> Iterator[Finding]:
    """Those of main that it does not borrow. One listing of its data folder is far cheaper than a request for each."""
    metadata, stores = found.table.metadata, context.stores
    folder, held = data_folder(metadata), held_files(None, stores, metadata.current_snapshot())
    own = held
    with suppress(RefusedError):
        own = excluding(held, read_ledger(stores, found.state.ledger)["path"]) if found.state.has_ledger else held
    if not own.num_rows:
        return
    try:
        present = table_of(((entry.path, entry.size) for entry in stores.at(folder).walk(folder)), _SIZES)
    except PermissionError:  # some catalogs let their tables' files be read, and not listed
        present = _SIZES.empty_table()
    own = pa.table([stored_paths(own["path"]), own["size"]], _SIZES).group_by(_SIZES.names).aggregate([])
    suspects = own.join(present, _SIZES.names, join_type="left anti").sort_by("path")
    lost = damaged(stores, suspects.append_column("token", pa.repeat("", suspects.num_rows)), by_token=False)
    if lost.num_rows:
        remedy = "Restore it" if found.is_record else "Restore it, or run sync --repair --yes"
        message = (
            f"{found.target} has lost {counted(lost.num_rows, 'file')} of its own, such as {first_path(lost)}, which "
            f"is missing or has another size. {remedy}."
        )
        yield fault(Code.FILE_DIFFERS, message, file=first_path(lost), count=lost.num_rows)


def require_whole(context: Context, found: LocatedTable) -> None:
    if lost := list(lost_own_files(context, found)):
        raise RefusedError.because(*lost)


def require_complete_source(context: Context, findings: Iterable[Finding], *, has_files: bool = True) -> None:
    """By the findings of a listing. Once the source is no longer read, nobody will miss what it lacked."""
    codes = (*_INCOMPLETE, *(() if has_files else (Code.UNREGISTERED_FOLDER,)))
    if (signs := [finding for finding in findings if finding.code in codes]) and not context.controls.accept_incomplete:
        wait = " Wait for the job, or delete a dead one's folder." if signs[0].code is Code.UNFINISHED_JOB else ""
        message = (
            f"{signs[0].message}{wait} Nothing was switched. If the source has all the rows that it should, pass "
            "--incomplete-source accept."
        )
        raise RefusedError(message, [replace(sign, severity=Severity.ERROR) for sign in signs])


def require_complete_before_pause(context: Context, inventory: Inventory) -> None:
    """A pause command may yet wait for a running job, and then only what the job leaves counts."""
    if not (context.controls.pause_command and any(one.code is Code.UNFINISHED_JOB for one in inventory.findings)):
        require_complete_source(context, inventory.findings, has_files=bool(inventory.files.num_rows))


def _has_touched_files(context: Context, found: LocatedTable) -> bool:
    """Whether a file of the table or its sources may have been overwritten, at its size, since it was verified."""
    metadata, state, stores = found.table.metadata, found.state, context.stores
    ledger = read_ledger(stores, state.ledger)
    own = excluding(held_files(context.engine, stores, metadata.current_snapshot()), ledger["path"])
    # Only a log's tokens are not the storage's own.
    folders = [
        data_folder(metadata),
        *(tracked.root for tracked in state.sources if tracked.root and tracked.kind.has_log),
    ]
    files = pa.concat_tables(part.select(["path", "snapshot_id"]) for part in (own, ledger))
    return bool(touched(stores, metadata, state, files, folders).num_rows)


def has_replaced_columns(metadata: TableMetadata) -> bool:
    """Whether a column has been dropped, even if another has its name now. No snapshot shows that."""
    *earlier, now = (
        {fold(dotted(path)): column.field_id for path, column in walk(from_schema(schema))}
        for schema in (*metadata.schemas, metadata.schema())
    )
    ids = set(now.values())
    gone = {name for schema in earlier for name, field_id in schema.items() if field_id not in ids}
    is_swapped = any(now.get(name, field_id) != field_id for schema in earlier for name, field_id in schema.items())
    return is_swapped or any(not name.startswith(_PADDING) for name in gone)


def is_doubted(context: Context, found: LocatedTable) -> bool:
    """Whether something that no snapshot shows may have changed what the table's readers get."""
    metadata = found.table.metadata
    return has_replaced_columns(metadata) or has_foreign_mapping(metadata) or _has_touched_files(context, found)


def require_no_side_branch(context: Context, found: LocatedTable) -> None:
    """A rollback looks after main alone."""
    aside = list(_beside_main(found.table.metadata, to_drop=not found.is_record))
    if aside and not context.controls.discard_changes:
        what, snapshot = min(aside, key=lambda one: is_brought(one[1]))
        message = (
            f"The {what} of {found.target} is an earlier version of its source, and its last copy once the source has "
            "been vacuumed. If you need no such version, or the source still has it, pass --discard-changes."
            if is_brought(snapshot)
            else f"The {what} of {found.target} has changes that main lacks, and a rollback would lose them. "
            "Publish or drop it, or pass --discard-changes."
        )
        raise RefusedError.because(fault(Code.FOREIGN_WRITE, message, count=len(aside)))


def _beside_main(metadata: TableMetadata, *, to_drop: bool) -> Iterator[tuple[str, Snapshot | None]]:
    on_main = list(ancestors_of(metadata.current_snapshot(), metadata))
    published = {snapshot.summary["published-wap-id"] for snapshot in on_main if snapshot.summary}
    ids = {snapshot.snapshot_id for snapshot in on_main}
    aside = {snapshot.snapshot_id: snapshot for snapshot in metadata.snapshots if snapshot.snapshot_id not in ids}
    removal = next((index for index, snapshot in enumerate(on_main) if _removes_rows(snapshot)), len(on_main))
    before_a_removal = {snapshot.snapshot_id for snapshot in on_main[removal + 1 :]}
    # Expiry can part one of main's own snapshots from it.
    start = on_main[-1].sequence_number if on_main and not is_root(on_main[-1]) else 0
    for name, ref in metadata.refs.items():
        is_branch = ref.snapshot_ref_type == "branch"
        if name == CUTOVER_TAG:
            continue
        head = aside.get(ref.snapshot_id)
        is_history = to_drop and is_brought(head)  # which VACUUM may have taken
        is_aside = head and (is_branch or is_history or (head.sequence_number or 0) >= (start or 0))
        if is_aside or (to_drop and ref.snapshot_id in before_a_removal):
            yield f"{'branch' if is_branch else 'tag'} {name!r}", metadata.snapshot_by_id(ref.snapshot_id)
    for snapshot in aside.values():
        if snapshot.summary and (staged := snapshot.summary["wap.id"]) and staged not in published:
            yield f"staged snapshot {snapshot.snapshot_id}", snapshot


def _removes_rows(snapshot: Snapshot) -> bool:
    return bool(snapshot.summary and snapshot.summary.operation in (Operation.DELETE, Operation.OVERWRITE))


def require_sound_loans(context: Context, found: LocatedTable) -> None:
    """Before they are handed over. One that was only touched still meets its footer and its bounds in the manifests."""
    metadata = found.table.metadata
    held = held_files(context.engine, context.stores, metadata.current_snapshot())
    if len(doubted := doubted_loans(context, metadata, found.state, held)[0]):
        with context.step("verify", "Checking files that were touched"):
            verdict = compare(view_of(context, found.table), SourceFiles(exact=False))
        if differences := verdict.differences:
            message = f"{differences[0].message} The borrowed file {doubted[0]} was written to. Restore it."
            raise RefusedError(message, differences)


def require_source_has_rows(context: Context, found: LocatedTable) -> None:
    """Before the table's own files are deleted. A borrowed file takes its rows from both sides when it goes."""
    if context.controls.discard_changes or not found.state.has_ledger:
        return
    try:
        ledger = read_ledger(context.stores, found.state.ledger)
    except RefusedError as error:
        raise RefusedError(f"{error} To go on unchecked, pass --discard-changes.", error.findings) from error
    held = held_files(context.engine, context.stores, found.table.metadata.current_snapshot())
    copied = excluding(ledger, borrowed_now(ledger, held)["path"])
    for tracked in found.state.sources if total(copied, "rows") else ():
        changes = changes_since(ledger, present_listing(context, tracked))
        gone = among(copied, changes.stale["path"])
        gone = gone if gone.num_rows else overwritten_unseen(context, found, where(copied, "source", tracked.source))
        if gone.num_rows:
            keep = "stay with it" if found.is_record else "run cutover --switch mark --removed-files keep"
            if not (found.is_record or among(changes.removed, gone["path"]).num_rows):
                keep += f" {exclude_flag(first_path(gone))}"
            follow = "" if found.is_record else " If the source has only been compacted or overwritten, run sync first."
            message = (
                f"{tracked.source} has changed or lost {counted(gone.num_rows, 'file')}, such as {first_path(gone)}, "
                f"so {found.target} may hold the last copy of {counted(total(gone, 'rows'), 'row')}. To keep them, "
                f"{keep}. To give them up, pass --discard-changes.{follow}"
            )
            raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=first_path(gone), count=gone.num_rows))


def require_unchanged_loans(context: Context, metadata: TableMetadata, state: State | None, files: pa.Table) -> None:
    """Before a compaction takes over the rows of these borrowed files, after which no restore would help."""
    if finding := doubted_loans(context, metadata, state, files)[1]:
        raise RefusedError.because(replace(finding, severity=Severity.ERROR))


def doubted_loans(
    context: Context, metadata: TableMetadata, state: State | None, files: pa.Table
) -> tuple[pa.ChunkedArray, Finding | None]:
    """Those that have been written to, but may well have been restored. One that has surely changed is refused."""
    if not (state and state.has_ledger and files.num_rows):
        return no_paths(), None
    try:
        loans = where(read_ledger(context.stores, state.ledger), "action", Action.REGISTER.value)
    except RefusedError:
        if state.phase is not Phase.FINALIZED:  # after which the ledger may go
            raise
        return no_paths(), None
    is_synced, stores, doubted = state.phase is Phase.SYNCED, context.stores, []
    for tracked in state.sources:
        own = where(among(loans, files["path"]), "source", tracked.source)
        suspects = damaged(stores, own, by_token=not tracked.kind.has_log)
        # A restored file has a new token, and only a sync can record that.
        if (changed := suspects if is_synced else damaged(stores, suspects, by_token=False)).num_rows:
            message = (
                f"The borrowed file {first_path(changed)} has changed or gone since it was verified, so it is not "
                f"compacted. {'Run sync first' if is_synced and not tracked.kind.has_log else 'Restore it'}."
            )
            raise RefusedError.because(fault(Code.SOURCE_CHANGED, message, file=first_path(changed)))
        folders = [tracked.root] if tracked.root and tracked.kind.has_log and own.num_rows else []
        doubted += [suspects, touched(stores, metadata, state, own, folders)]
    paths = pa.chunked_array([paths_of(*doubted).unique()])
    if not len(paths) or context.controls.accept_stray:
        return no_paths(), None
    message = (
        f"{counted(len(paths), 'borrowed file')}, such as {paths[0]}, may have been overwritten since the last "
        "verification, and will not be compacted. If they hold what they did, pass maintain --stray-writes accept."
    )
    return paths, warning(Code.SOURCE_CHANGED, message, file=paths[0].as_py(), count=len(paths))


def proved_redundant(context: Context, found: LocatedTable, files: pa.Table) -> pa.Table:
    """Those of these ledger files whose rows, as the files read now, the table was given. It must also read in full."""
    try:
        with context.step("verify", "Reading the whole table, and the files to delete"):
            with (view := view_of(context, found.table)).explaining_failures():
                checksums(view, view.rows())
                _require_unlisted(view, files)
            return _proved_given(context, found, files)
    except (DataDiffersError, RefusedError) as error:
        message = f"{error} Nothing was deleted. Mend that, or leave out --delete-source and delete by hand."
        raise RefusedError(message, error.findings) from error


def _require_unlisted(view: TableView, files: pa.Table) -> None:
    """Iceberg's own word, since the table would agree with a file that it still borrows."""
    listed = frames.to_arrow(view.files().select("file_path"))["file_path"].to_pylist()
    if (used := among(files, pa.chunked_array([list(map(canonical, listed))], pa.string()))).num_rows:
        message = f"Iceberg's reader finds {first_path(used)} in the table, and icelift does not."
        raise RefusedError.because(fault(Code.LISTING_DIFFERS, message, file=first_path(used)))


def overwritten_unseen(context: Context, found: LocatedTable, files: pa.Table) -> pa.Table:
    """Those of these ledger files, unchanged by their tokens, that may no longer hold the rows which the table got."""
    state = found.state
    if (doubted := touched(context.stores, found.table.metadata, state, files, ())).num_rows:
        with context.step("verify", "Checking files that were touched"), suppress(DataDiffersError, RefusedError):
            return excluding(doubted, _proved_given(context, found, doubted)["path"])
    return doubted


def _proved_given(context: Context, found: LocatedTable, files: pa.Table) -> pa.Table:
    proved = [files.slice(0, 0)]
    for tracked in found.state.sources:
        inventory = as_migrated(context, tracked, listing_or_nothing(context, tracked))
        listed = among(where(files, "source", tracked.source), inventory.files["path"])
        for snapshot, given in _by_snapshot(found, listed):
            with _table_at(context, found, snapshot) as then:
                wanted = replace(inventory, files=among(inventory.files, given["path"]))
                rows, findings = as_rows(context, then, wanted, tracked.recorded, tracked)
                require_every_column(findings)
                if missing := list(find_missing_rows(view_of(context, then), rows)):
                    raise DataDiffersError.because(*missing)
        proved.append(listed)
    return pa.concat_tables(proved)


def _by_snapshot(found: LocatedTable, files: pa.Table) -> Iterator[tuple[Snapshot | None, pa.Table]]:
    """The cutover's has every earlier file's rows, whatever has been deleted since. A later file has its own."""
    metadata, cutover = found.table.metadata, found.state.cutover
    start = metadata.snapshot_by_id(cutover.snapshot_id) if cutover else None
    for snapshot_id in files["snapshot_id"].unique().to_pylist() if start else ():
        if start and (own := metadata.snapshot_by_id(snapshot_id)) and own.timestamp_ms > start.timestamp_ms:
            yield own, (later := where(files, "snapshot_id", snapshot_id))
            files = excluding(files, later["path"])
    if files.num_rows:
        yield start or metadata.current_snapshot(), files


@contextmanager
def _table_at(context: Context, found: LocatedTable, snapshot: Snapshot | None) -> Iterator[Table]:
    """With the schema of that time, and without the layouts that may name later columns."""
    metadata, folder = as_of(found.table.metadata, snapshot), attempt_folder(found.target.state_folder)
    if snapshot and snapshot.schema_id not in (None, metadata.current_schema_id):
        specs = {manifest.partition_spec_id for manifest in manifests_of(snapshot, context.stores.file_io())}
        then: dict[str, object] = {"current_schema_id": snapshot.schema_id, "default_spec_id": max(specs, default=0)}
        then |= {"partition_specs": [spec for spec in metadata.partition_specs if spec.spec_id in (specs or {0})]}
        metadata = metadata.model_copy(update=then | {"sort_orders": [UNSORTED_SORT_ORDER], "default_sort_order_id": 0})
    try:
        yield context.open_metadata(write_metadata(context.stores, Definition(metadata, ()), folder, "then"))
    finally:
        context.stores.at(folder).delete_folder(folder)
