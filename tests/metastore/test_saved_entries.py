"""The saved form of a catalog entry, from which a rollback restores it."""

import gzip
import json

import pytest

from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import RefusedError, UsageError
from icelift.metastore.factory import open_switch
from icelift.metastore.saved_entry import ENTRY_FORMAT, SavedEntry


def test_a_new_location_is_spelled_as_the_table_spells_its_own():
    saved = SavedEntry("glue", "db", "t", {"StorageDescriptor": {"Location": "s3a://lake/t"}})
    moved = saved.relocated("s3://lake/new", (), {("1",): "s3://lake/new/p=1"}, as_parquet=False)
    assert (moved.hive_table().location, moved.hive_partitions()[0].location) == (
        "s3a://lake/new",
        "s3a://lake/new/p=1",
    )


STORED_ENTRY = {
    "version": 1,
    "kind": "hive",
    "database": "db",
    "name": "t",
    "table": {"dbName": "db", "tableName": "t", "sd": {"cols": [{"name": "id", "type": "int"}]}, "newerField": 1},
    "partitions": [{"values": ["1"], "sd": {"location": "hdfs://n/t/p=1"}}],
    "indexes": [],
    "constraints": [{"column_name": "id", "enable_cstr": True}],
    "dropped": [["2"]],
}


def packed(document):
    return gzip.compress(json.dumps(document).encode())


def test_the_stored_form_is_read():
    saved = ENTRY_FORMAT.decode(packed(STORED_ENTRY), "entry")
    assert (saved.hive_table().not_null, saved.hive_partitions()[0].location) == ({"id"}, "hdfs://n/t/p=1")
    assert json.loads(gzip.decompress(ENTRY_FORMAT.encode(saved))) == STORED_ENTRY


def test_a_damaged_stored_form_is_refused():
    changes = ({"version": 0}, {"kind": "rest"}, {"table": []}, {"partitions": [{}]})
    for data in (b"", b"text", packed(STORED_ENTRY)[:-9], packed([]), *(packed(STORED_ENTRY | c) for c in changes)):
        with pytest.raises(RefusedError, match="cannot be read"):
            ENTRY_FORMAT.decode(data, "entry")
    with pytest.raises(RefusedError, match="newer icelift"):
        ENTRY_FORMAT.decode(packed(STORED_ENTRY | {"version": 2}), "entry")


@pytest.mark.parametrize("lost", STORED_ENTRY)
def test_no_part_of_the_stored_form_may_be_missing(lost):
    with pytest.raises(RefusedError, match=f"it lacks '{lost}'"):
        ENTRY_FORMAT.decode(packed({key: part for key, part in STORED_ENTRY.items() if key != lost}), "entry")


def test_no_parameter_is_shown():
    table = {"parameters": {"password": "hunter2"}}
    assert "hunter2" not in repr(SavedEntry("hive", "db", "t", table, (table,), displaced=table))


def test_other_catalogs_cannot_switch():
    with pytest.raises(UsageError, match="Hive or Glue"):
        open_switch(CatalogSpec("lake", "rest", {}), ("db", "t"))
