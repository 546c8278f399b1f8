"""The one reader of manifests, and the views that are made of it."""

import pytest

from icelift.catalogs.history import EVER_HELD, files_ever_held, telling
from icelift.catalogs.manifests import HELD, PATH, ROWS, held_files, live_manifests, read_manifests
from icelift.staging.snapshot_diff import change_between, change_made_by
from icelift.storage import Stores
from support.upkeep import foreign_table


@pytest.fixture
def table(dry_lake):
    """Two files came, and the first has gone."""
    table = foreign_table(dry_lake, appends=2)
    table.delete("id = 0")
    return table


def test_only_the_columns_that_are_asked_for_are_read(table):
    files = read_manifests(None, table.io, live_manifests(table.current_snapshot(), table.io), (ROWS,))
    assert files.to_pylist() == [{"rows": 1}]


def test_deleted_entries_come_only_when_they_are_asked_for(table):
    manifests = table.current_snapshot().manifests(table.io)
    counts = [read_manifests(None, table.io, manifests, (PATH,), with_deleted=one).num_rows for one in (False, True)]
    assert counts == [1, 2]


def test_no_snapshot_gives_no_rows_in_the_same_columns():
    assert held_files(None, Stores(), None).equals(HELD.empty_table())


def test_the_views_agree_on_what_came_and_went(table):
    stores, (first, second, third) = Stores(), table.snapshots()
    (gone,), (kept,) = (change_made_by(stores, snapshot).added for snapshot in (first, second))
    assert held_files(None, stores, third)["path"].to_pylist() == [kept.path]
    for change in (change_made_by(stores, third), change_between(stores, second, third)):
        assert (change.added, [file.path for file in change.removed]) == ((), [gone.path])
    ever = files_ever_held(table.metadata, table.io)
    assert ever.schema == EVER_HELD
    assert {(row["path"], row["live"]) for row in ever.to_pylist()} == {(kept.path, True), (gone.path, False)}


def test_the_appends_between_two_others_need_not_be_read(table):
    rows, gone = table.scan().to_arrow(), change_made_by(Stores(), table.snapshots()[2]).removed[0].path
    for _ in range(4):
        table.append(rows)
    table.delete()
    ids = [snapshot.snapshot_id for snapshot in table.snapshots()]
    assert [ids.index(snapshot.snapshot_id) for snapshot in telling(table.metadata)] == [0, 1, 2, 6, 7]
    added = {file.path for snapshot in table.snapshots() for file in change_made_by(Stores(), snapshot).added}
    assert set(files_ever_held(table.metadata, table.io)["path"].to_pylist()) == added > {gone}
