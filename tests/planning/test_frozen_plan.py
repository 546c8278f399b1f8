"""A plan is plain data: it can be kept, sent and compared, whatever session made it."""

import io
import pickle
from dataclasses import FrozenInstanceError

import pytest

from icelift.planning.placement import Action
from icelift.planning.planner import Planner

_LIVE = ("pyspark", "py4j", "icelift.spark", "icelift.storage")


class OnlyData(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith(_LIVE), f"the plan holds a {module}.{name}"
        return super().find_class(module, name)


@pytest.fixture
def plans(monkeypatch):
    approved, approve = [], Planner.approve
    monkeypatch.setattr(Planner, "approve", lambda *given: approved.append(approve(*given)) or approved[-1])
    return approved


def check_round_trip(plan):
    copy = OnlyData(io.BytesIO(pickle.dumps(plan))).load()
    assert copy.source.files.equals(plan.source.files)
    assert (copy.schema, copy.arrangement, copy.findings) == (plan.schema, plan.arrangement, plan.findings)
    with pytest.raises(FrozenInstanceError):
        copy.strategy = "ctas"
    return copy


@pytest.mark.parametrize(("flags", "rewritten"), [([], 1), (["--strategy", "ctas", "--sort-by", "id"], 4)])
def test_a_plan_pickles_and_holds_no_session_or_storage(dry_lake, plans, flags, rewritten):
    for day in (1, 2, 3):
        dry_lake.write(f"dt=2024-01-0{day}/a", {"id": [day]})
    dry_lake.write("dt=2024-01-03/b", {"id": [4]}, compression="brotli")
    dry_lake.run("plan", *flags)
    assert check_round_trip(plans[-1]).amount_to(Action.REWRITE).files == rewritten


def test_so_does_one_that_executors_decided(lake, plans, monkeypatch):
    monkeypatch.setattr("icelift.spark.shards.DRIVER_LIMIT", 1)
    for number in range(100):
        lake.write(f"f{number}", {"id": [number]})
    lake.run("plan")
    assert check_round_trip(plans[-1]).amount_to(Action.REGISTER).files == 100
