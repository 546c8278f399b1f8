"""Which files need a rewrite, and which delete files apply to nothing."""

import itertools

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icelift.core.maintenance_policy import Policy
from icelift.maintenance.entries import ENTRIES, EQUALITIES, POSITIONS, data_files
from icelift.maintenance.file_selection import CompactionGoal, dangling_deletes, needy_groups, within_budget
from icelift.maintenance.replace_commit import misses_deletes

POLICY = Policy(target_file_size=1000)
_NUMBERS = itertools.count()


def file(size=1000, **given):
    usual = {"path": f"f{next(_NUMBERS)}", "rows": 5000, "content": 0, "spec_id": 1, "partition": "p=1"}
    return usual | {"size": size, "sequence": 1, "added_sequence": 1, "sort_order_id": 1} | given


def table(*files):
    return pa.Table.from_pylist(list(files), ENTRIES)


def groups(*files, policy=POLICY):
    entries = table(*files)
    return needy_groups(entries, data_files(entries), CompactionGoal(1, sort_order_id=1), policy, everything=False)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([file(10) for _ in range(4)], []),
        ([file(), *(file(10) for _ in range(5))], [(5, ("small",))]),
        ([file(10, partition=f"p={p}") for p in range(5)], []),
        ([file(1801), file(10)], [(2, ("large",))]),
        ([file(1801, rows=900)], []),
        ([file(spec_id=0)], [(1, ("old-spec",))]),
        ([file(), file(sort_order_id=0)], [(1, ("unsorted",))]),
        ([file(), file(10, sort_order_id=0)], []),
        ([file(path="a"), file(), file(content=POSITIONS, rows=1000, refers_to="a")], [(1, ("deletes",))]),
        ([file(path="a"), file(), file(content=POSITIONS, rows=999, refers_to="a")], []),
        (
            [file(), file(sequence=2), file(content=EQUALITIES, sequence=2, spec_id=0, partition="")],
            [(1, ("deletes",))],
        ),
    ],
)
def test_what_triggers_a_rewrite(files, expected):
    assert [(group.files.num_rows, group.reasons) for group in groups(*files)] == expected


def test_old_layouts_can_be_kept():
    assert groups(file(spec_id=0, sort_order_id=0), policy=Policy(target_file_size=1000, old_layouts="keep")) == []


def test_the_budget_goes_to_the_smallest_files_first_and_is_never_exceeded():
    needy = groups(*(file(100 * p, partition=f"p={p}") for p in (3, 1, 2) for _ in range(5)))
    assert [(group.files["partition"][0].as_py(), group.size) for group in within_budget(needy, 1199)] == [
        ("p=1", 500),
        ("p=2", 600),
    ]


def test_a_file_that_only_joins_in_does_not_use_the_budget_up():
    (group,) = within_budget(groups(file(10), file(6000), file(2000)), 4000)
    assert group.files["size"].to_pylist() == [2000]


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(["", "p=1", "p=2"]), st.integers(0, 3), st.integers(0, 2)),
        max_size=6,
    )
)
def test_a_delete_file_that_could_apply_is_never_dangling(drawn):
    files = [file(content=c, partition=p, sequence=s, added_sequence=s + later) for c, p, s, later in drawn]

    def applies(delete, data):
        if delete["content"] == EQUALITIES:
            return delete["partition"] in ("", data["partition"]) and data["sequence"] < delete["sequence"]
        is_older = all(data[key] <= delete[key] for key in ("sequence", "added_sequence"))
        return delete["partition"] == data["partition"] and is_older

    used = {d["path"] for d in files if d["content"] and any(applies(d, f) for f in files if not f["content"])}
    assert not used & set(dangling_deletes(table(*files))["path"].to_pylist())


@pytest.mark.parametrize(
    ("delete", "old_spec", "misses"),
    [
        (file(content=POSITIONS, refers_to="a"), 1, True),
        (file(content=POSITIONS, refers_to="b"), 1, False),
        (file(content=POSITIONS), 1, True),
        (file(content=POSITIONS, partition="p=2"), 1, False),
        (file(content=EQUALITIES), 1, False),
        (file(content=EQUALITIES, spec_id=0), 0, True),
        (file(content=EQUALITIES, partition="day=1"), 0, False),
    ],
)
def test_which_later_deletes_would_miss_the_new_files(delete, old_spec, misses):
    assert misses_deletes(table(file(path="a", spec_id=old_spec)), table(delete), {1}) is misses
