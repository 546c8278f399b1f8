"""The marks that tell a migration to search the catalogs for an owner of its source's files."""

from types import SimpleNamespace

import pytest

from icelift.state.owner_marks import leave_mark, read_marks
from icelift.storage import Stores


@pytest.fixture
def place(tmp_path):
    context = SimpleNamespace(stores=Stores(), config=SimpleNamespace(warehouse=str(tmp_path), catalog_names=()))
    return context, SimpleNamespace(state_root=str(tmp_path / "state"))


def test_a_mark_covers_its_folder_and_all_below(place):
    leave_mark(*place, "s3://lake/orders")
    folders = ["s3://lake/orders", "s3://lake/orders/p=1", "s3://lake/orders2", "s3://lake"]
    assert list(map(read_marks(*place).cover, folders)) == [True, True, False, False]


@pytest.mark.parametrize("content", [b"", b"\xff", b"/a\0b"])
def test_damaged_marks_still_count(place, tmp_path, content):
    folders = ["/lake/orders", "/lake/items"]
    for folder in folders:
        leave_mark(*place, folder)
    for mark in (tmp_path / "state/_owned").iterdir():
        mark.write_bytes(content)
    assert list(map(read_marks(*place).cover, folders)) == [True, True]
