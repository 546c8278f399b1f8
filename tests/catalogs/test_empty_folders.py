"""SeaweedFS keeps a namespace as a folder, which it removes once that is empty."""

from contextlib import ExitStack
from unittest.mock import Mock

import pyarrow as pa
import pytest

from icelift.catalogs.creation import begin_table
from icelift.core.report import Report
from icelift.core.reporter import Reporter
from icelift.migration import preflight
from icelift.state.context import Context
from support.publishing import ROWS, first_commit, publish, rows_of, shape

pytestmark = [pytest.mark.extra, pytest.mark.parametrize("kind", ["seaweed"])]


@pytest.fixture
def check_access(target, monkeypatch):
    """The real check, with this process as the executor. `command` is closed when the command ends."""
    monkeypatch.setattr(preflight, "is_local", lambda spark: False)
    monkeypatch.setattr(preflight.frames, "read_files", Mock())

    def check_access(command, folder):
        engine, plan = Mock(cleanup=command), Mock()
        engine.spark.sparkContext.parallelize().map = lambda task: Mock(collect=lambda: [task(0)])
        plan.source.files = pa.table({"path": ["empty"], "rows": [0]})
        preflight.check_access(Context(target.config, engine, target.stores, Reporter(Report("ctas"))), plan, [folder])

    return check_access


def test_the_namespace_outlives_a_slow_run(target, seaweed, check_access, stack):
    start = begin_table(target, *shape())
    check_access(stack, f"{start.location}/data")
    seaweed.remove_empty_folders(f"{start.location}/data")
    first_commit(start, shape()).to(target)
    assert rows_of(target.require()) == ROWS


def test_a_run_that_stops_leaves_no_file_and_can_be_repeated(target, seaweed, check_access):
    folder = f"{begin_table(target, *shape()).location}/data"
    storage = target.stores.at(folder)
    with ExitStack() as command:
        check_access(command, folder)
        assert [entry.size for entry in storage.walk(folder)] == [0]  # all that a kill would leave
    assert not list(storage.walk(folder))
    seaweed.remove_empty_folders(folder)
    assert not target.catalog.namespace_exists(target.identifier[:-1])
    assert rows_of(publish(target)) == ROWS
