"""Spark takes a partition column's value from the manifest, so every step that writes one must keep doubles exact."""

import pytest

import icelift
from icelift.catalogs import manifest_entries
from support.live import QUICK, Live
from support.shadows import advance_to, settings, start_shadow, writer_for
from support.upkeep import done

VALUES = ["9.9", "9.900000001", "-0.0", "0.0", "NaN", "Infinity", "-Infinity", "1.0E300"]
DOUBLE = ("--partition-types", "p double")


class Doubles(Live):
    def __init__(self, lake):
        super().__init__(lake)
        self.expected = {}

    def add(self, *values):
        for value in values:
            number = max(self.expected, default=0) + 1
            self.put(value, [number], name=f"f{number}")
            self.expected[number] = float(value)

    def remove(self, number):
        next(self.source.glob(f"*/f{number}")).unlink()
        del self.expected[number]

    def batch(self, *values):
        rows = dict(enumerate(values, max(self.expected) + 1))
        self.expected |= {number: float(value) for number, value in rows.items()}
        listed = ", ".join(f"({number}L, double('{value}'))" for number, value in rows.items())
        return self.lake.spark.sql(f"select * from values {listed} as batch(id, p)").coalesce(1)

    def differing(self):
        """As text, which tells the zeros apart and lets a NaN equal itself."""
        found = sorted((row.id, repr(row.p)) for row in self.lake.frame().collect())
        assert [number for number, _ in found] == sorted(self.expected)
        return [number for number, value in found if value != repr(self.expected[number])]


@pytest.fixture
def live(lake):
    made = Doubles(lake)
    made.add(*VALUES, *VALUES)
    return made


@pytest.mark.parametrize("strategy", ["add-files", pytest.param("ctas", marks=pytest.mark.extra)])
def test_a_sync_that_removes_files_leaves_the_other_values_alone(live, strategy):
    live.start(strategy, *DOUBLE)
    assert live.differing() == []
    for number in (1, 3, 5):
        live.remove(number)
    live.add("0.1")
    live.run("sync")
    assert live.differing() == []
    assert [row.id for row in live.lake.frame().where("p = 9.9D").collect()] == [9]


@pytest.mark.extra
def test_maintenance(live):
    live.start("add-files", *DOUBLE, *QUICK)
    live.add(*VALUES)
    live.run("sync", *QUICK)
    assert done(live.run("maintain", "--steps", "manifests", "--spare-manifests", "1")) == ["manifests"]
    assert live.differing() == []
    live.run("maintain", "--steps", "compact", "--min-files", "2", "--partition", "p=9.9")
    assert (live.differing(), len(live.lake.data_files())) == ([], 3 * len(VALUES) - 2)
    live.run("maintain", "--steps", "compact", "--min-files", "2")
    assert (live.differing(), len(live.lake.data_files())) == ([], len(VALUES))


@pytest.mark.extra
def test_write_audit_publish(live):
    live.start("ctas", *DOUBLE, *QUICK)
    live.run("cutover", "--yes")
    with icelift.Audit(live.target, **settings(live.lake)) as load:
        load.append(live.batch(*VALUES))
        load.overwrite_partitions(live.batch("9.9", "-0.0", "NaN"))
    for number in (1, 3, 5, 9, 11, 13, 17, 19, 21):
        del live.expected[number]
    assert live.differing() == []


@pytest.mark.extra
def test_the_dual_writer(live):
    start_shadow(live, *DOUBLE)
    writer_for(live, verify="full").append(live.batch(*VALUES), "first")
    assert live.differing() == []
    advance_to(live, "reads-on-iceberg", "iceberg-only")
    writer_for(live, verify="full").append(live.batch(*VALUES), "second")
    assert live.differing() == []


@pytest.mark.extra
@pytest.mark.parametrize("strategy", ["add-files", "ctas"])
def test_a_repair_mends_values_that_were_rounded_to_floats(live, monkeypatch, strategy):
    live.start(strategy, *DOUBLE, *QUICK)
    live.remove(7)
    with monkeypatch.context() as patch:
        patch.setattr(manifest_entries._ExactDoubleReader, "read", lambda _, decoder: decoder.read_double())
        live.run("sync", *QUICK)
    assert 1 in live.differing()
    live.run("verify", expect=1)
    live.run("sync", "--repair", "--yes")
    assert live.differing() == []
