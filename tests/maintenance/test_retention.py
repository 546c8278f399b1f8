"""Which snapshots expire."""

from types import SimpleNamespace

import pytest
from pyiceberg.table.refs import SnapshotRef

from icelift.core.maintenance_policy import DAY, Policy
from icelift.maintenance.steps.expiry import expiry_of
from icelift.state.model import Phase

DAY_MS = int(DAY * 1000)
MAIN = {day: day - 1 for day in range(1, 11)}  # a snapshot's id is its day; today is the 10th


def expiry(policy=None, refs=None, more=None, state=None):
    parents = MAIN | (more or {})
    snapshots = [
        SimpleNamespace(snapshot_id=i, parent_snapshot_id=p, timestamp_ms=i % 100 * DAY_MS) for i, p in parents.items()
    ]
    named = {"main": {"snapshot-id": 10, "type": "branch"}} | (refs or {})
    metadata = SimpleNamespace(
        snapshots=snapshots,
        current_snapshot_id=10,
        properties={},
        refs={name: SnapshotRef.model_validate(ref) for name, ref in named.items()},
    )
    return expiry_of(metadata, state, policy or Policy(), 10 * DAY_MS)


@pytest.mark.parametrize(
    ("settings", "last_expired"),
    [
        ({}, 5),
        ({"min_snapshots": 8}, 2),
        ({"max_snapshots": 2}, 8),
        ({"max_snapshots": 2, "min_snapshots": 4}, 6),
        ({"snapshot_age": 0}, 9),
    ],
)
def test_age_and_count(settings, last_expired):
    assert expiry(Policy(**settings)).snapshots == list(range(1, last_expired + 1))


def test_a_tag_holds_its_snapshot_until_its_own_age_ends():
    refs = {
        "kept": {"snapshot-id": 1, "type": "tag"},
        "lapsed": {"snapshot-id": 2, "type": "tag", "max-ref-age-ms": DAY_MS},
    }
    assert expiry(refs=refs)[:2] == ([2, 3, 4, 5], ["lapsed"])


def test_a_branch_goes_by_its_own_settings_and_an_open_one_keeps_where_it_left_main():
    old = {"snapshot-id": 103, "type": "branch", "min-snapshots-to-keep": 2}
    assert expiry(refs={"b": old}, more={102: 1, 103: 102}).snapshots == [1, 2, 3, 4, 5]
    loading = {"b": {"snapshot-id": 109, "type": "branch"}}
    assert expiry(Policy(max_snapshots=1), loading, {108: 7, 109: 108}).snapshots == [1, 2, 3, 4, 5, 6]
    assert expiry(refs={"b": {"snapshot-id": 109, "type": "branch"}}, more={109: 3}).snapshots == [1, 2, 4, 5]


def test_a_staged_snapshot_stays_while_it_is_young():
    assert expiry(more={104: 3, 109: 8}).snapshots == [1, 2, 3, 4, 5, 104]


@pytest.mark.parametrize(
    ("phase", "published", "needed"),
    [(Phase.CUTOVER, 4, [2]), (Phase.FINALIZED, 104, []), (Phase.SYNCED, 4, []), (Phase.SYNCED, 104, [104])],
)
def test_what_a_migration_needs_stays(phase, published, needed):
    state = SimpleNamespace(phase=phase, snapshot_id=published, cutover=SimpleNamespace(snapshot_id=2))
    found = expiry(more={104: 3}, state=state)
    assert (found.kept_for_rollback, sorted([*found.snapshots, *needed])) == (needed, [1, 2, 3, 4, 5, 104])
