"""Whichever parts a run has read, the ledger that it writes has exactly the rows that it should."""

import tempfile
from unittest.mock import patch

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from icelift.core.file_tables import excluding
from icelift.state import ledger_parts
from icelift.state.ledger import LEDGER, Excerpt, open_ledger
from icelift.storage import Stores

PATHS = st.sets(st.text("a/é\U0001f600", min_size=1, max_size=3), max_size=25)


def rows(paths, action="register"):
    shared = {"rows": 1, "action": action, "folder": "{}", "partitions": [[]]}
    return pa.Table.from_pylist([{"path": path, **shared} for path in paths], LEDGER)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(PATHS, min_size=2, max_size=5))
def test_files_come_and_go_through_the_parts_that_cover_them(steps):
    stores, excerpt, live, retired = Stores(), Excerpt(), set(), []
    with tempfile.TemporaryDirectory() as folder, patch.object(ledger_parts, "PART_FILES", 2):
        for number, toggled in enumerate(steps):
            excerpt = excerpt.with_parts(stores, ledger_parts.covering(excerpt.parts, toggled))
            assert toggled & live <= set(excerpt.files["path"].to_pylist())
            staying = excluding(excerpt.files, rows(toggled)["path"])
            written = [staying, rows(toggled - live), excerpt.retired, rows(toggled & live, "retired")]
            path = f"{folder}/ledgers/{number}.parquet"
            for name, content in ledger_parts.stored_as(path, pa.concat_tables(written), excerpt.parts, excerpt.unread):
                stores.for_table_files(name).write(name, content)
            live, retired, excerpt = live ^ toggled, [*retired, *toggled & live], open_ledger(stores, path)
            whole = excerpt.whole(stores)
            assert (excerpt.rows, whole.files["path"].to_pylist()) == (len(live), sorted(live))
            assert sorted(whole.retired["path"].to_pylist()) == sorted(retired)
