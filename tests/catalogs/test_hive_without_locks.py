"""Writers with engine.hive.lock-enabled=false, which rely on the metastore to compare pointers."""

import pytest
from pyiceberg.table import update

from icelift.catalogs.write_fence import parking_for
from icelift.core.errors import LostRaceError, RefusedError
from support.catalog_writes import after, catalog_writes
from support.lockless import commit_without_lock, comparing_pointers, entry_of, ignoring_pointers
from support.publishing import ROWS, next_commit, publish, rows_of

pytestmark = pytest.mark.parametrize("kind", ["hive"])
LOCKING = "engine.hive.lock-enabled"


def commit(target):
    next_commit(target).to(target)


def park(target):
    parking_for(target, "elsewhere").park()


@comparing_pointers
@pytest.mark.parametrize("ours", [commit, park])
def test_a_commit_that_lands_just_before_our_write_stands(target, ours):
    publish(target)
    with (
        catalog_writes(after(lambda: commit_without_lock(target.spec, target.identifier))),
        pytest.raises(LostRaceError, match="Another writer changed"),
    ):
        ours(target)
    table = target.require()
    assert (table.properties["theirs"], rows_of(table)) == ("yes", ROWS)


@comparing_pointers
def test_a_table_without_locks_takes_commits_and_is_parked(target):
    publish(target, properties={LOCKING: "false"})
    commit(target)
    assert rows_of(target.require()) == ROWS * 2
    park(target)
    entry = entry_of(target.spec, target.identifier)
    assert (entry.partitionKeys, entry.parameters.get("metadata_location")) == ([], None)


@pytest.mark.parametrize("ours", [commit, park])
def test_where_nothing_protects_a_commit_it_is_refused(target, ours):
    publish(target, properties={LOCKING: "False"})
    before = entry_of(target.spec, target.identifier)
    with ignoring_pointers(), pytest.raises(RefusedError, match=f"set the table property {LOCKING} to true"):
        ours(target)
    assert entry_of(target.spec, target.identifier) == before

    commit_without_lock(target.spec, target.identifier, {LOCKING: "true"})
    with ignoring_pointers():
        ours(target)
    assert entry_of(target.spec, target.identifier) != before


@pytest.mark.parametrize(
    ("variable", "name", "content"),
    [
        (
            "HADOOP_CONF_DIR",
            "core-site.xml",
            "<configuration><property><name>{}</name><value>false</value></property></configuration>",
        ),
        ("SPARK_CONF_DIR", "spark-defaults.conf", "spark.master local\nspark.hadoop.{}  false\n"),
    ],
)
def test_the_hadoop_setting_counts_unless_the_table_has_its_own(target, tmp_path, monkeypatch, variable, name, content):
    publish(target)
    (tmp_path / name).write_text(content.format(f"iceberg.{LOCKING}"))
    monkeypatch.setenv(variable, str(tmp_path))
    with ignoring_pointers():
        with pytest.raises(RefusedError, match=f"the Hadoop setting iceberg.{LOCKING} is false"):
            commit(target)
        commit_without_lock(target.spec, target.identifier, {LOCKING: "true"})
        commit(target)
    assert rows_of(target.require()) == ROWS * 2


def test_javas_copies_in_the_entry_do_not_go_out_of_date(target):
    first = publish(target).current_snapshot().snapshot_id
    copies = {"current-snapshot-id": str(first), "snapshot-count": "1", "external.table.purge": "true"}
    target.catalog.edit_entry(target.identifier, lambda before: before | copies | {"COLUMN_STATS_ACCURATE": "true"})
    next_commit(target, update.SetPropertiesUpdate(updates={"gc.enabled": "false"})).to(target)
    parameters, head = entry_of(target.spec, target.identifier).parameters, target.require().current_snapshot()
    assert [parameters[key] for key in copies] == [str(head.snapshot_id), "2", "false"]
    assert "COLUMN_STATS_ACCURATE" not in parameters
